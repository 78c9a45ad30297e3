//! For products by block weights.

use crate::device::{Class, Profile};

/// The most rows for which the GEMV beats cooperative matrices.
pub(crate) const MAX_GEMV_ROWS_BESIDE_MATRICES: u64 = 4;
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

/// The tile for `rows` of x at a time, by so many `lines` of weights that have `depth` terms.
pub(crate) fn gemv_tile(profile: &Profile, rows: u32, lines: u64, depth: u64) -> GemvTile {
    let _ = (lines, depth);
    let [threads, lanes, cols, unroll] = match rows {
        _ if profile.class == Class::Software => [64, 16, 1, 1],
        1 => [256, 16, 1, 4],
        _ => [256, 32, 2, 1],
    };
    GemvTile { threads, lanes, cols, unroll }
}
