//! Reductions, norms and scans, against plain loops in f64.

use widetile::ops::Scan;
use widetile::{Gpu, Result, Tensor};

/// Lines and their length, and whether they run across memory: small work, ragged rows, one long line
/// and columns. Each takes kernels of its own.
const SHAPES: [([usize; 2], bool); 4] =
    [([3, 5], false), ([1024, 77], false), ([1, 100_000], false), ([256, 300], true)];

/// A name, a call along the last axis, and what it should give for one line.
type Check = (&'static str, fn(&Tensor) -> Result<Tensor>, fn(&[f64]) -> Vec<f64>);

const CHECKS: [Check; 9] = [
    ("mean", |x| x.mean(-1), |line| vec![mean(line)]),
    ("var", |x| x.var(-1, 0), |line| vec![variance(line)]),
    ("count", |x| x.gt(1000)?.sum(-1), |line| vec![line.iter().filter(|&&x| x > 1000.0).count() as f64]),
    (
        "argmax",
        |x| x.argmax(-1),
        |line| vec![(0..line.len()).fold(0, |best, at| if line[at] > line[best] { at } else { best }) as f64],
    ),
    ("softmax", |x| x.softmax(-1), softmax),
    ("layer norm", |x| x.layer_norm(-1, 0.0), layer_norm),
    ("cummax", |x| x.cummax(-1), |line| running(line, f64::max)),
    (
        "segmented sum",
        |x| Scan::sum(x, -1).segments(&x.gt(1001)?).run(),
        |line| running(line, |sum, x| if x > 1001.0 { x } else { sum + x }),
    ),
    (
        "linear scan",
        |x| Scan::linear(&x.mul(1.0 / 2048.0)?, x, -1).run(),
        |line| running(line, |h, x| x / 2048.0 * h + x),
    ),
];

/// Prints a line for each check, and returns whether all were right.
pub fn check(gpu: &Gpu) -> Result<bool> {
    println!("\nreductions, norms and scans");
    let mut is_right = true;
    for (name, call, reference) in CHECKS {
        // Far from zero, where a compiler that regroups a variance would lose it.
        let value = |at: usize| 998.0 + scattered(at) / 256.0;
        is_right &= report(gpu, name, value, call, |line, found| {
            let is_near =
                |(found, expected): (&f64, f64)| (found - expected).abs() <= 1e-5 * expected.abs() + 1e-6;
            found.iter().zip(reference(line)).all(is_near)
        })?;
    }

    // These two hold only if the compiler keeps the order of the additions, and the tests for infinity.
    let weight = |at: usize| (scattered(at) - 500.0).max(0.0) / 777.0;
    is_right &= report(
        gpu,
        "cumsum never falls",
        weight,
        |x| x.cumsum(-1),
        |line, sums| {
            (1..line.len())
                .all(|at| if line[at] == 0.0 { sums[at] == sums[at - 1] } else { sums[at] >= sums[at - 1] })
        },
    )?;
    let huge = |at: usize| if at.is_multiple_of(2) { 3e38 } else { -3e38 };
    is_right &= report(
        gpu,
        "sums that cancel",
        huge,
        |x| x.sum(-1),
        |line, sum| (sum[0] - line.iter().sum::<f64>()).abs() <= 1e-5 * 3e38 * line.len() as f64,
    )?;
    Ok(is_right)
}

/// Runs `call` at each shape on the elements that `value` gives, and prints whether `holds` for each line and its results.
fn report(
    gpu: &Gpu,
    name: &str,
    value: impl Fn(usize) -> f32,
    call: fn(&Tensor) -> Result<Tensor>,
    holds: impl Fn(&[f64], &[f64]) -> bool,
) -> Result<bool> {
    let widen = |values: Vec<f32>| Vec::from_iter(values.into_iter().map(f64::from));
    let mut wrong = Vec::new();
    for (shape @ [lines, len], is_across) in SHAPES {
        let values = Vec::from_iter((0..lines * len).map(&value));
        let x = Tensor::from_slice(gpu, &values, &shape)?;
        let x = if is_across { x.transpose(0, 1)?.copy()?.transpose(0, 1)? } else { x };
        let found = widen(call(&x)?.cast(widetile::DType::F32)?.to_vec()?);
        let results = found.chunks(found.len() / lines);
        if !widen(values).chunks(len).zip(results).all(|(line, found)| holds(line, found)) {
            wrong.push(shape);
        }
    }
    println!("  {name}: {}", if wrong.is_empty() { "right".into() } else { format!("WRONG at {wrong:?}") });
    Ok(wrong.is_empty())
}

/// A whole number under 1,009, in no simple order.
fn scattered(at: usize) -> f32 {
    ((at * at + 3 * at) % 1009) as f32
}

fn mean(line: &[f64]) -> f64 {
    line.iter().sum::<f64>() / line.len() as f64
}

fn variance(line: &[f64]) -> f64 {
    let centre = mean(line);
    mean(&Vec::from_iter(line.iter().map(|x| (x - centre).powi(2))))
}

fn highest(line: &[f64]) -> f64 {
    line.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

fn softmax(line: &[f64]) -> Vec<f64> {
    let peak = highest(line);
    let total: f64 = line.iter().map(|x| (x - peak).exp()).sum();
    line.iter().map(|x| (x - peak).exp() / total).collect()
}

fn layer_norm(line: &[f64]) -> Vec<f64> {
    let (centre, deviation) = (mean(line), variance(line).sqrt());
    line.iter().map(|x| (x - centre) / deviation).collect()
}

/// A scan from 0.
fn running(line: &[f64], step: fn(f64, f64) -> f64) -> Vec<f64> {
    let next = |state: &mut f64, &x: &f64| {
        *state = step(*state, x);
        Some(*state)
    };
    line.iter().scan(0.0, next).collect()
}
