//! Many steps in one pass, and formulas that are too much for one.

use widetile::DType::*;
use widetile::{Expr, Gpu, Tensor};

use crate::support::devices::{Profile, four_bindings, gpus};
use crate::support::{assert_near, assert_refused, counting, kernels, reals, tensor};

fn launches(explanation: widetile::Result<widetile::ops::Explanation>) -> u64 {
    explanation.unwrap().kernels.iter().map(|kernel| kernel.pieces).sum()
}

/// The sum of `count` tensors, of which number k is all k.
fn chain(gpu: &Gpu, count: usize, shape: &[usize]) -> Expr {
    (0..count)
        .map(|k| Tensor::full(gpu, shape, k, F32).unwrap().expr())
        .reduce(|sum, next| sum + next)
        .unwrap()
}

#[test]
fn a_narrowing_cast_in_the_middle_is_kept() {
    for (gpu, rows) in gpus().into_iter().flat_map(|gpu| [(gpu, 1), (gpu, 1 << 15)]) {
        let x = tensor(gpu, &[2049.0, 0.1, 70000.0].repeat(rows), &[rows, 3], F32);
        let doubled = (x.expr().cast(F16).cast(F32) * 2).run().unwrap();
        assert_eq!(reals(&doubled), [4096.0, 0.199_951_171_875, f64::INFINITY].repeat(rows));
    }
}

#[test]
fn a_cast_to_the_same_dtype_keeps_every_bit() {
    let signalling = Tensor::from_bytes(Profile::Plain.gpu(), &[1, 0x7c], &[], F16).unwrap();
    assert_eq!(signalling.expr().cast(F16).run().unwrap().to_bytes().unwrap(), [1, 0x7c]);
}

#[test]
fn floats_stay_in_f32_and_integers_wrap_at_each_step() {
    let gpu = Profile::Native.gpu();
    assert_eq!(reals(&(tensor(gpu, &[60_000], &[], F16).expr() * 4 / 8).run().unwrap()), [30_000.0]);
    assert_eq!(reals(&((tensor(gpu, &[200], &[], U8).expr() * 2) >> 1).run().unwrap()), [72.0]);
    let x = tensor(gpu, &[0.1; 1 << 16], &[1 << 16], F32).expr();
    assert_eq!(reals(&((&x + 1e8) - 1e8 + (&x * &x - x.square())).run().unwrap()), [0.0; 1 << 16]);
}

/// Mesa 22.3 takes a common factor out of two nested fused multiply-adds, which is what these steps are.
#[test]
fn steps_are_not_factored_or_regrouped() {
    let (gpu, mut random) = (Profile::Plain.gpu(), fastrand::Rng::with_seed(1));
    let values = [(); 3].map(|()| Vec::from_iter((0..100).map(|_| random.f32() * 3.0)));
    let [a, b, c] = values.each_ref().map(|values| Tensor::from_slice(gpu, values, &[100]).unwrap().expr());
    macro_rules! check {
        (|$a:ident, $b:ident, $c:ident| $($formula:expr),*) => {$({
            let found = { let ($a, $b, $c) = (&a, &b, &c); ($formula + 0 * $a * $b * $c).run().unwrap() };
            let expected = |at: usize| {
                let [$a, $b, $c] = values.each_ref().map(|values| values[at]);
                $formula + 0.0 * $a * $b * $c
            };
            assert!(found.to_vec::<f32>().unwrap().into_iter().eq((0..100).map(expected)), stringify!($formula));
        })*};
    }
    check!(|a, b, c| a - b - c, a + (b + c), a * b - b, b + a * b, a * b + a * c, a * (b * c), a + (a + b));
}

#[test]
fn one_buffer_as_two_inputs_and_the_output() {
    for gpu in gpus() {
        let x = tensor(gpu, &[1, 2, 3, 4], &[2, 2], F32);
        assert_eq!(reals(&(x.expr() * &x).run().unwrap()), [1.0, 4.0, 9.0, 16.0]);
        (x.expr() + x.transpose(0, 1).unwrap()).run_into(&x).unwrap();
        assert_eq!(reals(&x), [2.0, 5.0, 5.0, 8.0]);
        gpu.sync().unwrap();
    }
}

