//! For products by block weights.

use crate::device::{Class, Profile};

/// The most rows for which the GEMV beats cooperative matrices.
pub(crate) const MAX_GEMV_ROWS_BESIDE_MATRICES: u64 = 8;
/// The most for which it beats register tiles, which need the weights decoded into scratch first.
pub(crate) const MAX_GEMV_ROWS_BESIDE_REGISTERS: u64 = 64;

/// Tiles are chosen as if there were this many rows at least. Decoding takes most of a shorter tile's time, and those have too
/// few threads for it.
pub(crate) const MIN_TILED_ROWS: u64 = 64;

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
    /// Whether it reads a step while it multiplies the one before.
    pub prefetches: bool,
}

impl GemvTile {
    /// The terms in one step.
    pub fn step(&self) -> u32 {
        self.threads / self.lanes * self.unroll * 32
    }
}

/// Up to these many lines for each core, a workgroup takes 8 lines and has 32 teams along K, or else has 16 teams.
const FEW_LINES_PER_CORE: u64 = 24;
const SOME_LINES_PER_CORE: u64 = 64;
/// From this many, longer shares repay their code. A model runs each kernel cold, at about 4 µs for 1,000 instructions.
const MANY_LINES_PER_CORE: u64 = 384;

/// The tile for `rows` of x at a time, by so many `lines` of weights that have `depth` terms.
pub(crate) fn gemv_tile(profile: &Profile, rows: u32, lines: u64, depth: u64) -> GemvTile {
    let lines = lines / profile.cores();
    let ([threads, lanes, cols, most_unrolled], prefetches) = match (rows, lines) {
        (_, _) if profile.class == Class::Software => ([64, 16, 1, 2], rows > 1),
        (1, ..FEW_LINES_PER_CORE) => ([256, 8, 1, 2], false),
        (1, ..SOME_LINES_PER_CORE) => ([256, 16, 1, 2], true),
        (1, ..MANY_LINES_PER_CORE) => ([128, 16, 1, 2], false),
        (1, _) if profile.class == Class::Discrete => ([128, 32, 1, 8], false),
        (1, _) => ([128, 16, 1, 4], false),
        (2, _) => ([128, 16, 2, 2], true),
        (_, ..SOME_LINES_PER_CORE) => ([128, 16, 2, 1], true),
        _ => ([128, 16, 4, 1], true),
    };
    // Short rows would leave most teams idle.
    let groups = depth.div_ceil(32 * u64::from(threads / lanes));
    let unroll = groups.next_power_of_two().min(most_unrolled.into()) as u32;
    GemvTile { threads, lanes, cols, unroll, prefetches }
}
