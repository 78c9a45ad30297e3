//! `Precision::Split`. Only a device with matrices of f16 and none of f32 splits anything.

use widetile::ops::{Matmul, Precision};
use widetile::{DType, Gpu, Tensor, wgpu};

use crate::support::devices::Profile;
use crate::support::has_matrices;

/// M, K and N, large enough that a split pays. Row i of a repeats row i % PERIOD, and so for b's columns.
fn lens(gpu: &Gpu) -> [usize; 3] {
    if gpu.adapter_info().device_type == wgpu::DeviceType::Cpu {
        [261, 1027, 259]
    } else {
        [2053, 4099, 2051]
    }
}
const PERIOD: usize = 67;

struct Operands {
    tensors: [Tensor; 2],
    /// The distinct rows of a and columns of b.
    lines: [Vec<Vec<f32>>; 2],
}

impl Operands {
    /// `value` takes the side, the line and the term.
    fn new(gpu: &Gpu, mut value: impl FnMut(usize, usize, usize) -> f32) -> Self {
        let [m, k, n] = lens(gpu);
        let lines = [0, 1].map(|side| {
            Vec::from_iter((0..PERIOD).map(|line| Vec::from_iter((0..k).map(|term| value(side, line, term)))))
        });
        let a = Vec::from_iter((0..m * k).map(|at| lines[0][at / k % PERIOD][at % k]));
        let b = Vec::from_iter((0..k * n).map(|at| lines[1][at % n % PERIOD][at / n]));
        let tensors = [(a, [m, k]), (b, [k, n])]
            .map(|(values, shape)| Tensor::from_slice(gpu, &values, &shape).unwrap());
        Self { tensors, lines }
    }

    fn product(&self, precision: Precision) -> Matmul {
        Matmul::new(&self.tensors[0], &self.tensors[1]).precision(precision)
    }

    /// The norm of the error, over that of |a|@|b|. Each element counts at its own scale, so no large line hides a small one.
    fn error(&self, precision: Precision) -> f64 {
        let [rows, cols] = &self.lines;
        let dot = |a: &[f32], b: &[f32]| {
            let terms = a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b));
            terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()))
        };
        let exact = Vec::from_iter(rows.iter().flat_map(|a| cols.iter().map(|b| dot(a, b))));
        let (found, n) =
            (self.product(precision).run().unwrap().to_vec::<f32>().unwrap(), self.tensors[1].shape()[1]);
        let squares = found.iter().enumerate().map(|(at, &found)| {
            let (sum, size) = exact[at / n % PERIOD * PERIOD + at % n % PERIOD];
            ((f64::from(found) - sum) / size).powi(2)
        });
        (squares.sum::<f64>() / found.len() as f64).sqrt()
    }
}

fn splits(gpu: &Gpu) -> bool {
    has_matrices(gpu, [DType::F16; 2]) && !has_matrices(gpu, [DType::F32; 2])
}

fn normal(random: &mut fastrand::Rng) -> f32 {
    ((-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()) as f32
}

#[test]
fn the_error_is_within_its_bound_at_any_scale() {
    let (gpu, mut random) = (Profile::Native.gpu(), fastrand::Rng::with_seed(1));
    // The factor for a value, and whether the product should stay on the matrices.
    type Factor = fn(f32, [i32; 3]) -> f32;
    let kinds: [(&str, Factor, bool); 6] = [
        ("normal", |_, _| 1.0, true),
        ("positive", |value, _| value.signum(), true),
        ("lines of any scale", |_, [_, line, _]| 1.1 * 2f32.powi(line - 33), true),
        ("small terms meet large ones", |_, [side, _, term]| 2f32.powi(-9 * ((side + term) % 2)), true),
        ("lines past every scale", |_, [side, line, _]| 2f32.powi((1 - 2 * side) * (line + 20)), false),
        ("lines too wide", |_, [side, _, term]| 2f32.powi(-35 * ((side + term) % 2)), false),
    ];
    for (name, factor, is_split) in kinds {
        let operands = Operands::new(gpu, |side, line, term| {
            let value = normal(&mut random);
            value * factor(value, [side, line, term].map(|index| index as i32))
        });
        let [full, split] = [Precision::Full, Precision::Split].map(|precision| operands.error(precision));
        println!("{name}: {full:.2e} in full, and {split:.2e} split");
        assert!(split <= (1.5 * full).max(2f64.powi(-21)), "{name}: {split} against {full}");
        assert!(!(is_split && splits(gpu)) || split != full, "{name} was not split");
    }
}

#[test]
fn only_f32_that_asks_for_it_is_split() {
    let gpu = Profile::Native.gpu();
    let operands = Operands::new(gpu, |_, _, _| 1.0);
    let plan = |matmul: Matmul| matmul.explain().unwrap().to_string();
    let [a, b] = &operands.tensors;
    assert_eq!(plan(operands.product(Precision::Split)).contains("LOW_SCALE"), splits(gpu));
    assert!(!plan(Matmul::new(a, b)).contains("LOW_SCALE") && Precision::default() == Precision::Full);
    for dtype in [DType::F16, DType::BF16, DType::I32] {
        let narrow = b.cast(dtype).unwrap();
        for matmul in [Matmul::new(a, &narrow), Matmul::new(&a.cast(dtype).unwrap(), &narrow)] {
            assert_eq!(plan(matmul.clone().precision(Precision::Split)), plan(matmul));
        }
    }
}

#[test]
fn a_nan_or_an_infinity_reaches_just_the_results_that_it_should() {
    let gpu = Profile::Native.gpu();
    let operands = Operands::new(gpu, |_, _, _| 3.0);
    let ([a, b], [m, k, n]) = (&operands.tensors, lens(gpu));
    let set = |x: &Tensor, [row, col]: [usize; 2], value: f32| {
        let one = x.narrow(0, row, 1).unwrap().narrow(1, col, 1).unwrap();
        one.copy_from(&Tensor::from_slice(gpu, &[value], &[1]).unwrap()).unwrap();
    };
    set(a, [m - 1, 7], f32::NAN);
    set(b, [k - 1, 130], f32::INFINITY);
    let found = operands.product(Precision::Split).run().unwrap().to_vec::<f32>().unwrap();
    for (at, found) in found.into_iter().enumerate() {
        match [at / n == m - 1, at % n == 130] {
            [false, false] => assert_eq!(found, 9.0 * k as f32, "{at}"),
            [true, _] => assert!(found.is_nan(), "{at}"),
            _ => assert_eq!(found, f32::INFINITY, "{at}"),
        }
    }
}
