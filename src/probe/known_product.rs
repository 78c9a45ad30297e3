//! The known product on which cooperative matrices prove themselves.

use half::vec::HalfFloatVecExt;
use half::{bf16, f16};

use crate::device::Feature;
use crate::kernel::Recorder;
use crate::ops::Matmul;
use crate::run::run_untested;
use crate::{DType, Error, Gpu, Result, Tensor};

/// M, N and K. None is a multiple of the tile's, and they take more than one tile and more than one step along K.
const LENS: [usize; 3] = [40, 72, 200];

/// Queues a product on the matrices of `feature`, and gives its exact values.
///
/// The operands are chosen to catch lost precision. The sums exceed what f16 holds exactly. Row 0 is subnormal in
/// f16, after scaling if it is bf16. In f32, row 1 and one term of b need more digits than f16 or tf32 has. The first
/// terms are the largest and come in a later step, so narrowed bf16 has to change its scale. Column 40 is too large
/// to be scaled to f16.
pub(super) fn known_product(gpu: &Gpu, recorder: Recorder, feature: Feature) -> Result<(Tensor, Vec<f32>)> {
    let dtype = match feature {
        Feature::Matrices(dtype) => dtype,
        Feature::ScaledMatrices => DType::BF16,
        _ => DType::F32,
    };
    let [rows, cols, depth] = LENS;
    let a_at = |row: usize, k: usize| {
        let whole = ((row * 7 + k * 3) % 29) as f32;
        match (row, dtype) {
            (0, DType::BF16) => whole / (1 << 26) as f32,
            (0, _) => whole / (1 << 24) as f32,
            (1, DType::F32) => whole + 2048.0,
            _ if k < 16 => 2.0 * whole,
            _ => whole,
        }
    };
    let b_at = |k: usize, col: usize| match (k, col, dtype) {
        // The terms of a that multiply this one are exact in f16, since split f32 omits the product of the low
        // halves.
        (21, 1, DType::F32) => 2049.0,
        (_, 40, DType::BF16 | DType::F32) => (k % 5) as f32 * 2f32.powi(50),
        _ => ((k * 5 + col * 11) % 31) as f32 - 3.0,
    };
    let (a, b) = (matrix(gpu, [rows, depth], dtype, a_at)?, matrix(gpu, [depth, cols], dtype, b_at)?);
    let matmul = Matmul::new(&a, &b).dtype(DType::F32);
    let matmul = matmul.on_small_tile(&recorder.profile, feature).ok_or(Error::Compile {
        op: recorder.op,
        kernel: "matmul/cooperative".into(),
        cause: "no tile fits its workgroup memory".into(),
    })?;
    Ok((run_untested(&matmul.checked(None)?.as_op(), recorder)?, product(LENS, a_at, b_at).collect()))
}

/// The matrix whose elements `at` gives. They are rounded on the host, since a cast would cost a pipeline.
pub(super) fn matrix(
    gpu: &Gpu,
    shape: [usize; 2],
    dtype: DType,
    at: impl Fn(usize, usize) -> f32,
) -> Result<Tensor> {
    let values = Vec::from_iter((0..shape[0] * shape[1]).map(|index| at(index / shape[1], index % shape[1])));
    match dtype {
        DType::F16 => Tensor::from_slice(gpu, &Vec::<f16>::from_f32_slice(&values), &shape),
        DType::BF16 => Tensor::from_slice(gpu, &Vec::<bf16>::from_f32_slice(&values), &shape),
        _ => Tensor::from_slice(gpu, &values, &shape),
    }
}

/// The product with these M, N and K, in row-major order.
pub(super) fn product(
    [rows, cols, depth]: [usize; 3],
    a_at: impl Fn(usize, usize) -> f32,
    b_at: impl Fn(usize, usize) -> f32,
) -> impl Iterator<Item = f32> {
    (0..rows * cols).map(move |index| (0..depth).map(|k| a_at(index / cols, k) * b_at(k, index % cols)).sum())
}
