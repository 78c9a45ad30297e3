//! What sums of floats promise beyond their error bound: no overflow on the way, and running sums that never turn back.

use widetile::DType::{self, *};
use widetile::ops::{Scan, Scatter};
use widetile::{Gpu, Tensor};

use crate::support::devices::{Profile, gpus};
use crate::support::lines::{self, Reduction, ScanOptions};
use crate::support::numbers::Number;
use crate::support::reference::Array;
use crate::support::views::View;
use crate::support::{reals, tensor};

/// Shapes, with the axis to scan, that between them take one pass and two, along memory and across it, with short
/// lines, ragged ones and interleaved ones.
const LAYOUTS: [([usize; 2], usize); 9] = [
    ([1, 50_257], 1),
    ([1, 147_456], 1),
    ([2, 90_001], 1),
    ([9, 20_000], 1),
    ([700, 100], 1),
    ([1000, 77], 1),
    ([40_000, 3], 0),
    ([1024, 256], 0),
    ([6000, 24], 0),
];

/// The lowered device cuts these lines at every window, and the others give them their own kernels.
fn each_layout(check: impl Fn(&Gpu, [usize; 2], usize)) {
    LAYOUTS.into_iter().for_each(|(shape, axis)| check(Profile::Native.gpu(), shape, axis));
    [([1, 50_257], 1), ([6000, 24], 0)]
        .into_iter()
        .for_each(|(shape, axis)| check(Profile::Lowered.gpu(), shape, axis));
}

fn scan_with(x: &Tensor, axis: usize, options: ScanOptions) -> Scan {
    let mut scan = Scan::sum(x, axis as isize);
    scan = if options.reverse { scan.reverse() } else { scan };
    scan = if options.exclusive { scan.exclusive() } else { scan };
    match options.starts {
        Some(starts) => scan.segments(&View::inset(2, 0).place(x.gpu(), starts).tensor),
        None => scan,
    }
}

/// Weights of one `sign`, half of them 0, with a few runs of zeros that are longer than a tile.
fn weights(shape: [usize; 2], dtype: DType, sign: f64) -> Array {
    let mut random = fastrand::Rng::with_seed(shape[0] as u64);
    Array::from_fn(&shape, dtype, |index| {
        let is_zero = random.bool() || index / 9000 % 4 == 2;
        Number::Real(if is_zero { 0.0 } else { sign * random.f64().powi(4) })
    })
}

#[track_caller]
fn assert_monotone(gpu: &Gpu, x: &Array, axis: usize, options: ScanOptions) {
    let scan = scan_with(&View::inset(2, 0).place(gpu, x).tensor, axis, options).dtype(F32);
    let sums = Array::of(&scan.run().unwrap());
    sums.assert_is(&lines::scan(x, axis, options, F32));
    let is_start = |at: usize| options.starts.is_some_and(|starts| starts.values[at].whole() != 0);
    for line in lines::lines(&x.shape, &[axis]) {
        for pair in line.windows(2).filter(|pair| !is_start(pair[1])) {
            let [first, second] = if options.reverse { [pair[1], pair[0]] } else { [pair[0], pair[1]] };
            let term = x.values[if options.exclusive { first } else { second }].real();
            let step = sums.values[second].real() - sums.values[first].real();
            assert!(
                step == 0.0 || step * term > 0.0,
                "{term} moves it by {step} at {second}: {}",
                scan.explain().unwrap()
            );
        }
    }
}

#[test]
fn a_cumsum_of_one_sign_never_turns_back_and_zeros_leave_it() {
    each_layout(|gpu, shape, axis| {
        assert_monotone(gpu, &weights(shape, F32, 1.0), axis, ScanOptions::default());
        let backwards = ScanOptions { reverse: true, exclusive: true, ..Default::default() };
        assert_monotone(gpu, &weights(shape, F16, -1.0), axis, backwards);
    });
}

#[test]
fn a_segmented_cumsum_of_one_sign_never_turns_back_within_a_segment() {
    each_layout(|gpu, shape, axis| {
        let mut random = fastrand::Rng::with_seed(1);
        let starts =
            Array::from_fn(&shape, Bool, |_| Number::Whole((random.usize(..shape[axis] / 3) == 0).into()));
        let options = ScanOptions { reverse: shape[0] % 2 == 0, starts: Some(&starts), ..Default::default() };
        assert_monotone(gpu, &weights(shape, F32, 1.0), axis, options);
    });
}

