//! Each format of weights through each kernel that reads it, against the host's decoder.

use widetile::DType::{F16, F32};
use widetile::ops::Matmul;
use widetile::{DType, Gpu, Result, Tensor, WeightFormat, Weights};

use crate::ggml;

/// The rows end inside a panel, and K takes several steps.
const SHAPE: [usize; 2] = [75, 2304];

pub fn check(gpu: &Gpu) -> Result<bool> {
    println!("\nblock weights: decoded, looked up, and times 1 row of f32 and 80 of f16");
    let mut are_right = true;
    for format in ggml::FORMATS.into_iter().filter(|&format| ggml::block(format).0 > 1) {
        let is_right = check_format(gpu, format)?;
        println!("  {format}: {}", if is_right { "right" } else { "WRONG" });
        are_right &= is_right;
    }
    Ok(are_right)
}

fn check_format(gpu: &Gpu, format: WeightFormat) -> Result<bool> {
    let [rows, columns] = SHAPE;
    let bytes = ggml::random(&mut fastrand::Rng::with_seed(0), format, rows * columns);
    let (weights, expected) =
        (Weights::from_bytes(gpu, &bytes, SHAPE, format)?, ggml::decode(format, &bytes));
    let last_row = weights.take(&Tensor::from_slice(gpu, &[-1], &[])?)?.to_vec::<f32>()?;
    Ok(weights.to_tensor(F32)?.to_vec::<f32>()? == expected
        && last_row == expected[(rows - 1) * columns..]
        && product_is_right(gpu, &weights, &expected, 1, F32)?
        && product_is_right(gpu, &weights, &expected, 80, F16)?)
}

fn product_is_right(
    gpu: &Gpu,
    weights: &Weights,
    decoded: &[f32],
    rows: usize,
    dtype: DType,
) -> Result<bool> {
    let columns = SHAPE[1];
    let x = Vec::from_iter((0..rows * columns).map(|at| (at * 5 % 13) as f32 - 6.0));
    let on_device = Tensor::from_slice(gpu, &x, &[rows, columns])?.cast(dtype)?;
    let found = Matmul::linear(&on_device, weights).dtype(F32).run()?.to_vec::<f32>()?;
    // Beside f16, each weight may be rounded to it. Those errors are random, and mostly cancel.
    let tolerance = if dtype == F32 { 1e-6 } else { 1e-4 };
    let pairs = x.chunks(columns).flat_map(|x| decoded.chunks(columns).map(move |row| (x, row)));
    Ok(pairs.zip(found).all(|((x, row), found)| {
        let terms = || x.iter().zip(row).map(|(&x, &weight)| f64::from(x) * f64::from(weight));
        (terms().sum::<f64>() - f64::from(found)).abs() <= tolerance * terms().map(f64::abs).sum::<f64>()
    }))
}
