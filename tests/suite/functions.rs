//! The faults that other libraries have had in elementwise functions, and the rules for dtypes.

use widetile::DType::{self, *};
use widetile::ops::Elementwise;
use widetile::{Expr, Gpu, Operand, Tensor};

use crate::support::devices::{Profile, gpus};
use crate::support::functions::FUNCTIONS;
use crate::support::numbers::{DTYPES, Expected, Number, order, range};
use crate::support::reference::Array;
use crate::support::views::View;
use crate::support::{assert_refused, reals, tensor};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn inset(gpu: &Gpu, values: &[Number], rows: usize, dtype: DType) -> Expr {
    let array = Array::from_fn(&[rows, values.len()], dtype, |index| values[index % values.len()]);
    View::inset(2, 1).place(gpu, &array).tensor.expr()
}

/// Runs `formula` on views among markers, in a general kernel and in one of its own.
#[track_caller]
fn check<const N: usize>(
    dtype: DType,
    inputs: [Vec<Number>; N],
    formula: impl Fn([Expr; N]) -> Expr,
    expected: &[Expected],
) {
    for (gpu, rows) in [(Profile::Plain.gpu(), 1), (Profile::Lowered.gpu(), 600)] {
        let formula = formula(inputs.each_ref().map(|values| inset(gpu, values, rows, dtype)));
        let result = formula.run().unwrap();
        Array::of(&result).assert_is(&expected.repeat(rows));
        let out = View::inset(2, 0)
            .place(gpu, &Array::from_fn(result.shape(), result.dtype(), |_| Number::Whole(7)));
        formula.run_into(&out.tensor).unwrap();
        out.assert_holds(&expected.repeat(rows));
    }
}

#[track_caller]
fn wholes<const N: usize>(
    dtype: DType,
    inputs: [&[i128]; N],
    formula: impl Fn([Expr; N]) -> Expr,
    expected: &[i128],
) {
    let numbers = |values: &[i128]| Vec::from_iter(values.iter().copied().map(Number::Whole));
    check(
        dtype,
        inputs.map(numbers),
        formula,
        &Vec::from_iter(numbers(expected).into_iter().map(Expected::exactly)),
    );
}

/// `error` is relative.
#[track_caller]
fn floats<const N: usize>(
    dtype: DType,
    inputs: [&[f64]; N],
    formula: impl Fn([Expr; N]) -> Expr,
    expected: &[f64],
    error: f64,
) {
    let expected = Vec::from_iter(expected.iter().map(|&value| Expected::near(value, error * value.abs())));
    check(dtype, inputs.map(|values| values.iter().copied().map(Number::Real).collect()), formula, &expected);
}

#[test]
fn floor_div_rounds_down_and_stays_in_integers() {
    let operands: [&[i128]; 2] = [&[-9, 9, -9, -616, 16_777_217], &[4, -4, -4, 28, 1]];
    wholes(I32, operands, |[a, b]| a.floor_div(b), &[-3, -3, 2, -22, 16_777_217]);
    wholes(I32, operands, |[a, b]| a.remainder(b), &[3, -3, -1, 0, 0]);
    wholes(I8, [&[120], &[-27]], |[a, b]| a.floor_div(b), &[-5]);
    wholes(I8, [&[120], &[-27]], |[a, b]| a.remainder(b), &[-15]);
}

#[test]
fn integer_division_by_zero_and_of_the_lowest_by_minus_one() {
    for dtype in [I8, I16, I32, I64] {
        let lowest = *range(dtype).start();
        let operands: [&[i128]; 2] = [&[5, -5, 0, lowest], &[0, 0, 0, -1]];
        wholes(dtype, operands, |[a, b]| a.floor_div(b), &[0, 0, 0, lowest]);
        wholes(dtype, operands, |[a, b]| a.remainder(b), &[0; 4]);
        wholes(
            dtype,
            operands,
            |[a, b]| (a.clone().floor_div(&b) | a.remainder(b)).cast(I64),
            &[0, 0, 0, lowest],
        );
    }
}

