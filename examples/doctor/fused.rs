//! Formulas into and out of each matmul kernel, against plain loops.

use widetile::DType::*;
use widetile::{Gpu, Result, Tensor};

/// M, K and N for a GEMV, for short K, for tiles, and for split-K.
const SHAPES: [[usize; 3]; 4] = [[1, 600, 520], [600, 4, 520], [136, 200, 264], [16, 8192, 16]];

pub fn check(gpu: &Gpu) -> Result<bool> {
    println!("\nproducts of quantised weights, with a bias and ReLU");
    let mut are_right = true;
    for [m, k, n] in SHAPES {
        let values = |len: usize, step: usize| Vec::from_iter((0..len).map(|at| (at * step % 13) as i8 - 6));
        let (x, weights, scales) = (values(m * k, 5), values(k * n, 7), values(n, 3));
        let expected = |at: usize| {
            let (row, col) = (at / n, at % n);
            let sum: i32 = (0..k).map(|term| i32::from(x[row * k + term] * weights[term * n + col])).sum();
            ((sum + 1) * i32::from(scales[col])).max(0) as f32
        };
        let quantised = Tensor::from_slice(gpu, &weights, &[k, n])?;
        for dtype in [F32, F16, BF16] {
            let x = Tensor::from_slice(gpu, &x, &[m, k])?.cast(dtype)?;
            let scales = Tensor::from_slice(gpu, &scales, &[n])?.cast(dtype)?;
            let layer =
                x.expr().matmul(quantised.expr() * &scales).then(|y| (y + &scales).maximum(0)).dtype(F32);
            let is_right = layer.run()?.to_vec::<f32>()?.into_iter().eq((0..m * n).map(expected));
            println!("  {dtype} {m}x{k}x{n}: {}", if is_right { "right" } else { "WRONG" });
            are_right &= is_right;
        }
    }
    Ok(are_right)
}
