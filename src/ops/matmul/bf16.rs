//! bf16 on f16 matrices. Values are scaled by powers of two, and a block whose values would not all be
//! exact in f16 is left to the tiled kernel. That is decided on the device, so both kernels are launched.

use super::pack::Packing;
use super::product::Product;
use super::scales::{FLAG_LINES, Scales};
use super::split_k::{Parts, Planes};
use super::table::{self, Plan, Unit};
use crate::device::speeds::Tile;
use crate::kernel::{Binding, Recorder};
use crate::layout::Domain;
use crate::{DType, Result};

/// The most scratch that the scales, or the marks of blocks that do not fit, may take.
const MAX_NOTES_BYTES: u64 = 16 << 20;

impl Product {
    fn blocks(&self, tile: &Tile, parts: Parts) -> u64 {
        let [down, across] = [0, 1].map(|side| self.lens()[side].div_ceil(tile.size[side].into()));
        self.batch() * parts.count * down * across
    }

    /// Whether there is room for what `plan` notes about bf16 values.
    pub(super) fn has_room_for_notes(&self, recorder: &Recorder, plan: &Plan, parts: Parts) -> bool {
        let words = match plan.unit {
            Unit::ScaledMatrices => self.scale_words().1,
            Unit::NarrowingMatrices => self.blocks(&plan.tile, parts),
            _ => 0,
        };
        4 * words <= MAX_NOTES_BYTES && recorder.has_scratch_for(words, DType::U32)
    }
}

impl Planes {
    pub(super) fn launch_scaled(
        &self,
        recorder: &Recorder,
        tile: &Tile,
        packing: [Option<Packing>; 2],
    ) -> Result<()> {
        let scales = Scales::new(recorder, &self.product)?;
        let scaled = self.packed(recorder, packing, Some(&scales))?;
        let mut launch = scaled.on_matrices(recorder, tile, DType::F16)?;
        scales.bind_for_reading(&mut launch);
        recorder.launch(launch)?;
        let fallback = table::tiles(&recorder.profile, Unit::Registers, DType::F32).next();
        let fallback = fallback.ok_or_else(|| recorder.broke("the smallest tile fits any device"))?;
        debug_assert!(
            [tile, &fallback]
                .iter()
                .flat_map(|tile| &tile.size[..2])
                .all(|&side| FLAG_LINES.is_multiple_of(side))
        );
        let mut launch = self.on_registers(recorder, &fallback);
        scales.bind_for_reading(&mut launch);
        recorder.launch(launch)
    }

    /// See `wgsl/matmul/narrowing.wgsl`.
    pub(super) fn launch_narrowing(&self, recorder: &Recorder, tile: &Tile) -> Result<()> {
        let shape = [self.product.blocks(tile, self.parts) as usize];
        let misfits = recorder.scratch_view(&shape, DType::U32)?;
        let domain = Domain::new(&shape, [misfits.access(&shape)]);
        let mut launch = self.on_matrices(recorder, tile, DType::F16)?;
        launch.bind(Binding::output("misfits", misfits.place, &domain, 0));
        recorder.launch(launch)?;

        // The same blocks, so that the two kernels number them alike.
        let [m, n, _] = tile.size;
        let share = if m * n > 64 * 64 { [8, 8] } else { [4, 4] };
        let depth = if recorder.profile.workgroup_bytes >= 32 << 10 { 16 } else { 8 };
        let mut launch =
            self.on_registers(recorder, &Tile { size: [m, n, depth], share, stages: 1, ahead: 1 });
        launch.bind(Binding::input("misfits", misfits.place, &domain, 0));
        recorder.launch(launch)
    }
}
