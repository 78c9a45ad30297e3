//! For `benches/tiles.rs`: the same product on other tiles. Nothing here is stable.

use super::table::{Plan, Tile, Unit, tiles};
use super::{Matmul, OP};
use crate::gpu::{Call, Mode};
use crate::{DType, Result, Tensor};

/// A tile as the table writes it: size, share, and stages with reads ahead.
pub type Row = ([u32; 3], [u32; 2], [u32; 2]);

fn unit(call: &Call, matmul: &Matmul) -> Result<Unit> {
    let out = Tensor::unwritten(call, &matmul.result_shape()?, DType::F32)?;
    Ok(matmul.product(&out)?.matrix_unit(call).unwrap_or(Unit::Registers))
}

/// Whether `matmul` would use cooperative matrices, and the table's rows for it on this device.
pub fn table(matmul: &Matmul) -> Result<(bool, Vec<Row>)> {
    let call = Call::new(matmul.a.gpu(), OP, Mode::Explain);
    let unit = unit(&call, matmul)?;
    let rows =
        tiles(&call.profile, unit, DType::F32).map(|tile| (tile.size, tile.share, [tile.stages, tile.ahead]));
    Ok((unit != Unit::Registers, rows.collect()))
}

/// The number of cores that the table's rates assume.
pub fn cores(matmul: &Matmul) -> u64 {
    Call::new(matmul.a.gpu(), OP, Mode::Explain).profile.cores()
}

/// `matmul` held to one tile and at most `parts` parts of K, if the device has room for that tile.
pub fn with_tile(matmul: &Matmul, (size, share, [stages, ahead]): Row, parts: u64) -> Result<Option<Matmul>> {
    let call = Call::new(matmul.a.gpu(), OP, Mode::Explain);
    let plan = Plan { unit: unit(&call, matmul)?, tile: Tile { size, share, stages, ahead }, parts };
    let fits = plan.tile.fits(&call.profile, plan.unit, DType::F32);
    Ok(fits.then(|| Matmul { forced: Some(plan), ..matmul.clone() }))
}