#[test]
fn forty_tensors_with_any_number_of_bindings() {
    let four = four_bindings();
    for gpu in gpus().into_iter().chain([four]) {
        assert_eq!(reals(&chain(gpu, 40, &[5]).run().unwrap()), [780.0; 5]);
    }
    // Several pieces, in place, with a part that all the terms share and parts of each type.
    let (x, wide) =
        (counting(four, &[9, 1001]), Tensor::arange(four, 1i64 << 40, (1i64 << 40) + 1001, 1, I64).unwrap());
    let shared = (wide.expr() + x.expr().cast(I64)).remainder(1i64 << 20);
    let term =
        |k: i32| (&shared + Tensor::full(four, &[9, 1], k, I16).unwrap()).gt(5000).if_else(0.5, x.expr());
    let sum = (1..40).fold(term(0), |sum, k| sum + term(k));
    // The shared part comes first, and once for each piece.
    let (pieces, all) = (sum.explain_into(&x).unwrap().kernels[0].pieces, launches(sum.explain_into(&x)));
    assert!(pieces > 1 && all <= 81 * pieces, "{all} launches for {pieces} pieces");
    sum.run_into(&x).unwrap();
    let expected = |index: i32| {
        (0..40).map(|k| if index + index % 1001 + k > 5000 { 0.5 } else { f64::from(index) }).sum::<f64>()
    };
    assert!(reals(&x).into_iter().eq((0..9 * 1001).map(expected)));
}

#[test]
fn one_kernel_up_to_the_limit_on_bindings() {
    for (gpu, bindings) in [(four_bindings(), 4), (Profile::Plain.gpu(), 8)] {
        for count in bindings - 2..=bindings + 1 {
            let sum = chain(gpu, count, &[600]);
            assert_eq!(
                launches(sum.explain()),
                if count < bindings { 1 } else { 2 },
                "{count} of {bindings}"
            );
            assert_eq!(reals(&sum.run().unwrap()), [(count * (count - 1) / 2) as f64; 600]);
        }
        // An input that is the output takes no binding, and one that comes twice takes one.
        let x = Tensor::ones(gpu, &[600], F32).unwrap();
        let in_place = chain(gpu, bindings - 1, &[600]) * &x + &x;
        assert_eq!(launches(in_place.explain_into(&x)), 1);
        in_place.run_into(&x).unwrap();
        assert_eq!(reals(&x), [((bindings - 1) * (bindings - 2) / 2 + 1) as f64; 600]);
    }
}

#[test]
fn a_formula_takes_each_layouts_kernel() {
    let gpu = Profile::Native.gpu();
    for (cols, is_transposed, kernel) in [
        (264, false, "aligned"),
        (263, false, "ragged"),
        (264, true, "transpose_blocks"),
        (263, true, "transpose_tiles"),
    ] {
        let (x, row, column) = (
            counting(gpu, &[260, cols]),
            counting(gpu, &[cols]),
            counting(gpu, &[260, 1]).cast(I32).unwrap(),
        );
        let copy =
            if is_transposed { x.transpose(0, 1).unwrap().copy().unwrap().transpose(0, 1) } else { x.copy() };
        let mask = row.gt(9).unwrap();
        let formula = mask.expr().if_else(copy.unwrap().expr() * 2 - &row, &column) + &x;
        assert_eq!(kernels(formula.explain_into(&x)), [format!("elementwise/{kernel}")]);
        formula.run_into(&x).unwrap();
        let expected =
            |index: usize| index + if index % cols > 9 { 2 * index - index % cols } else { index / cols };
        assert!(reals(&x).into_iter().eq((0..260 * cols).map(|index| expected(index) as f64)), "{kernel}");
    }
    let gpu = Profile::Lowered.gpu();
    let formula = (counting(gpu, &[5, 6000]).expr() - counting(gpu, &[6000])).abs() / 6000;
    let is_shared = kernels(formula.explain()) == ["elementwise/broadcast"];
    assert_eq!(is_shared, !crate::support::devices::is_portable());
    assert!(reals(&formula.run().unwrap()).into_iter().eq((0..30_000).map(|index| f64::from(index / 6000))));
}

#[test]
fn a_shared_step_is_computed_once() {
    let x = tensor(Profile::Native.gpu(), &[1, 3], &[2], I64);
    let doubled = (0..60).fold(x.expr(), |sum, _| &sum + &sum);
    assert_eq!(launches(doubled.explain()), 1);
    assert_eq!(doubled.run().unwrap().to_vec::<i64>().unwrap(), [1 << 60, 3 << 60]);
    assert_eq!(format!("{doubled:?}"), "Expr(add(..))");
}

#[test]
fn long_formulas_run_up_to_their_limit() {
    for (gpu, len) in [(Profile::Native.gpu(), 3), (Profile::Lowered.gpu(), 5000)] {
        let x = Tensor::arange(gpu, 0, len, 1, I32).unwrap();
        let counted = |steps: i32| (0..steps).fold(x.expr(), |sum, step| sum + step);
        assert!(
            counted(4096)
                .run()
                .unwrap()
                .to_vec::<i32>()
                .unwrap()
                .into_iter()
                .eq((0..len).map(|at| at + 4095 * 2048))
        );
        assert_refused!(counted(4097).run(), FormulaSize, "4096");
        assert_refused!(counted(4097).warm_up_all_sizes(), FormulaSize, "warm_up_all_sizes");
    }
    // Too many instructions for one kernel, and then too many for vectors of bytes.
    let x = Tensor::arange(Profile::Lowered.gpu(), 0, 1000, 1, I32).unwrap().cast(U8).unwrap();
    for (steps, is_cut) in [(700, true), (100, false)] {
        let same = (0..steps).fold(x.expr(), |value, _| value.maximum(&x));
        assert_eq!(launches(same.explain()) > 1, is_cut);
        assert_eq!(same.run().unwrap().to_bytes().unwrap(), x.to_bytes().unwrap());
    }
}

