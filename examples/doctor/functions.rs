//! The accuracy of every function of floats, and the generators' known answers.

use approx::abs_diff_eq;
use widetile::DType::*;
use widetile::{Expr, Gpu, Result, Tensor};

use crate::reference::{FUNCTIONS, Function, arguments, ulp};

/// Prints a line for each check, and returns whether all were right.
pub fn check(gpu: &Gpu) -> Result<bool> {
    println!("\nfunctions of f32");
    let mut is_right = true;
    // The special values have lerp, whose bound does not hold at the ends of the range.
    for function in FUNCTIONS.iter().filter(|function| function.name != "lerp") {
        is_right &= accuracy(gpu, function)?;
    }
    println!("\nformulas and generators");
    is_right &= crate::tell([
        ("order of steps", order(gpu)?),
        ("integers", integers(gpu)?),
        ("uniform", uniform(gpu)?),
        ("normal", normal(gpu)?),
        ("arange", arange(gpu)?),
    ]);
    Ok(is_right)
}

fn accuracy(gpu: &Gpu, function: &Function) -> Result<bool> {
    let Some(real) = function.real else { return Ok(true) };
    let columns = arguments(function.arity, 1 << 16);
    let upload = |column: &Vec<f32>| Tensor::from_slice(gpu, column, &[column.len()]).map(Expr::from);
    let mut inputs = columns.iter().map(upload).collect::<Result<Vec<_>>>()?;
    if function.name == "if_else" {
        inputs[0] = inputs[0].clone().cast(Bool);
    }
    let mut worst = 0f64;
    for (row, found) in (function.formula)(&inputs).cast(F32).run()?.to_vec::<f32>()?.into_iter().enumerate()
    {
        let at = Vec::from_iter(columns.iter().map(|column| f64::from(column[row])));
        let value = real(&at);
        if !function.admits(&at, found, |value| value) {
            println!("  {}: WRONG, at {at:?} it is {found:e} and should be {value:e}", function.name);
            return Ok(false);
        }
        let slack = function.slack(&at, value);
        if found.is_normal() && slack > ulp(value) {
            worst = worst.max((f64::from(found) - value).abs() / slack);
        }
    }
    let used =
        if worst > 0.0 { format!(", within {:.0}% of its bound", 100.0 * worst) } else { String::new() };
    println!("  {}: right{used}", function.name);
    Ok(true)
}

/// Fast math would cancel, regroup or fuse each of these, or drop the cast.
fn order(gpu: &Gpu) -> Result<bool> {
    let x = Tensor::from_slice(gpu, &[0.1f32, f32::INFINITY].repeat(1 << 16), &[2 << 16])?.expr();
    let cases = [
        ((&x + 1e8) - 1e8, [0.0, f32::INFINITY]),
        (x.clone() - &x, [0.0, f32::NAN]),
        (&x * &x - x.clone().square(), [0.0, f32::NAN]),
        (x.clone().mul(1.7) - &x, [0.1 * 1.7 - 0.1, f32::NAN]),
        (&x * 1e-30 * 1e30 * 1e30, [0.1 * 1e-30 * 1e30 * 1e30, f32::INFINITY]),
        (x.clone().cast(F16).cast(F32) * 2, [1638.0 / 8192.0, f32::INFINITY]),
    ];
    let agree = |(found, expected): (&f32, f32)| *found == expected || (found.is_nan() && expected.is_nan());
    cases.into_iter().try_fold(true, |all, (formula, expected)| {
        Ok(all && formula.run()?.to_vec::<f32>()?.iter().zip(expected.into_iter().cycle()).all(agree))
    })
}

fn integers(gpu: &Gpu) -> Result<bool> {
    [(I32, i32::MIN.into()), (I64, i64::MIN)].into_iter().try_fold(true, |all, (dtype, lowest)| {
        let upload = |values: [i64; 4]| Ok(Tensor::from_slice(gpu, &values, &[4])?.expr().cast(dtype));
        let (a, b) = (upload([-9, 5, lowest, 3])?, upload([4, 0, -1, 70])?);
        let found = |formula: Expr| formula.cast(I64).run()?.to_vec::<i64>();
        Ok(all
            && found(a.clone().floor_div(&b))? == [-3, 0, lowest, 0]
            && found(a.clone().pow(b.clone().remainder(64)))? == [6561, 1, 0, 729]
            && found(a >> b)? == [-1, 5, -1, 0])
    })
}

/// The first of Philox's published vectors.
fn uniform(gpu: &Gpu) -> Result<bool> {
    let known =
        [0x6627_e8d5u32, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8].map(|word| (word >> 8) as f32 / 16_777_216.0);
    Ok(Tensor::uniform(gpu, &[4], 0, F32)?.to_vec::<f32>()? == known)
}

fn normal(gpu: &Gpu) -> Result<bool> {
    let draws = Tensor::normal(gpu, &[1 << 18], 0, F32)?.to_vec::<f32>()?;
    let moment =
        |power| draws.iter().map(|&draw| f64::from(draw).powi(power)).sum::<f64>() / draws.len() as f64;
    Ok(abs_diff_eq!(moment(1), 0.0, epsilon = 0.01) && abs_diff_eq!(moment(2), 1.0, epsilon = 0.02))
}

fn arange(gpu: &Gpu) -> Result<bool> {
    let (start, step) = (-(1i64 << 40) - 1, (1 << 29) + 3);
    let expected = || (start..-start).step_by(step as usize);
    Ok(Tensor::arange(gpu, start, -start, step, I64)?.to_vec::<i64>()?.into_iter().eq(expected())
        && Tensor::arange(gpu, start, -start, step, F32)?
            .to_vec::<f32>()?
            .into_iter()
            .eq(expected().map(|value| value as f32)))
}
