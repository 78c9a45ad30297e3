//! bf16, and f32 in two halves, on f16 matrices. Values are scaled by powers of two, and a block whose values
//! would not all fit is left to the tiled kernel. That is decided on the device, so both kernels are launched.

use super::pack::Packing;
use super::product::Product;
use super::rescale::{LOW_SCALE, Rescaled};
use super::split_k::{Parts, Planes};
use super::table::{Plan, Unit};
use crate::device::speeds::Tile;
use crate::kernel::{Binding, Recorder};
use crate::layout::Domain;
use crate::{DType, Result};

impl Product {
    fn tile_count(&self, tile: &Tile, parts: Parts) -> u64 {
        self.blocks(self.grid(tile.size[0], tile.size[1]), parts)
    }

    /// Whether there is room for the marks of the blocks that do not fit, if `plan` makes any.
    pub(super) fn has_room_for_misfits(&self, recorder: &Recorder, plan: &Plan, parts: Parts) -> bool {
        plan.unit.list() == plan.unit
            || recorder.has_scratch_for(self.tile_count(&plan.tile, parts), DType::U32)
    }
}

impl Planes {
    pub(super) fn launch_scaled(
        &self,
        recorder: &Recorder,
        Plan { unit, tile, .. }: &Plan,
        packing: [Option<Packing>; 2],
    ) -> Result<()> {
        let (planes, rescaled) = match (unit, packing) {
            (Unit::NarrowingMatrices, _) => (self.packed(recorder, packing)?, None),
            (_, [Some(a), Some(b)]) => {
                Rescaled::of(recorder, self, [a, b]).map(|(planes, rescaled)| (planes, Some(rescaled)))?
            }
            _ => return Err(recorder.broke("rescaling packs both operands")),
        };
        let shape = [self.product.tile_count(tile, self.parts) as usize];
        let misfits = recorder.scratch_view(&shape, DType::U32)?;
        let domain = Domain::new(&shape, [misfits.access(&shape)]);
        let mut launch = planes.on_matrices(recorder, tile, DType::F16)?;
        launch.bind(Binding::output("misfits", misfits.place, &domain, 0));
        rescaled.iter().for_each(|rescaled| rescaled.bind_scales(&mut launch));
        launch.define("LOW_SCALE", if *unit == Unit::SplitMatrices { LOW_SCALE } else { 0 });
        recorder.launch(launch)?;

        // The same blocks, so that the two kernels number them alike.
        let [m, n, _] = tile.size;
        let subtile = if m * n > 64 * 64 { [8, 8] } else { [4, 4] };
        let depth = if recorder.profile.workgroup_bytes >= 32 << 10 { 16 } else { 8 };
        let exact = if rescaled.is_some() { self } else { &planes };
        let mut launch = exact.on_registers(recorder, &Tile::new([m, n, depth], subtile, [1, 1]));
        launch.bind(Binding::input("misfits", misfits.place, &domain, 0));
        recorder.launch(launch)
    }
}
