//! Flash attention on cooperative matrices.

use super::launch::{BlockOptions, BlockParams, Blocking};
use super::problem::{DEPTH, Problem, Role, VALUES};
use crate::device::Feature;
use crate::device::thresholds::attention::*;
use crate::kernel::{Fetch, Recorder, kernel};
use crate::{DType, Result};

kernel! {
    "attention/cooperative",
    options Cooperative {
        fragment: &'static str, block: BlockOptions, tile_depth: u32, warp_rows: u32, step: u32, threads: u32, side: u32,
        subgroup: u32, vectors: bool, is_ragged: bool, headroom: u32, flush_steps: u32, mask: u32, max_tiles: u32,
    }
    params BlockParams
}

/// Depths are padded to a multiple of this, so that nearby ones share a pipeline.
const DEPTH_CLASS: u32 = 16;

impl MatrixTile {
    fn workgroup_bytes(&self, [depth, values]: [u32; 2], fragment: DType, subgroup: u32) -> u32 {
        let (rows, line) = (self.subgroups * self.warp_rows, |len: u32| len * fragment.size() as u32 + 16);
        let flags = 4 * self.subgroups * (subgroup + 4) + MAX_SLICE_KEYS as u32 / self.keys / 8;
        self.keys * (line(depth) + line(values)) + rows * (line(self.step) + 4 * self.step + 16) + flags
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
        let [depth, values] = [self.len(DEPTH), self.len(VALUES).min(MAX_MATRIX_VALUES)]
            .map(|len| (len as u32).next_multiple_of(DEPTH_CLASS));
        let fitting = matrix_tiles(matrices).iter().filter(|tile| {
            depth.max(values) <= tile.most_depth
                && tile.workgroup_bytes([depth, values], fragment, matrices.subgroup)
                    <= recorder.profile.workgroup_bytes
                && tile.subgroups * matrices.subgroup <= recorder.profile.workgroup_threads
                && self.has_room(recorder, tile.step * tile.warp_rows / matrices.subgroup)
        });
        let &MatrixTile { subgroups, warp_rows, step, keys, resident, .. } =
            self.filled_tile(fitting, |tile| tile.subgroups * tile.warp_rows)?;
        let lanes = 16 / fragment.size() as u32;
        if let Some(recorded) = self.record_packed(recorder, lanes, |fetch| fetch != Fetch::Aligned) {
            return Some(recorded);
        }
        let has_f32 = self.dtypes()?.contains(&DType::F32);
        let blocking = Blocking {
            tile: [subgroups * warp_rows, keys, values],
            lanes: [4, lanes, 4],
            weights: fragment,
            most_keys: if has_f32 { MAX_CHAIN / 2 * u64::from(step) } else { MAX_SLICE_KEYS },
            least_keys: MIN_TILED_SLICE_KEYS,
            resident,
            thread_scores: keys * warp_rows / matrices.subgroup,
            uses_matrices: true,
        };
        Some(self.record_blocks(recorder, blocking, |block| Cooperative {
            fragment: fragment.name(),
            block,
            tile_depth: depth,
            warp_rows,
            step,
            threads: subgroups * matrices.subgroup,
            side: matrices.side,
            subgroup: matrices.subgroup,
            vectors: matrices.takes_vectors(),
            is_ragged: self.len(DEPTH) != u64::from(depth),
            headroom: if fragment == DType::F16 { F16_HEADROOM } else { F32_HEADROOM },
            flush_steps: if has_f32 { MAX_CHAIN as u32 / 2 / step } else { 0 },
            mask: self.mask.map_or(0, |input| input as u32 + 1),
            max_tiles: MAX_SLICE_KEYS as u32 / keys,
        }))
    }
}
