//! Launches the block merge sort, for lines that fit a workgroup's tile.

use super::order::OrderParams;
use super::sorting::{OutputStrides, Outputs, SRC, Sorting};
use crate::Result;
use crate::device::Profile;
use crate::kernel::{Binding, Count, Launch, Recorder, Stride, kernel};

kernel! {
    "sort/lines",
    options BlockSort { outputs: Outputs, items: u32 }
    params BlockSortParams {
        order: OrderParams, outputs: OutputStrides, src_stride: Stride,
        lines: Count, len: Count, wanted: Count, line_shift: u32, longest_run: Count,
    }
}

/// The keys of the tile that sorts fastest. A longer line may take twice that.
const TILE_BYTES: usize = 8 << 10;
/// The workgroup memory that a double tile needs, with its padding.
const DOUBLE_TILE_MEMORY: u32 = 17 << 10;

impl Sorting {
    pub(super) fn usual_tile(&self) -> usize {
        TILE_BYTES / self.order.kind().size()
    }

    /// The elements in a workgroup's tile, if a line fits one.
    pub(super) fn tile(&self, profile: &Profile) -> Option<usize> {
        let (usual, has_memory) = (self.usual_tile(), profile.workgroup_bytes >= DOUBLE_TILE_MEMORY);
        // A line's indices must fit a window too.
        let doubled = (has_memory && profile.scratch() >= 16 * usual as u64).then_some(2 * usual);
        [usual].into_iter().chain(doubled).find(|&tile| self.len() <= tile)
    }

    /// Each line fits `tile`, and each operand lies in one window.
    pub(super) fn launch_merge_sort(&self, recorder: &Recorder, tile: usize) -> Result<()> {
        /// About the instructions for one element, in the units of `Profile::pass_cost`.
        const COST: u64 = 64;
        let mut domain = self.domain();
        domain.simplify(2);
        let [padded, longest_run] =
            [self.len(), self.wanted()].map(|len| len.next_power_of_two().max(tile / 256));
        let (outputs, strides) = self.outputs(&domain, domain.rank() - 2);
        let params = BlockSortParams {
            order: self.order.params(),
            outputs: strides,
            src_stride: domain.stride(SRC, domain.rank() - 1),
            lines: self.lines(),
            len: self.len() as u64,
            wanted: self.wanted() as u64,
            line_shift: padded.ilog2(),
            longest_run: longest_run as u64,
        };
        let mut launch =
            Launch::new(BlockSort { outputs, items: tile as u32 / 256 }, params, self.order.kind());
        self.bind_outputs(&mut launch, &domain);
        launch.bind(Binding::input("src", self.src.place.as_bits(), &domain, SRC));
        launch.walk(&domain, (0..domain.rank() - 2).rev());
        let slots = self.lines() * padded as u64;
        launch.size(slots.div_ceil(tile as u64), slots * COST);
        recorder.launch(launch)
    }
}
