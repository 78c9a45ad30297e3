//! Flash-decoding: a few rows, whose keys are split across the device.

use super::launch::{BlockOptions, BlockParams, Blocking};
use super::problem::{DEPTH, KEYS, Problem, Role, VALUES};
use crate::device::thresholds::attention::*;
use crate::kernel::{Fetch, Recorder, kernel};
use crate::{DType, Result};

kernel! {
    "attention/decode",
    options Decode { block: BlockOptions, threads: u32, team: u32, unroll: u32, is_ragged: bool }
    params BlockParams
}

impl Problem<'_> {
    fn has_few_rows(&self, recorder: &Recorder) -> bool {
        // Packing for the matrices would take as long as the capacity, whatever the length.
        let suits_wide_matrices = || {
            recorder.profile.matrices.is_some_and(|matrices| matrices.side == 16)
                && self.awkward(8, |fetch| fetch != Fetch::Aligned).is_none()
                && self.fragment(recorder).is_some()
        };
        let rows = self.rows();
        rows <= MAX_DECODE_ROWS_BESIDE_WIDE_MATRICES
            || (rows <= MAX_DECODE_ROWS && !suits_wide_matrices())
            || (rows <= MAX_DECODE_ROWS_WITHOUT_MATRICES && self.fragment(recorder).is_none())
    }

    /// `None` if the kernel does not suit it.
    pub fn record_decode(&self, recorder: &Recorder) -> Option<Result<()>> {
        let (k, depth) = (self.place(Role::K)?, self.len(DEPTH));
        if depth > MAX_DECODE_DEPTH || !self.has_few_rows(recorder) || !self.has_room(recorder, 4) {
            return None;
        }
        let keys_per_core = self.items().saturating_mul(self.len(KEYS)) / recorder.profile.cores();
        let DecodeTile { most_rows, team_keys, team_scores, resident } =
            decode_tile(&recorder.profile, self.rows(), keys_per_core);
        let rows = self.rows().next_power_of_two().min(most_rows.into()) as u32;
        // Vectors of 16 bytes are the quickest, where the registers and a team's width allow them.
        let is_wide = (k.dtype.size() == 2 && 4 * rows <= team_scores) || depth > MAX_DECODE_DEPTH / 2;
        let lanes = if is_wide { 8 } else { 4 };
        let team = (depth.max(self.len(VALUES)).next_multiple_of(DEPTH_CLASS) / u64::from(lanes)).clamp(8, 64)
            as u32;
        let (threads, unroll) = (DECODE_THREADS, team_keys.min(team_scores / rows));
        let tile_keys = threads / team * unroll;
        let blocking = Blocking {
            tile: [rows, tile_keys, team * lanes],
            lanes: [lanes, lanes, 1],
            weights: DType::F32,
            most_keys: MAX_CHAIN * u64::from(threads / team),
            setup_keys: 2 * u64::from(tile_keys),
            resident: resident.into(),
            thread_scores: (tile_keys * rows).div_ceil(threads),
            uses_matrices: false,
        };
        let is_ragged = depth != u64::from(team * lanes);
        Some(self.record_blocks(recorder, blocking, |block| Decode {
            block,
            threads,
            team,
            unroll,
            is_ragged,
        }))
    }
}
