//! For products by block weights.

use crate::device::{Class, Profile};

/// The most rows for which the GEMV beats cooperative matrices.
pub(crate) const MAX_GEMV_ROWS_BESIDE_MATRICES: u64 = 8;
/// The most for which it beats register tiles, which need the weights decoded into scratch first.
pub(crate) const MAX_GEMV_ROWS_BESIDE_REGISTERS: u64 = 64;

/// How one workgroup of `matmul/block_gemv` is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GemvTile {
    pub threads: u32,
    /// How many of them lie side by side across the rows of the weights.
    pub lanes: u32,
    /// The rows of the weights that each thread takes.
    pub cols: u32,
    /// The groups of 32 weights that it takes from each in one step.
    pub unroll: u32,
}

impl GemvTile {
    /// The terms in one step.
    pub fn step(&self) -> u32 {
        self.threads / self.lanes * self.unroll * 32
    }
}

/// The threads that keep one core's reads in flight.
const THREADS_PER_CORE: u64 = 512;
/// From this many lines for each core, a longer share repays its registers.
const MANY_LINES_PER_CORE: u64 = 192;

/// The tile for `rows` of x at a time, by so many `lines` of weights that have `depth` terms.
pub(crate) fn gemv_tile(profile: &Profile, rows: u32, lines: u64, depth: u64) -> GemvTile {
    let (cores, groups) = (profile.cores(), depth / 32);
    // Fewer lines need more teams along K.
    let teams = (cores * THREADS_PER_CORE / lines).min(groups / 3);
    let [threads, lanes, cols, most_unrolled] = match (rows, teams) {
        _ if profile.class == Class::Software => [64, 16, 1, 2],
        (2.., _) => [128, 16, 4, 1],
        (_, 32..) if profile.workgroup_bytes >= 32 << 10 => [256, 8, 1, 4],
        (_, 12..) => [128, 8, 1, 4],
        _ if lines >= cores * MANY_LINES_PER_CORE && profile.class == Class::Discrete => [128, 32, 1, 8],
        _ => [128, 16, 1, 4],
    };
    let unroll =
        groups.div_ceil((threads / lanes).into()).next_power_of_two().min(most_unrolled.into()) as u32;
    GemvTile { threads, lanes, cols, unroll }
}
