//! Flash attention on register tiles, which any device can run.

use super::launch::{BlockOptions, BlockParams, Blocking};
use super::problem::{Problem, Role, VALUES};
use crate::device::thresholds::attention::*;
use crate::kernel::{Fetch, Recorder, kernel};
use crate::{DType, Result};

kernel! {
    "attention/tiled",
    options Tiled {
        block: BlockOptions, thread_rows: u32, thread_vectors: u32, depth_step: u32, key_step: u32, has_products: bool,
    }
    params BlockParams
}

impl RegisterTile {
    fn workgroup_bytes(&self, values: u32) -> u32 {
        let &Self { rows, keys, depth_step, key_step, .. } = self;
        4 * (((rows + keys) * (depth_step + 4)).max(rows * (keys + 4))
            + (key_step * values).max(rows * keys / 4))
    }
}

impl Problem<'_> {
    /// `None` if the kernel has no room for its formula or its operands.
    pub fn record_tiled(&self, recorder: &Recorder) -> Option<Result<()>> {
        // A tile is as wide as the values need, in whole vectors for each thread.
        let values_of = |tile: &RegisterTile| {
            (self.len(VALUES).min(tile.most_values.into()) as u32).next_multiple_of(tile.keys)
        };
        let fitting = register_tiles(recorder.profile.class).iter().filter(|tile| {
            tile.workgroup_bytes(values_of(tile)) <= recorder.profile.workgroup_bytes
                && self.has_room(recorder, 4 * tile.thread_rows)
        });
        let tile = self.filled_tile(fitting, |tile| tile.rows)?;
        let &RegisterTile { rows, keys, thread_rows, depth_step, key_step, resident, .. } = tile;
        // Every block of rows would gather the same elements again.
        let is_slow = |fetch| fetch == Fetch::Strided && self.rows() > 2 * u64::from(rows);
        if let Some(recorded) = self.record_packed(recorder, 4, is_slow) {
            return Some(recorded);
        }
        let values = values_of(tile);
        let blocking = Blocking {
            tile: [rows, keys, values],
            lanes: [4; 3],
            weights: DType::F32,
            most_keys: (MAX_CHAIN / 2 * u64::from(keys)).min(MAX_SLICE_KEYS),
            least_keys: MIN_TILED_SLICE_KEYS,
            resident,
            thread_scores: 4 * thread_rows,
            uses_matrices: false,
        };
        let (thread_vectors, has_products) = (values / keys, self.place(Role::Q).is_some());
        Some(self.record_blocks(recorder, blocking, |block| Tiled {
            block,
            thread_rows,
            thread_vectors,
            depth_step,
            key_step,
            has_products,
        }))
    }

    /// The first of `tiles` that the rows fill by more than half, or else the last.
    pub fn filled_tile<T: Copy>(&self, tiles: impl Iterator<Item = T>, rows: impl Fn(T) -> u32) -> Option<T> {
        tiles.reduce(|earlier, tile| if 2 * self.rows() > rows(earlier).into() { earlier } else { tile })
    }
}
