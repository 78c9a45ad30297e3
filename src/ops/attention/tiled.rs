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

impl Tile<OnRegisters> {
    fn workgroup_bytes(&self, values: u32) -> u32 {
        let &Self { rows, keys, own: OnRegisters { depth_step, key_step, .. }, .. } = self;
        4 * (((rows + keys) * (depth_step + 4)).max(rows * (keys + 4))
            + (key_step * values).max(rows * keys / 4))
    }
}

impl Problem<'_> {
    /// `None` if the kernel has no room for its formula or its operands.
    pub fn record_tiled(&self, recorder: &Recorder) -> Option<Result<()>> {
        // A tile is as wide as the values need, in whole vectors for each thread.
        let values_of = |tile: &Tile<OnRegisters>| {
            (self.len(VALUES).min(tile.own.most_values.into()) as u32).next_multiple_of(tile.keys)
        };
        let fitting = register_tiles(recorder.profile.class).iter().filter(|tile| {
            tile.workgroup_bytes(values_of(tile)) <= recorder.profile.workgroup_bytes
                && self.has_room(recorder, 4 * tile.own.thread_rows)
        });
        let (tile, blocking) = self.quickest(recorder, fitting, |tile| Blocking {
            tile: [tile.rows, tile.keys, values_of(tile)],
            lanes: [4; 3],
            weights: DType::F32,
            most_keys: MAX_CHAIN / 2 * u64::from(tile.keys),
            setup_keys: REGISTER_SETUP_KEYS,
            resident: tile.resident,
            thread_scores: 4 * tile.own.thread_rows,
            uses_matrices: false,
        })?;
        // Every block of rows would gather the same elements again.
        if let Some(role) =
            self.awkward(4, |fetch| fetch == Fetch::Strided && self.rows() > 2 * u64::from(tile.rows))
        {
            return Some(self.record_packed(recorder, role));
        }
        let OnRegisters { thread_rows, depth_step, key_step, .. } = tile.own;
        let (thread_vectors, has_products) = (values_of(tile) / tile.keys, self.place(Role::Q).is_some());
        Some(self.record_blocks(recorder, blocking, |block| Tiled {
            block,
            thread_rows,
            thread_vectors,
            depth_step,
            key_step,
            has_products,
        }))
    }
}
