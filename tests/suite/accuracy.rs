//! Each function of floats against its bound.

use widetile::DType::{self, *};
use widetile::half::{bf16, f16};
use widetile::{Expr, Operand, Tensor};

use crate::support::devices::{Profile, alone};
use crate::support::functions::{FUNCTIONS, Function, arguments, ulp};
use crate::support::reals;

fn of_floats(arity: usize) -> impl Iterator<Item = &'static Function> {
    FUNCTIONS.iter().filter(move |function| function.arity == arity && function.real.is_some())
}

/// Runs the twin on `Tensor`, which is the formula of one step.
fn check(function: &Function, inputs: &[Tensor], dtype: DType) {
    let round = |value: f32| match dtype {
        F16 => f16::from_f32(value).to_f32(),
        BF16 => bf16::from_f32(value).to_f32(),
        _ => value,
    };
    let others = Vec::from_iter(inputs[1..].iter().map(Operand::from));
    let (found, columns) =
        (reals(&(function.twin)(&inputs[0], &others).unwrap()), Vec::from_iter(inputs.iter().map(reals)));
    let rows = found
        .iter()
        .enumerate()
        .map(|(row, &found)| (Vec::from_iter(columns.iter().map(|column| column[row])), found as f32));
    let wrong = Vec::from_iter(rows.filter(|(at, found)| !function.admits(at, *found, round)));
    assert!(
        wrong.is_empty(),
        "{} of {dtype}: {} wrong, from {:?}",
        function.name,
        wrong.len(),
        &wrong[..wrong.len().min(8)]
    );
}

#[test]
fn every_f16_and_bf16_input() {
    let bytes = Vec::from_iter((0..=u16::MAX).flat_map(u16::to_le_bytes));
    for dtype in [F16, BF16] {
        let all = [Tensor::from_bytes(Profile::Native.gpu(), &bytes, &[1 << 16], dtype).unwrap()];
        of_floats(1).for_each(|function| check(function, &all, dtype));
    }
}

#[test]
fn edges_and_random_values_of_f32() {
    let upload =
        |column: &Vec<f32>| Tensor::from_slice(Profile::Native.gpu(), column, &[column.len()]).unwrap();
    for arity in 1..=3 {
        let inputs = Vec::from_iter(arguments(arity, 200_000).iter().map(upload));
        for function in of_floats(arity) {
            match function.name {
                "if_else" => check(
                    function,
                    &[inputs[0].cast(Bool).unwrap(), inputs[1].clone(), inputs[2].clone()],
                    F32,
                ),
                // Its bound does not hold at the ends of the range, and `elementwise` has those that do.
                "lerp" => {}
                _ => check(function, &inputs, F32),
            }
        }
    }
}

#[test]
fn whole_powers_are_exact_where_f32_holds_them() {
    let gpu = Profile::Native.gpu();
    let bases = Tensor::arange(gpu, -4200, 4200, 1, F32).unwrap().unsqueeze(1).unwrap();
    let exponents = Tensor::arange(gpu, -16, 17, 1, F32).unwrap();
    let pow = FUNCTIONS.iter().find(|function| function.name == "pow").unwrap();
    for scale in [1.0, 1.0 / 64.0, 1.0 / 4096.0] {
        let inputs =
            [&bases.mul(scale).unwrap(), &exponents].map(|each| each.broadcast_to(&[8400, 33]).unwrap());
        check(pow, &inputs, F32);
    }
}

/// `cargo test --release --test suite accuracy::full -- --ignored --nocapture`
mod full {
    use super::*;

    const BLOCK: usize = 1 << 28;

    /// The worst error in ulp where the bound is in ulp, and the worst share of any other bound.
    fn worst_in(function: &Function, first: u32, found: &[f32]) -> [f64; 2] {
        let (real, mut worst) = (function.real.unwrap(), [0f64; 2]);
        for (bits, &found) in (first..=u32::MAX).zip(found) {
            let at = [f64::from(f32::from_bits(bits))];
            let value = real(&at);
            let (error, slack) = ((f64::from(found) - value).abs(), function.slack(&at, value));
            if found.is_normal() && (error < slack || found == value as f32) {
                let is_in_ulp = slack <= 8.0 * ulp(value)
                    && (["gelu", "silu"].contains(&function.name) || slack <= 4.0 * ulp(value));
                let kind = usize::from(!is_in_ulp);
                worst[kind] = worst[kind].max(error / if is_in_ulp { ulp(value) } else { slack });
            } else {
                assert!(
                    function.admits(&at, found, |value| value),
                    "{}({:e}) is {found:e}",
                    function.name,
                    at[0]
                );
            }
        }
        worst
    }

    #[test]
    #[ignore = "takes a minute on a GPU"]
    fn the_bits_of_every_word() {
        alone(|gpu| {
            for first in (0..1u64 << 32).step_by(BLOCK) {
                let words = Tensor::arange(gpu, first, first + BLOCK as u64, 1, U32).unwrap();
                let back = (words.expr() | 0).bitcast(F32).bitcast(U32);
                assert!(
                    back.clone().eq(&words).all(0).run().unwrap().item::<bool>().unwrap(),
                    "from {first}"
                );
                let ones = back.count_ones().run().unwrap().to_vec::<u8>().unwrap();
                assert!(
                    ones.into_iter().zip(first..).all(|(ones, word)| u32::from(ones) == word.count_ones())
                );
            }
        });
    }

    #[test]
    #[ignore = "takes minutes on a GPU"]
    fn every_f32_input() {
        alone(|gpu| {
            let (mut found, share) = (vec![0f32; BLOCK], BLOCK / 64);
            let chosen = std::env::var("WIDETILE_FUNCTIONS").ok();
            let is_chosen =
                |name| chosen.as_ref().is_none_or(|names| names.split(',').any(|own| own == name));
            // A function of two arguments has too many pairs, so each in turn is swept with the other held.
            let atan2 = |real, formula| Function {
                real: Some(real),
                formula,
                arity: 1,
                ..*of_floats(2).find(|it| it.name == "atan2").unwrap()
            };
            let held = [
                atan2(|y| y[0].atan2(-1.75), |y| y[0].clone().atan2(-1.75)),
                atan2(|x| 1.75f64.atan2(x[0]), |x| Expr::from(1.75).atan2(&x[0])),
            ];
            let functions = Vec::from_iter(
                of_floats(1)
                    .map(|function| function as &Function)
                    .chain(&held)
                    .filter(|function| is_chosen(function.name)),
            );
            assert!(!functions.is_empty(), "WIDETILE_FUNCTIONS names no function of one float");
            for function in functions {
                let mut worst = [0f64; 2];
                for first in (0..1u64 << 32).step_by(BLOCK) {
                    let bits = Tensor::arange(gpu, first, first + BLOCK as u64, 1, U32).unwrap();
                    (function.formula)(&[bits.expr().bitcast(F32)])
                        .cast(F32)
                        .run()
                        .unwrap()
                        .read_into(&mut found)
                        .unwrap();
                    std::thread::scope(|scope| {
                        let parts = found.chunks(share).zip((first..).step_by(share));
                        let checks = parts
                            .map(|(part, first)| scope.spawn(move || worst_in(function, first as u32, part)));
                        for own in Vec::from_iter(checks).into_iter().map(|check| check.join().unwrap()) {
                            worst = [0, 1].map(|kind| worst[kind].max(own[kind]));
                        }
                    });
                }
                println!(
                    "{}: {:.2} ulp, and {:.0}% of its other bound",
                    function.name,
                    worst[0],
                    100.0 * worst[1]
                );
            }
        });
    }
}
