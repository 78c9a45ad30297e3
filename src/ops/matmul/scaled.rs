//! bf16, and f32 in two halves, on f16 matrices. Values are scaled by powers of two, and a block whose values
//! would not all fit is left to the register kernel. That is decided on the device, so both kernels are launched.

use super::gemm::Gemm;
use super::pack::Packing;
use super::rescale::Rescaled;
use super::table::{Plan, Unit};
use crate::device::speeds::Tile;
use crate::kernel::{Binding, Recorder};
use crate::layout::Domain;
use crate::{DType, Result};

impl Gemm<'_> {
    pub fn launch_scaled(
        self,
        recorder: &Recorder,
        plan: &Plan,
        packing: [Option<Packing>; 2],
    ) -> Result<()> {
        let blocks =
            self.product.blocks(self.product.grid(plan.tile.size[0], plan.tile.size[1]), self.slices);
        let (gemm, rescaled) = match (plan.unit, packing) {
            (Unit::NarrowingMatrices, _) => (self.clone().packed(recorder, packing)?, None),
            (_, [Some(a), Some(b)]) => {
                Rescaled::of(recorder, &self, [a, b]).map(|(gemm, rescaled)| (gemm, Some(rescaled)))?
            }
            _ => return Err(recorder.broke("rescaling packs both operands")),
        };
        let flags = recorder.scratch_view(&[blocks as usize], DType::U32)?;
        let domain = Domain::new(flags.shape(), [flags.access(flags.shape())]);
        let mut launch = gemm.on_matrices(recorder, plan, rescaled.as_ref().map(Rescaled::params))?;
        launch.bind(Binding::output("fallbacks", flags.place, &domain, 0).of_kind(DType::U32));
        rescaled.iter().for_each(|rescaled| launch.bind(rescaled.scales(Binding::input)));
        recorder.launch(launch)?;

        // The same block tile, so that the two kernels number their blocks alike.
        let [m, n, _] = plan.tile.size;
        let subtile = if m * n > 64 * 64 { [8, 8] } else { [4, 4] };
        let depth = if recorder.profile.workgroup_bytes >= 32 << 10 { 16 } else { 8 };
        let exact = if rescaled.is_some() { &self } else { &gemm };
        let mut launch = exact.on_registers(recorder, &Tile::new([m, n, depth], subtile, [1, 1]), true);
        launch.bind(Binding::input("fallbacks", flags.place, &domain, 0));
        recorder.launch(launch)
    }
}