#[test]
fn powers() {
    let (bases, exponents, powers) =
        ([-3.0, -3.0, -9.0, 0.0, 13.0], [2.0, 3.0, 0.5, 0.0, 2.0], [9.0, -27.0, NAN, 1.0, 169.0]);
    floats(F32, [&bases, &exponents], |[a, b]| a.pow(b), &powers, 0.0);
    for index in 0..5 {
        floats(F32, [&[bases[index]]], |[a]| a.pow(exponents[index]), &[powers[index]], 0.0);
    }
    wholes(I32, [&[3, 1, -1, 0], &[-1, -4, -3, -2]], |[a, b]| a.pow(b), &[0, 1, -1, 0]);
    wholes(I64, [&[3]], |[a]| a.pow(65), &[7_752_514_261_426_648_835]);
}

#[test]
fn extremes_and_sign_pass_nan_on() {
    let both: [&[f64]; 2] = [&[NAN, 1.0, 4.0], &[2.0, NAN, 3.0]];
    floats(F32, both, |[a, b]| a.minimum(b), &[NAN, NAN, 3.0], 0.0);
    floats(F32, both, |[a, b]| a.maximum(b), &[NAN, NAN, 4.0], 0.0);
    floats(F32, both, |[a, _]| a.clamp(0, 2), &[NAN, 1.0, 2.0], 0.0);
    floats(F32, both, |[a, b]| a.clamp(b, 9), &[NAN, NAN, 4.0], 0.0);
    floats(F32, both, |[a, _]| a.sign(), &[NAN, 1.0, 1.0], 0.0);
    floats(F32, both, |[a, b]| a.clone().is_nan().if_else(b, a), &[2.0, 1.0, 4.0], 0.0);
}

#[test]
fn tanh_saturates() {
    floats(F32, [&[50.0, -50.0, 1e30, INF]], |[x]| x.tanh(), &[1.0, -1.0, 1.0, 1.0], 0.0);
    let gelu = |[x]: [Expr; 1]| 0.5 * &x * (1 + (0.797_884_6 * (&x + 0.044_715 * &x * &x * &x)).tanh());
    for dtype in [F32, BF16] {
        floats(dtype, [&[11.0, 21.0, -14.0]], gelu, &[11.0, 21.0, 0.0], 0.0);
    }
}

#[test]
fn tails_do_not_cancel() {
    floats(F32, [&[-5.0, -6.0, -9.0]], |[x]| x.gelu(), &[-1.43326e-6, -5.91953e-9, -1.01573e-18], 1e-4);
    floats(F16, [&[-9.0]], |[x]| x.sigmoid(), &[1.23395e-4], 1e-5);
    floats(F32, [&[-30.0]], |[x]| x.sigmoid(), &[9.35762e-14], 1e-6);
    floats(
        F32,
        [&[-100.0, -88.0, 1e-10, 88.0, 90.0]],
        |[x]| x.expm1(),
        &[-1.0, -1.0, 1e-10, 1.651_636_3e38, INF],
        5e-7,
    );
    floats(F32, [&[1e-10, -1.0, -2.0, INF]], |[x]| x.log1p(), &[1e-10, -INF, NAN, INF], 5e-7);
}

#[test]
fn large_angles() {
    floats(F32, [&[1e5, 1e7, 1e10]], |[x]| x.sin(), &[0.035_748_8, 0.420_548, -0.487_506], 2e-6);
    floats(F32, [&[1e5, 1e7, 1e10]], |[x]| x.cos(), &[-0.999_361, -0.907_270, 0.873_120], 2e-6);
}

