//! `Formulas`, and formulas of more tensors than there are bindings.

use widetile::DType::*;
use widetile::ops::Formulas;
use widetile::{Expr, Tensor};

use crate::support::devices::{Profile, four_bindings, gpus};
use crate::support::{assert_refused, counting, dispatches, reals, tensor};

#[test]
fn every_input_is_read_before_any_output_is_written() {
    for gpu in gpus().into_iter().chain([four_bindings()]) {
        let ring: [Tensor; 9] = std::array::from_fn(|at| Tensor::full(gpu, &[5000], at, I32).unwrap());
        Formulas::new(std::array::from_fn(|at| ring[(at + 1) % 9].expr())).run_into(ring.each_ref()).unwrap();
        assert!((0..9).all(|at| ring[at].to_vec::<i32>().unwrap() == [(at as i32 + 1) % 9; 5000]));

        let x = counting(gpu, &[2, 3]);
        let [top, bottom] = [0, 1].map(|row| x.select(0, row).unwrap());
        Formulas::new([bottom.flip(0).unwrap().expr(), top.expr() * 2]).run_into([&top, &bottom]).unwrap();
        assert_eq!(reals(&x), [5.0, 4.0, 3.0, 0.0, 2.0, 4.0]);
    }
}

#[test]
fn results_broadcast_together_and_each_has_its_own_dtype() {
    let gpu = Profile::Native.gpu();
    let (row, column) = (tensor(gpu, &[200, 100], &[2], U8), counting(gpu, &[2, 1]));
    let doubled = row.expr() + &row;
    let made = Formulas::new([doubled.clone(), column.expr().gt(0), 3.into()]).run().unwrap();
    assert_eq!(made.each_ref().map(Tensor::dtype), [U8, Bool, I64]);
    assert_eq!(made.each_ref().map(reals), [[144.0, 200.0, 144.0, 200.0], [0.0, 0.0, 1.0, 1.0], [3.0; 4]]);

    // Each output's dtype reaches back through its own tree.
    let outputs = [U8, I32, F16, U8].map(|dtype| Tensor::zeros(gpu, &[2], dtype).unwrap());
    Formulas::new([doubled.clone(), doubled.clone(), &doubled * 2, doubled >> 1])
        .run_into(outputs.each_ref())
        .unwrap();
    assert_eq!(
        outputs.each_ref().map(reals),
        [[144.0, 200.0], [400.0, 200.0], [800.0, 400.0], [72.0, 100.0]]
    );
}

#[test]
fn a_step_that_results_share_is_computed_once() {
    let x = tensor(Profile::Native.gpu(), &[1], &[1], F32);
    // Twice as many steps would not fit one kernel.
    let sum = (0..2000).fold(x.expr(), |sum, _| sum + &x);
    let (both, outputs) = (Formulas::new([sum.clone(), sum.sqrt()]), [(); 2].map(|()| x.copy().unwrap()));
    assert_eq!(dispatches(both.explain_into(outputs.each_ref())), 1);
}

#[test]
fn adam_in_place_is_one_dispatch() {
    for (gpu, len) in
        [(Profile::Plain.gpu(), 1 << 16), (Profile::Plain.gpu(), 70_001), (four_bindings(), 1000)]
    {
        let [parameters, mean, square, gradient] =
            [1.0, 0.5, 12.0, 2.5].map(|value| Tensor::full(gpu, &[len], value, F32).unwrap());
        let (new_mean, new_square) =
            (mean.expr().lerp(&gradient, 0.25), square.expr() * 0.8125 + gradient.expr().square());
        let step =
            Formulas::new([parameters.expr() - &new_mean / new_square.clone().sqrt(), new_mean, new_square]);
        let state = [&parameters, &mean, &square];
        assert_eq!(dispatches(step.explain_into(state)), 1);
        step.run_into(state).unwrap();
        assert_eq!(state.map(reals), [0.75, 1.0, 16.0].map(|value| vec![value; len]));
    }
}

#[test]
fn more_results_than_one_kernel_can_write() {
    let x = Tensor::arange(four_bindings(), 0, 300, 1, I32).unwrap();
    let made = Formulas::<70>::new(std::array::from_fn(|power| x.expr() * power)).run().unwrap();
    assert!(
        (0..70).all(|at| made[at].to_vec::<i32>().unwrap().into_iter().eq((0..300).map(|x| x * at as i32)))
    );
}

