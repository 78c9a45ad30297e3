//! Flash attention on cooperative matrices.

use super::launch::{BlockOptions, BlockParams, Blocking};
use super::problem::{DEPTH, Problem, Role, VALUES};
use crate::device::thresholds::attention::*;
use crate::device::{Feature, WIDEST_ACCESS};
use crate::kernel::{Fetch, Recorder, kernel};
use crate::{DType, Result};

kernel! {
    "attention/cooperative",
    options Cooperative {
        fragment: &'static str, block: BlockOptions, tile_depth: u32, warp_rows: u32, patch: u32, threads: u32, side: u32,
        subgroup: u32, vectors: bool, is_ragged: bool, headroom: u32, flush_tiles: u32, mask: u32, max_tiles: u32,
    }
    params BlockParams
}

impl Tile<OnMatrices> {
    fn workgroup_bytes(&self, [depth, values]: [u32; 2], fragment: DType) -> u32 {
        let line = |len: u32| len * fragment.size() as u32 + 16;
        let flags = 64 + MAX_SLICE_KEYS as u32 / self.keys / 8;
        let scores = 4 * self.own.patch + if self.own.warp_rows == 16 { 32 } else { 16 };
        self.keys * (line(depth) + line(values)) + self.rows * (line(self.own.patch) + scores) + flags
    }
}

impl Problem<'_> {
    fn dtypes(&self) -> Option<[DType; 3]> {
        Some([self.place(Role::Q)?.dtype, self.place(Role::K)?.dtype, self.place(Role::V)?.dtype])
    }

    /// The dtype of the matrices that can take it.
    pub fn fragment(&self, recorder: &Recorder) -> Option<DType> {
        let are_f16 = self.dtypes().filter(|_| self.len(DEPTH) <= MAX_MATRIX_DEPTH)? == [DType::F16; 3];
        let mut fragments = are_f16.then_some(DType::F16).into_iter().chain([DType::F32]);
        fragments.find(|&fragment| recorder.may_use(Feature::Attention(fragment)))
    }

    /// `None` if the device has no matrices for it, or the kernel no room.
    pub fn record_cooperative(&self, recorder: &Recorder) -> Option<Result<()>> {
        let (fragment, matrices) = (self.fragment(recorder)?, recorder.profile.matrices?);
        let values = self.len(VALUES).div_ceil(self.len(VALUES).div_ceil(MAX_MATRIX_VALUES));
        let [depth, values] = [self.len(DEPTH), values].map(|len| len.next_multiple_of(DEPTH_CLASS) as u32);
        let threads_of = |tile: &Tile<OnMatrices>| tile.rows / tile.own.warp_rows * matrices.subgroup;
        let thread_scores = |tile: &Tile<OnMatrices>| tile.keys * tile.rows / threads_of(tile);
        let fitting = matrix_tiles(matrices).iter().filter(|tile| {
            depth.max(values) <= tile.own.most_depth
                && tile.workgroup_bytes([depth, values], fragment) <= recorder.profile.workgroup_bytes
                && threads_of(tile) <= recorder.profile.workgroup_threads
                && self.has_room(recorder, thread_scores(tile))
        });
        let (lanes, has_f32) = (16 / fragment.size() as u32, self.dtypes()?.contains(&DType::F32));
        // A lane's keys are neighbours, so it reads the formula's inputs in vectors as wide as their dtypes allow.
        let widest = self.inputs.iter().map(|input| input.dtype.bytes()).fold(2, u64::max);
        let (tile, blocking) = self.quickest(recorder, fitting, |tile| Blocking {
            tile: [tile.rows, tile.keys, values],
            lanes: [4, lanes, thread_scores(tile).min((WIDEST_ACCESS / widest) as u32)],
            weights: fragment,
            most_keys: if has_f32 { MAX_CHAIN / 2 * u64::from(tile.keys) } else { MAX_SLICE_KEYS },
            setup_keys: MATRIX_SETUP_KEYS,
            resident: tile.resident,
            thread_scores: thread_scores(tile),
            uses_matrices: true,
        })?;
        if let Some(role) = self.awkward(lanes, |fetch| fetch != Fetch::Aligned) {
            return Some(self.record_packed(recorder, role));
        }
        let (&Tile { keys, own: OnMatrices { warp_rows, patch, .. }, .. }, threads) =
            (tile, threads_of(tile));
        Some(self.record_blocks(recorder, blocking, |block| Cooperative {
            fragment: fragment.name(),
            block,
            tile_depth: depth,
            warp_rows,
            patch,
            threads,
            side: matrices.side,
            subgroup: matrices.subgroup,
            vectors: matrices.takes_vectors(),
            is_ragged: self.len(DEPTH) != u64::from(depth),
            headroom: if fragment == DType::F16 { F16_HEADROOM } else { F32_HEADROOM },
            flush_tiles: if has_f32 { MAX_CHAIN as u32 / 2 / keys } else { 0 },
            mask: self.mask.map_or(0, |input| input as u32 + 1),
            max_tiles: MAX_SLICE_KEYS as u32 / keys,
        }))
    }
}