#[test]
fn a_million_steps_are_built_refused_and_dropped_on_a_small_stack() {
    let x = Tensor::ones(Profile::Native.gpu(), &[1], F32).unwrap();
    let work = move || {
        let left = (0..1_000_000).fold(x.expr(), |sum, _| sum + 1);
        let right = (0..1_000_000).fold(x.expr(), |sum, _| sum.clone() * sum);
        assert_refused!(left.run(), FormulaSize);
        assert_refused!(right.explain(), FormulaSize);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_new_scalar_builds_nothing() {
    let gpu = Profile::Native.open();
    let x = tensor(&gpu, &[0, 200], &[2], U8);
    let formula = |bound: i32, scale: f32| x.expr().lt(bound).if_else(scale * x.expr(), 1);
    formula(0, 0.0).warm_up().unwrap();
    let built = gpu.pipeline_count();
    for (bound, scale, expected) in [(300, 1.0, [0.0, 200.0]), (-1, 1.0, [1.0, 1.0]), (1, 0.5, [0.0, 1.0])] {
        assert_eq!(reals(&formula(bound, scale).run().unwrap()), expected);
    }
    assert_eq!(gpu.pipeline_count(), built);
}

#[test]
fn operators_take_a_scalar_on_either_side() {
    let x = tensor(Profile::Plain.gpu(), &[6], &[], I32).expr();
    let sums = (1 + &x) * 2 - (20 - &x) + 12 / &x + &x / 4 + 0.5 * -&x;
    let bits = (3 & &x) + (&x | 1) + (5 ^ &x) + (1 << &x) + (&x >> 1) + (640 >> &x) + !&x + (true & x.gt(0));
    assert_eq!((reals(&sums.run().unwrap()), reals(&bits.run().unwrap())), (vec![0.5], vec![83.0]));
}

#[test]
fn refusals() {
    let gpu = Profile::Native.gpu();
    let x = counting(gpu, &[2, 3]);
    assert_refused!((Expr::from(1) + 2).run(), NoTensor);
    assert_refused!(Expr::from(1.5).run_into(&x), NoTensor);
    assert_refused!((x.expr().exp() + counting(gpu, &[4])).run(), ShapeMismatch, "add: ", "[2, 3]", "[4]");
    let four = counting(gpu, &[4]);
    assert_refused!(
        (four.expr() + counting(gpu, &[3])).exp().sum(0).run(),
        ShapeMismatch,
        "add: ",
        "[4] and [3]"
    );
    assert_refused!((four.expr() << 1).mean(0).run(), UnsupportedDType, "shl: ");
    assert_refused!(
        (four.expr() * 255).run_into(&four.cast(U8).unwrap()),
        ResultDType,
        "end the formula with .cast(DType::U8)"
    );
    assert_refused!((x.expr().exp() + counting(Profile::Plain.gpu(), &[3])).run(), DifferentGpus);
    assert_refused!(((x.expr() + 1) << 2).explain(), UnsupportedDType, "shl", "f32");
    assert_refused!(x.expr().exp().run_into(&counting(gpu, &[3])), ShapeMismatch, "exp");
    assert_eq!(reals(&x.expr().run().unwrap()), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
}

/// What a formula takes to build follows from how many different kernels it has, and how long those are.
#[test]
fn the_parts_of_a_long_formula_share_their_kernels() {
    let x = Tensor::full(Profile::Native.gpu(), &[5], 0.5, F32).unwrap();
    let powers = (2..=51).fold(x.expr(), |sum, exponent| sum + x.expr().pow(exponent));
    assert!(launches(powers.explain()) > 2 && kernels(powers.explain()).len() <= 3);
    assert_near(&powers.run().unwrap(), &[1.0; 5], 1e-6);

    let mut random = fastrand::Rng::with_seed(1);
    let functions: [fn(Expr) -> Expr; 4] = [Expr::sin, Expr::cos, Expr::tanh, Expr::erf];
    let irregular = (0..4096).fold(x.expr(), |value, _| functions[random.usize(..4)](value));
    assert!(kernels(irregular.explain()).len() <= 20, "{}", irregular.explain().unwrap());
}