#[test]
fn round_takes_ties_to_even_and_keeps_the_sign_of_zero() {
    let values: [&[f64]; 1] = [&[0.5, 1.5, 2.5, -0.5, 0.499_999_97, 8_388_609.0]];
    floats(F32, values, |[x]| x.round(), &[0.0, 2.0, 2.0, 0.0, 0.0, 8_388_609.0], 0.0);
    floats(F32, values, |[x]| 1 / x.round(), &[INF, 0.5, 0.5, -INF, INF, 1.0 / 8_388_609.0], 0.0);
}

#[test]
fn shifts_are_not_masked() {
    wholes(I32, [&[1; 4], &[31, 32, 33, -1]], |[a, b]| a << b, &[i32::MIN.into(), 0, 0, 0]);
    wholes(I32, [&[-16, -16, 16, 16], &[2, 40, 32, -1]], |[a, b]| a >> b, &[-4, -1, 0, 0]);
    wholes(U8, [&[240]], |[a]| a >> 4, &[15]);
}

#[test]
fn comparisons_are_exact() {
    wholes(U8, [&[0, 7, 255]], |[a]| a.lt(256), &[1; 3]);
    wholes(U8, [&[0, 7, 255]], |[a]| a.gt(-3), &[1; 3]);
    wholes(U8, [&[0, 7, 255]], |[a]| Expr::from(263).eq(&a) | Expr::from(-1).ge(a), &[0; 3]);
    wholes(I64, [&[-1, i64::MAX.into()]], |[a]| a.lt(u64::MAX), &[1; 2]);
    wholes(I64, [&[-1, 5, 5], &[-1, 5, 6]], |[a, b]| a.lt(b.cast(U64)), &[1, 0, 1]);
    wholes(I64, [&[-1, 5, 5], &[-1, 5, 6]], |[a, b]| b.cast(U64).ne(a), &[1, 0, 1]);

    let gpu = Profile::Plain.gpu();
    let tenth = tensor(gpu, &[0.1], &[], F16);
    assert!(tenth.eq(0.1).unwrap().item::<bool>().unwrap());
    assert!(!tenth.eq(tensor(gpu, &[0.1], &[], F32)).unwrap().item::<bool>().unwrap());
    assert!((tensor(gpu, &[2048], &[], F16).expr() + 1).eq(2048).run().unwrap().item::<bool>().unwrap());
}

/// The ends of each range and small values, against each other.
#[test]
fn every_function_of_every_integer_dtype() {
    for dtype in DTYPES.into_iter().filter(|dtype| !dtype.is_float()) {
        let (low, high) = range(dtype).into_inner();
        let near = [
            low,
            low + 1,
            -65,
            -7,
            -2,
            -1,
            0,
            1,
            2,
            3,
            7,
            8,
            31,
            32,
            33,
            63,
            64,
            high / 3,
            high >> 20,
            high - 1,
            high,
        ];
        let values = Vec::from_iter(near.into_iter().filter(|value| range(dtype).contains(value)));
        let len = values.len();
        let arrays = [1, len, 5].map(|every| {
            Array::from_fn(&[len * len], dtype, |index| Number::Whole(values[index / every % len]))
        });
        let [x, others @ ..] =
            arrays.each_ref().map(|array| View::inset(1, 1).place(Profile::Plain.gpu(), array).tensor);
        for function in FUNCTIONS.iter().filter(|function| function.name != "if_else") {
            let Some(whole) = function.whole else { continue };
            let found = (function.twin)(&x, &others.each_ref().map(Operand::from)[..function.arity - 1]);
            let counts = ["neg", "sign", "square", "sub", "floor_div", "remainder", "pow", "shl", "shr"];
            if dtype == Bool && counts.contains(&function.name) {
                assert_refused!(found, UnsupportedDType, function.name, "bool");
                continue;
            }
            let value = |row: usize| {
                whole(&arrays.each_ref().map(|array| array.values[row].whole())[..function.arity])
            };
            let value =
                |row| if dtype == Bool && function.name == "not" { value(row) & 1 } else { value(row) };
            println!("{} of {dtype}", function.name);
            Array::of(&found.unwrap()).assert_is(&Vec::from_iter(
                (0..len * len).map(|row| Expected::exactly(Number::Whole(value(row)))),
            ));
        }
    }
}

