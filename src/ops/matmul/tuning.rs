//! For the benchmarks `tiles` and `tuning`: the same product, planned otherwise. Nothing here is stable.

use super::table::{Plan, Unit, tiles};
use super::{Matmul, OP};
use crate::device::speeds::{INTEGRATED, Tile};
use crate::kernel::Recorder;
use crate::run::known;
use crate::{DType, Gpu, Result};

/// A tile as the table writes it: size, subtile, and stages with steps prefetched.
pub type Row = ([u32; 3], [u32; 2], [u32; 2]);

fn unit(matmul: &Matmul) -> Result<Unit> {
    // This holds the self-tests that the product needs.
    matmul.explain()?;
    let op = matmul.checked(None)?;
    let recorder = Recorder::new(OP, op.gpu().engine.profile(), known(op.gpu()));
    let out = recorder.scratch_view(&op.shape, DType::F32)?;
    Ok(op.product(&recorder, &out).matrix_unit(&recorder).unwrap_or(Unit::Registers))
}

/// Whether `matmul` would use cooperative matrices, and the table's rows for it on this device.
pub fn table(matmul: &Matmul) -> Result<(bool, Vec<Row>)> {
    let profile = matmul.checked(None)?.gpu().engine.profile();
    let unit = unit(matmul)?;
    let rows =
        tiles(&profile, unit, DType::F32).map(|tile| (tile.size, tile.subtile, [tile.stages, tile.prefetch]));
    Ok((unit != Unit::Registers, rows.collect()))
}

/// The number of cores that the table's rates assume.
pub fn cores(matmul: &Matmul) -> Result<u64> {
    Ok(matmul.checked(None)?.gpu().engine.profile().cores())
}

/// `matmul` held to one tile and at most `slices` slices of K, if the device has room for that tile.
pub fn with_tile(
    matmul: &Matmul,
    (size, subtile, [stages, prefetch]): Row,
    slices: u64,
) -> Result<Option<Matmul>> {
    let profile = matmul.checked(None)?.gpu().engine.profile();
    let plan = Plan { unit: unit(matmul)?, tile: Tile { size, subtile, stages, prefetch }, slices };
    let fits = plan.unit.takes(&plan.tile, &profile, DType::F32);
    Ok(fits.then(|| Matmul { forced: Some(plan), ..matmul.clone() }))
}

/// Has `gpu` plan as an unknown integrated GPU would, until it is given a tuning.
pub fn pose_as_integrated(gpu: &Gpu) {
    gpu.engine.set_speeds(INTEGRATED.clone().into());
}

/// Has `gpu` plan at the built-in speeds of its own class again.
pub fn pose_as_itself(gpu: &Gpu) {
    gpu.engine.set_speeds(gpu.engine.profile().class.speeds().clone().into());
}
