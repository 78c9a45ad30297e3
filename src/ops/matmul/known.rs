//! The known product on which cooperative matrices prove themselves.

use half::vec::HalfFloatVecExt;
use half::{bf16, f16};

use super::Matmul;
use super::table::{Plan, Tile, Unit, tiles};
use crate::gpu::Call;
use crate::ops::op::record_new;
use crate::{DType, Result, Tensor};

/// Ragged on every side, and more than one tile and one step.
const LENS: [usize; 3] = [40, 72, 200];

/// Queues a product on `fragment` matrices, and gives its exact values.
///
/// Sums pass what f16 holds exactly. One row is subnormal in f16, once scaled if it is bf16, and with f32
/// fragments another needs more digits than f16 or tf32 has. The first terms are the largest, and come
/// in a later step, so narrowed bf16 has to change its scale.
pub(in crate::ops) fn known_product(call: &Call, fragment: DType) -> Result<(Tensor, Vec<f32>)> {
    let [rows, cols, depth] = LENS;
    let a_at = |row: usize, k: usize| {
        let whole = ((row * 7 + k * 3) % 29) as f32;
        match (row, fragment) {
            (0, DType::BF16) => whole / (1 << 26) as f32,
            (0, _) => whole / (1 << 24) as f32,
            (1, DType::F32) => whole + 2048.0,
            _ if k < 16 => 2.0 * whole,
            _ => whole,
        }
    };
    let b_at = |k: usize, col: usize| ((k * 5 + col * 11) % 31) as f32 - 3.0;
    let matrix = |[height, width]: [usize; 2], at: &dyn Fn(usize, usize) -> f32| {
        let values: Vec<f32> = (0..height * width).map(|index| at(index / width, index % width)).collect();
        let shape = [height, width];
        match fragment {
            DType::F16 => Tensor::from_slice(call.gpu, &Vec::<f16>::from_f32_slice(&values), &shape),
            DType::BF16 => Tensor::from_slice(call.gpu, &Vec::<bf16>::from_f32_slice(&values), &shape),
            _ => Tensor::from_slice(call.gpu, &values, &shape),
        }
    };
    let unit = if fragment == DType::BF16 { Unit::NarrowingMatrices } else { Unit::Matrices(fragment) };
    let tile = tiles(&call.profile, unit, DType::F32).last().ok_or(crate::Error::Compile {
        op: call.op,
        kernel: "matmul/cooperative".into(),
        cause: "no tile fits its workgroup memory".into(),
    })?;
    let mut matmul =
        Matmul::new(&matrix([rows, depth], &a_at)?, &matrix([depth, cols], &b_at)?).dtype(DType::F32);
    // Each step ahead writes the loop out again, which the driver would have to build.
    matmul.forced = Some(Plan { unit, tile: Tile { ahead: 1, ..tile }, parts: 1 });
    let sum = |index: usize| (0..depth).map(|k| a_at(index / cols, k) * b_at(k, index % cols)).sum();
    Ok((record_new(&matmul, call)?, (0..rows * cols).map(sum).collect()))
}