#[test]
fn an_integer_tensor_is_never_rounded_to_meet_a_float() {
    use std::cmp::Ordering::*;
    let gpu = Profile::Plain.gpu();
    let powers = [11, 16, 24, 31, 32, 63, 64].map(|exponent| 1i128 << exponent);
    let wholes = Vec::from_iter(
        powers.into_iter().chain([1, 70_000]).flat_map(|n| [n - 1, n, n + 1, -n - 1, -n, 1 - n]),
    );
    let reals = Vec::from_iter(wholes.iter().map(|&n| n as f64).chain([
        0.5,
        -0.5,
        2048.5,
        1e30,
        f64::INFINITY,
        -f64::INFINITY,
        f64::NAN,
    ]));
    // Six comparisons as the bits of one number. The fourth is `ne`, and so the opposite of its list below.
    let all = |a: Expr, b: Expr| {
        let tests = [
            a.clone().lt(&b),
            a.clone().eq(&b),
            b.clone().lt(&a),
            b.clone().ne(&a),
            b.clone().ge(&a),
            a.ge(b),
        ];
        tests.into_iter().fold(Expr::from(0), |bits, test| bits * 2 + test).run().unwrap()
    };
    let expected = |whole: Number, real: f64| {
        let tests = [&[Less][..], &[Equal], &[Greater], &[Equal], &[Less, Equal], &[Equal, Greater]];
        let found = order(whole.whole(), real);
        let bits = tests.iter().fold(0, |bits, orders| {
            2 * bits + i128::from(found.is_some_and(|found| orders.contains(&found)))
        });
        Expected::exactly(Number::Whole(bits ^ 4))
    };
    for (integer, float) in [(Bool, F32), (I16, BF16), (I32, F16), (U32, F32), (I64, F32), (U64, BF16)] {
        let a = Array::from_fn(&[wholes.len(), 1], integer, |at| Number::Whole(wholes[at]));
        let b = Array::from_fn(&[reals.len()], float, |at| Number::Real(reals[at]));
        let [x, y] = [&a, &b].map(|array| View::inset(array.shape.len(), 0).place(gpu, array).tensor);
        let pairs =
            a.values.iter().flat_map(|&whole| b.values.iter().map(move |real| expected(whole, real.real())));
        Array::of(&all(x.expr(), y.expr())).assert_is(&Vec::from_iter(pairs));
        for &real in &reals {
            Array::of(&all(x.expr(), real.into()))
                .assert_is(&Vec::from_iter(a.values.iter().map(|&whole| expected(whole, real))));
        }
    }
}

#[test]
fn result_dtypes() {
    let [flags, bytes, wide, halves] =
        [Bool, U8, U64, F16].map(|dtype| Tensor::ones(Profile::Plain.gpu(), &[2], dtype).unwrap());
    let cases = [
        (bytes.div(256), F32, 1.0 / 256.0),
        (wide.div(bytes.cast(I8).unwrap()), F32, 1.0),
        (flags.sqrt(), F32, 1.0),
        (halves.log(), F16, 0.0),
        (bytes.round(), U8, 1.0),
        (bytes.clamp(2, 2.5), F32, 2.0),
        (bytes.is_nan(), Bool, 0.0),
        (flags.add(1), I64, 2.0),
        (1 - &flags, I64, 0.0),
        (flags.maximum(5), I64, 5.0),
        (flags.add(true), Bool, 1.0),
        (flags.if_else(3, 4), I64, 3.0),
        (flags.if_else(false, true), Bool, 0.0),
        (flags.if_else(3, 0.5), F32, 3.0),
        (flags.if_else(&halves, 0.5), F16, 1.0),
        ((bytes.expr() * (Expr::from(100) + 200)).run(), I64, 300.0),
    ];
    for (index, (result, dtype, value)) in cases.into_iter().enumerate() {
        let result = result.unwrap();
        assert_eq!((result.dtype(), reals(&result)), (dtype, vec![value; 2]), "case {index}");
    }
    assert_refused!(halves.not(), UnsupportedDType, "not", "f16");
    assert_refused!(bytes.and(0.5), UnsupportedDType, "and", "f32");
    assert_refused!(bytes.if_else(1, 0), DTypeMismatch, "if_else", "bool");
    assert_refused!(bytes.maximum(-1), ScalarValue, "maximum", "-1", "u8");
    assert_refused!(wide.minimum(bytes.cast(I8).unwrap()), Promotion, "minimum");
}