#[test]
fn a_27_point_stencil_is_one_dispatch() {
    for (gpu, side, dtype) in [
        (Profile::Plain.gpu(), 50, F32),
        (Profile::Plain.gpu(), 43, U8),
        (four_bindings(), 24, I32),
        (Profile::Lowered.gpu(), 30, F16),
    ] {
        let value = |at: usize| (at * at % 9) as u32;
        let x = tensor(gpu, &Vec::from_iter((0..side * side * side).map(value)), &[side; 3], dtype);
        let (inner, corner) = (side - 2, |at: usize, len: usize| [at / len / len, at / len % len, at % len]);
        let shifted = |point| {
            (0..3)
                .zip(corner(point, 3))
                .fold(x.clone(), |x, (axis, start)| x.narrow(axis, start, inner).unwrap())
        };
        let sum = (0..27).map(|point| shifted(point).expr()).reduce(Expr::add).unwrap();
        let pieces = sum.explain().unwrap().kernels;
        assert!(side < 40 || (pieces.len(), pieces[0].dispatches) == (1, 1), "{pieces:?}");
        let expected = |at: usize| {
            let flat = |[z, y, x]: [usize; 3]| (z * side + y) * side + x;
            f64::from(
                (0..27).map(|point| value(flat(corner(at, inner)) + flat(corner(point, 3)))).sum::<u32>(),
            )
        };
        assert!(
            reals(&sum.run().unwrap()).into_iter().eq((0..inner * inner * inner).map(expected)),
            "{dtype}"
        );
    }
}

#[test]
fn a_bitcast_reads_its_input_first_too() {
    let x = tensor(four_bindings(), &[0x3c00], &[1], U16);
    let [a, b, c, half] = [U16, U16, U16, F16].map(|dtype| Tensor::zeros(x.gpu(), &[1], dtype).unwrap());
    let all = Formulas::new([
        x.expr() + 1,
        x.expr() + 2,
        x.expr() + 3,
        x.expr() + 4,
        x.expr().cast(U16).bitcast(F16),
    ]);
    all.run_into([&x, &a, &b, &c, &half]).unwrap();
    assert_eq!([&x, &c, &half].map(reals), [[15_361.0], [15_364.0], [1.0]]);
}

/// Which views can share depends on the order in which they are taken, and on whether the output is among them.
#[test]
fn views_a_few_windows_apart_in_place() {
    let mut random = fastrand::Rng::with_seed(1);
    let fixed = [0, 2048, 5120, 128, 8192];
    for starts in [fixed]
        .into_iter()
        .chain((0..20).map(|_| [0, 1, 2, 3, 4].map(|nth| 64 * (5 * random.usize(..50) + nth))))
    {
        let (all, other) = (counting(four_bindings(), &[16_384]), counting(four_bindings(), &[64]));
        let views = starts.map(|start| all.narrow(0, start, 64).unwrap());
        (views.iter().map(Tensor::expr).reduce(Expr::add).unwrap() + other).run_into(&views[0]).unwrap();
        assert!(
            reals(&views[0]).into_iter().eq((0..64).map(|at| (starts.iter().sum::<usize>() + 6 * at) as f64)),
            "{starts:?}"
        );
    }
}

#[test]
fn refusals() {
    let gpu = Profile::Native.gpu();
    let (x, out) = (counting(gpu, &[4]), counting(gpu, &[6]));
    let [low, high] = [0, 2].map(|start| out.narrow(0, start, 4).unwrap());
    let both = Formulas::new([x.expr() + 1, x.expr() + 2]);
    assert_refused!(both.run_into([&low, &high]), OutputsOverlap, "formulas: ");
    assert_refused!(both.explain_into([&low, &low]), OutputsOverlap);
    assert_refused!(both.run_into([&low, &out]), ShapeMismatch, "[6]");
    assert_refused!(both.run_into([&low, &x.cast(I32).unwrap()]), ResultDType, "i32");
    assert_refused!(Formulas::new([x.expr(), out.expr()]).run(), ShapeMismatch, "formulas: ", "[4] and [6]");
    assert_refused!(Formulas::new([]).run(), NoTensor);
    assert_eq!(reals(&out), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
}
