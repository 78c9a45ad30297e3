//! Flash-decoding: a few rows, whose keys are split across the device.

use super::launch::{BlockOptions, BlockParams, Blocking};
use super::problem::{DEPTH, Problem, Role, VALUES};
use crate::device::thresholds::attention::*;
use crate::kernel::{Recorder, kernel};
use crate::{DType, Result};

kernel! {
    "attention/decode",
    options Decode { block: BlockOptions, threads: u32, team: u32, unroll: u32, is_ragged: bool }
    params BlockParams
}

impl Problem<'_> {
    /// `None` if the kernel does not suit it.
    pub fn record_decode(&self, recorder: &Recorder) -> Option<Result<()>> {
        let (k, depth) = (self.place(Role::K)?, self.len(DEPTH));
        let most_rows = if self.rows() > MAX_DECODE_ROWS && self.fragment(recorder).is_none() {
            MAX_DECODE_ROWS_WITHOUT_MATRICES
        } else {
            MAX_DECODE_ROWS
        };
        if self.rows() > most_rows || depth > MAX_DECODE_DEPTH || !self.has_room(recorder, 1) {
            return None;
        }
        let rows = self.rows().next_power_of_two().min(MAX_DECODE_ROWS) as u32;
        // Vectors of 16 bytes are the quickest, where the registers and a team's width allow them.
        let is_wide = (k.dtype.size() == 2 && rows <= 4) || depth > MAX_DECODE_DEPTH / 2;
        let lanes = if is_wide { 8 } else { 4 };
        let team = depth.max(self.len(VALUES)).div_ceil(lanes.into()).next_power_of_two().clamp(8, 64) as u32;
        let (threads, unroll) = (DECODE_THREADS, (DECODE_TEAM_SCORES / rows).min(4));
        let tile_keys = threads / team * unroll;
        let blocking = Blocking {
            tile: [rows, tile_keys, team * lanes],
            lanes: [lanes, lanes, 1],
            weights: DType::F32,
            most_keys: MAX_CHAIN * u64::from(threads / team),
            least_keys: tile_keys.into(),
            resident: DECODE_RESIDENT,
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