#[test]
fn a_chosen_dtype_reaches_back_through_add_sub_and_mul_alone() {
    for gpu in gpus() {
        let x = tensor(gpu, &[200], &[], U8);
        let into = |formula: Expr, dtype| {
            let out = Tensor::zeros(gpu, &[], dtype).unwrap();
            formula.run_into(&out).map(|()| reals(&out)[0])
        };
        assert_eq!(Elementwise::add(&x, 300).dtype(I32).run().unwrap().item::<i32>().unwrap(), 500);
        assert_eq!(
            Elementwise::add(&x.cast(I32).unwrap(), 300).dtype(U8).run().unwrap().item::<u8>().unwrap(),
            244
        );
        assert_eq!(into(x.expr() + 100 + 300, I32).unwrap(), 600.0);
        let masks = || [1, 2, 3].map(|bound| x.expr().gt(bound));
        assert_eq!(into(masks().into_iter().reduce(Expr::add).unwrap(), I32).unwrap(), 3.0);
        assert_eq!(into(masks().into_iter().reduce(Expr::add).unwrap(), Bool).unwrap(), 1.0);
        let [a, b, c] = masks();
        assert_eq!(into((a + b - c) * &x * &x, F32).unwrap(), 40_000.0);
        // The same step is exact in the tree, and wraps on its way into another function.
        let doubled = x.expr() + &x;
        assert_eq!(into(&doubled + doubled.clone().abs(), I32).unwrap(), 400.0 + 144.0);
        let [early, late] =
            [0, 10].map(|seconds| Tensor::full(gpu, &[], (1i64 << 60) + seconds, I64).unwrap());
        assert_eq!(into((late.expr() - &early) * 0.5, F32).unwrap(), 5.0);
        assert_eq!(into(early.expr().cast(U64) - late.expr().cast(U64), F32).unwrap(), -10.0);
        assert_eq!(into(early.expr() * &early + 1, F32).unwrap(), 2f64.powi(120));
        assert_eq!(into(x.expr().maximum(300), I32).unwrap(), 300.0);
        assert_eq!(into(x.expr().pow(-1), F32).unwrap(), 0.0);
        assert_eq!(into(x.expr().gt(0).if_else(u64::MAX, 0), U64).unwrap(), 2f64.powi(64));
        assert_eq!(into(x.expr().gt(0) - 2, I32).unwrap(), -1.0);
        assert_refused!(into(x.expr().gt(0) - true, I32), UnsupportedDType, "sub", "bool");
        assert_eq!(into(x.expr().square(), I32).unwrap(), 64.0);
        assert_eq!(into(-x.expr(), F32).unwrap(), 56.0);
        assert_eq!(into((x.expr() * 0.5).gt(1), I8).unwrap(), 1.0);
        assert_refused!(into((x.expr() + 300).abs(), I32), ScalarValue, "300", "u8");
        assert_refused!(into(x.expr() + 300, I8), ScalarValue, "300", "i8");
        assert_refused!(into(x.expr() / 2, I32), ResultDType, "f32", "i32");
        assert_refused!(into(x.expr() & 1, Bool), ResultDType, "u8", "bool");
    }
}