/// Each line starts with the smallest normal floats, and then wanders between the largest ones.
fn wandering(shape: [usize; 2], axis: usize) -> Array {
    let (mut random, mut x) =
        (fastrand::Rng::with_seed(2), Array::from_fn(&shape, F32, |_| Number::Real(1.2e-38)));
    for line in lines::lines(&shape, &[axis]) {
        let mut sum = 0.0;
        for &at in &line[random.usize(1..line.len() / 2)..] {
            let term =
                f64::from(3e38f32) * if sum > 0.0 || (sum == 0.0 && random.bool()) { -1.0 } else { 1.0 };
            (x.values[at], sum) = (Number::Real(term), sum + term);
        }
    }
    x
}

#[test]
fn no_group_of_terms_overflows_where_the_partial_sums_do_not() {
    each_layout(|gpu, shape, axis| {
        let x = wandering(shape, axis);
        let placed = View::inset(2, 0).place(gpu, &x).tensor;
        let (sums, totals) = (placed.cumsum(axis as isize).unwrap(), placed.sum(axis as isize).unwrap());
        assert!(reals(&sums).into_iter().chain(reals(&totals)).all(f64::is_finite), "{shape:?}");
        Array::of(&totals).assert_is(&Reduction::Sum.expected(&x, &[axis], F32));
        Array::of(&sums).assert_is(&lines::scan(&x, axis, ScanOptions::default(), F32));
        Scan::sum(&placed, axis as isize).run_into(&placed).unwrap();
        assert_eq!(placed.to_bytes().unwrap(), sums.to_bytes().unwrap());
    });
}

#[test]
fn the_largest_floats_cancel_and_still_overflow() {
    let (big, most) = (f64::from(3e38f32), f64::from(f32::MAX));
    for gpu in gpus() {
        for dtype in [F32, BF16] {
            assert_eq!(reals(&tensor(gpu, &[big, -big].repeat(4), &[8], dtype).sum(0).unwrap()), [0.0]);
        }
        let odd = tensor(gpu, &[most, -most].repeat(50)[..99], &[99], F32);
        assert!((0.9999 * most..=most).contains(&reals(&odd.sum(0).unwrap())[0]));
        let halves = tensor(gpu, &[60_000, -60_000].repeat(4), &[8], F16);
        assert_eq!(reals(&(halves.expr() * 5e33).sum(0).run().unwrap()), [0.0]);

        let beyond = tensor(gpu, &[1.2e-38, big, big, 1.0, f64::NEG_INFINITY], &[5], F32);
        let sums = reals(&beyond.cumsum(0).unwrap());
        assert_eq!(sums, [1.2e-38f32.into(), big, f64::INFINITY, f64::INFINITY, f64::NEG_INFINITY]);
        assert_eq!(reals(&beyond.narrow(0, 0, 4).unwrap().sum(0).unwrap()), [f64::INFINITY]);
    }
}

#[test]
fn a_scatters_values_may_sum_past_the_range_if_the_target_brings_them_back() {
    let (big, most, tiny, inf) =
        (f64::from(3e38f32), f64::from(f32::MAX), f64::from(1.2e-38f32), f64::INFINITY);
    let runs: [(f64, &[f64], f64); 7] = [
        (-big, &[big, big], big),
        (most, &[-most, -most], -most),
        (0.0, &[-big, big, big, -big].repeat(600), 0.0),
        (tiny, &[tiny], 2.0 * tiny),
        (0.0, &[big, big], inf),
        (1.0, &[big, -inf], -inf),
        (1.0, &[f64::NAN], f64::NAN),
    ];
    let values = Vec::from_iter(runs.iter().flat_map(|run| run.1).copied());
    let indices = Vec::from_iter((0..).zip(runs).flat_map(|(index, run)| vec![index; run.1.len()]));
    for (gpu, width) in gpus().into_iter().zip([32, 1, 4]) {
        let columns = |values: &[f64]| {
            tensor(gpu, values, &[values.len(), 1], F32)
                .broadcast_to(&[values.len(), width])
                .unwrap()
                .copy()
                .unwrap()
        };
        let indices = tensor::<i32>(gpu, &indices, &[indices.len()], I32);
        let sums =
            Scatter::add(&columns(&runs.map(|run| run.0)), 0, &indices, columns(&values)).run().unwrap();
        crate::support::assert_near(&sums.select(1, -1).unwrap(), &runs.map(|run| run.2), 1e-6);
    }
}
