//! Formulas that gather, loop and give several results, against plain loops.

use widetile::DType::*;
use widetile::ops::Formulas;
use widetile::{Error, Expr, Gpu, Result, Tensor};

/// Long enough for the vectorised kernels.
const LEN: usize = 1 << 17;

pub fn check(gpu: &Gpu) -> Result<bool> {
    println!("\ngathers, loops and bits");
    Ok(crate::tell([
        ("lookups", lookups(gpu)?),
        ("a bad index", bad_index(gpu)?),
        ("a loop of 2^20 steps", long_loop(gpu)?),
        ("several results", several_results(gpu)?),
        ("views that share a binding", shared_binding(gpu)?),
        ("search_sorted", search(gpu)?),
        ("bitcast and count_ones", bits(gpu)?),
    ]))
}

fn counting(gpu: &Gpu, len: usize) -> Result<Tensor> {
    Tensor::arange(gpu, 0, len, 1, I32)
}

/// In whole vectors and ragged ones, in a sum and in a GEMV.
fn lookups(gpu: &Gpu) -> Result<bool> {
    let (table, mut are_right) = (counting(gpu, 256)?.mul(3)?.cast(F32)?, true);
    for cols in [512, 511] {
        let codes = counting(gpu, 301 * cols)?.cast(U8)?.reshape(&[301, cols])?;
        let (found, value) = (table.at([&codes]), |at: usize| (at % 256 * 3) as f32);
        let sums =
            Vec::from_iter((0..cols).map(|col| (0..301).map(|row| value(row * cols + col)).sum::<f32>()));
        are_right &= found.run()?.to_vec::<f32>()?.into_iter().eq((0..301 * cols).map(value))
            && Tensor::ones(gpu, &[301], F32)?.expr().matmul(&found).run()?.to_vec::<f32>()? == sums
            && found.sum(0).run()?.to_vec::<f32>()? == sums;
    }
    Ok(are_right)
}

fn bad_index(gpu: &Gpu) -> Result<bool> {
    let read = counting(gpu, LEN - 1)?.at([counting(gpu, LEN)?]).run()?.to_bytes();
    let is_it =
        |error: Option<Error>| matches!(error, Some(Error::Index { index, .. }) if index == LEN as i128 - 1);
    Ok(is_it(read.err()) && is_it(gpu.sync().err()))
}

fn long_loop(gpu: &Gpu) -> Result<bool> {
    let ends = Tensor::from_slice(gpu, &[0, 65_536, i32::MAX], &[3])?;
    let [steps] = Expr::repeat(1 << 20, [0.0.into()], |[steps]| (steps.clone().lt(&ends), [steps + 1]));
    Ok(steps.run()?.to_vec::<f32>()? == [0.0, 65_536.0, 1_048_576.0])
}

fn several_results(gpu: &Gpu) -> Result<bool> {
    let (x, halves, flags) =
        (counting(gpu, LEN)?, Tensor::zeros(gpu, &[LEN], F16)?, Tensor::zeros(gpu, &[LEN], Bool)?);
    Formulas::new([x.expr() + 1, (x.expr() & 63) * 0.5, (x.expr() & 1).eq(1)])
        .run_into([&x, &halves, &flags])?;
    Ok(x.to_vec::<i32>()?.into_iter().eq(1..=LEN as i32)
        && halves.cast(F32)?.to_vec::<f32>()?.into_iter().eq((0..LEN).map(|at| (at % 64) as f32 / 2.0))
        && flags.to_vec::<bool>()?.into_iter().eq((0..LEN).map(|at| at % 2 == 1)))
}

/// More views than Metal has bindings, and more than one kernel has operands.
fn shared_binding(gpu: &Gpu) -> Result<bool> {
    let x = counting(gpu, LEN + 70)?;
    let sum =
        (1..70).try_fold(x.narrow(0, 0, LEN)?.expr(), |sum, start| Ok(sum + x.narrow(0, start, LEN)?))?;
    Ok(sum.run()?.to_vec::<i32>()?.into_iter().eq((0..LEN as i32).map(|at| 70 * at + 69 * 35)))
}

fn search(gpu: &Gpu) -> Result<bool> {
    let sorted =
        Tensor::from_slice(gpu, &[f32::NEG_INFINITY, -0.0, 0.0, 1e-40, f32::INFINITY, f32::NAN], &[6])?;
    Ok(sorted.search_sorted(&sorted)?.to_vec::<i64>()? == [0, 1, 1, 3, 4, 5]
        && sorted.search_sorted_right(&sorted)?.to_vec::<i64>()? == [1, 3, 3, 4, 5, 6])
}

/// Fast math must not see through a bitcast to a NaN or a subnormal.
fn bits(gpu: &Gpu) -> Result<bool> {
    let words = Vec::from_iter((0..LEN as u32).map(|at| at.wrapping_mul(0x9e37_79b9)));
    let floats = (Tensor::from_slice(gpu, &words, &[LEN])?.expr() | 1).bitcast(F32);
    let back = floats.clone().bitcast(U32);
    let [nans, same, ones] = Formulas::new([floats.is_nan(), back.clone(), back.count_ones()]).run()?;
    let odd = || words.iter().map(|word| word | 1);
    Ok(nans.to_vec::<bool>()?.into_iter().eq(odd().map(|word| f32::from_bits(word).is_nan()))
        && same.to_vec::<u32>()?.into_iter().eq(odd())
        && ones.to_vec::<u8>()?.into_iter().eq(odd().map(|word| word.count_ones() as u8)))
}
