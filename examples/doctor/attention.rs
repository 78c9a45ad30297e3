//! Attention on each of its kernels, against f64.

use widetile::DType::{self, *};
use widetile::ops::Attention;
use widetile::{Gpu, Result, Tensor};

const HEADS: usize = 2;
const KEYS: usize = 700;
/// The keys that count. The rest of the cache holds NaN.
const LENGTH: usize = 613;

pub fn check(gpu: &Gpu) -> Result<bool> {
    println!("\ncausal attention over a cache, with a mask and steep scores");
    let (tests, mut are_right) = (gpu.self_tests()?, true);
    for (dtype, queries, depth) in
        [(F16, 1, 128), (F32, 1, 40), (F16, 70, 64), (F16, 35, 128), (F32, 35, 40), (BF16, 35, 40)]
    {
        let (is_right, kernel) = check_one(gpu, dtype, queries, depth)?;
        let name = format!("attention on {} cooperative matrices", if dtype == F16 { F16 } else { F32 });
        let has_matrices = queries > 1 && tests.iter().any(|test| test.passed && test.name == name);
        let is_passed_over = has_matrices && kernel != "attention/cooperative";
        let verdict = match (is_right, is_passed_over) {
            (false, _) => "WRONG",
            (_, true) => "right, but its matrices are UNUSED",
            _ => "right",
        };
        println!("  {dtype}, {queries} queries of depth {depth}, on {kernel}: {verdict}");
        are_right &= is_right && !is_passed_over;
    }
    Ok(are_right)
}

/// Whether the result is within its bound, and the first kernel that it took.
fn check_one(gpu: &Gpu, dtype: DType, queries: usize, depth: usize) -> Result<(bool, String)> {
    // Every dtype holds these exactly. The first terms make the scores of even rows rise, and those of odd rows fall.
    let small = |at: usize, step: usize| (at * step % 17) as f32 / 8.0 - 1.0;
    let q = |row: usize, d: usize| if d == 0 { [1.0, -1.0][row % 2] } else { small(row + d, 5) };
    let k = |key: usize, d: usize| if d == 0 { (key / 4) as f32 } else { small(key * 3 + d, 7) };
    let v = |key: usize, e: usize| small(key + 5 * e, 3);
    let is_seen = |key: usize| !(100..300).contains(&key) && !key.is_multiple_of(7);

    let matrix = |rows: usize, filled: usize, at: &dyn Fn(usize, usize) -> f32| {
        let value = |index| if index / depth < filled { at(index / depth, index % depth) } else { f32::NAN };
        Tensor::from_slice(gpu, &Vec::from_iter((0..rows * depth).map(value)), &[rows, depth])?.cast(dtype)
    };
    let all_q = matrix(HEADS * queries, HEADS * queries, &q)?.reshape(&[HEADS, queries, depth])?;
    let call = Attention::new(&all_q, &matrix(KEYS, LENGTH, &k)?, &matrix(KEYS, LENGTH, &v)?)
        .scale(0.25)
        .causal()
        .lengths(&Tensor::full(gpu, &[], LENGTH, U32)?)
        .mask(&Tensor::from_slice(gpu, &Vec::from_iter((0..KEYS).map(is_seen)), &[KEYS])?)
        .dtype(F32);

    let bound = if dtype == F32 { 1e-5 } else { 2e-3 };
    let is_right = call.run()?.to_vec::<f32>()?.chunks(depth).enumerate().all(|(row, found)| {
        let weight = |key| (0.25 * (0..depth).map(|d| f64::from(q(row, d) * k(key, d))).sum::<f64>()).exp();
        let seen = (0..=row % queries + LENGTH - queries).filter(|&key| is_seen(key));
        let weights = Vec::from_iter(seen.map(|key| (key, weight(key))));
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        found.iter().enumerate().all(|(e, &found)| {
            let sum: f64 = weights.iter().map(|&(key, weight)| weight * f64::from(v(key, e))).sum();
            (f64::from(found) - sum / total).abs() <= bound
        })
    });
    Ok((is_right, call.explain()?.kernels.swap_remove(0).name))
}
