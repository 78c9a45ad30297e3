//! Formulas into and out of products: what they mean, what they store, and what they refuse.

use widetile::DType::{self, *};
use widetile::ops::Matmul;
use widetile::{Expr, Gpu, Tensor};

use crate::support::devices::{Profile, four_bindings, gpus};
use crate::support::{assert_refused, kernels, reals, tensor};

/// M, K and N for the general kernel, a GEMV each way, short K, tiles, and split-K.
const SHAPES: [[usize; 3]; 6] =
    [[3, 5, 2], [1, 700, 200], [200, 700, 2], [900, 3, 260], [90, 100, 70], [12, 9000, 12]];

fn value(seed: usize, index: usize) -> f64 {
    ((index * (2 * seed + 3) + seed) % 7) as f64 - 3.0
}

fn numbers(gpu: &Gpu, seed: usize, shape: &[usize], dtype: DType) -> Tensor {
    tensor(gpu, &Vec::from_iter((0..shape.iter().product()).map(|index| value(seed, index))), shape, dtype)
}

/// The product of `a(index)` and `b(index)`, in row-major order.
fn product([m, k, n]: [usize; 3], a: impl Fn(usize) -> f64, b: impl Fn(usize) -> f64) -> Vec<f64> {
    (0..m * n).map(|at| (0..k).map(|term| a(at / n * k + term) * b(term * n + at % n)).sum()).collect()
}

#[test]
fn then_is_applied_once_to_the_whole_sum() {
    for (gpu, lens @ [m, k, n]) in gpus().into_iter().flat_map(|gpu| SHAPES.map(|lens| (gpu, lens))) {
        let (a, b, out) =
            (numbers(gpu, 0, &[m, k], F32), numbers(gpu, 1, &[k, n], F32), numbers(gpu, 2, &[m, n], F32));
        Matmul::new(&a, &b)
            .alpha(2)
            .addend(&out, 1)
            .then(|y| y.abs() + 1)
            .then(|y| y * &out)
            .run_into(&out)
            .unwrap();
        let sums = product(lens, |at| value(0, at), |at| value(1, at)).into_iter().enumerate();
        let expected = sums.map(|(at, sum)| ((2.0 * sum + value(2, at)).abs() + 1.0) * value(2, at));
        assert_eq!(reals(&out), Vec::from_iter(expected), "{lens:?}");
    }
}

#[test]
fn a_layer_is_one_kernel_and_its_product_is_not_rounded() {
    let gpu = Profile::Native.gpu();
    for [m, k, n] in [[1, 704, 200], [96, 704, 96]] {
        // Each sum is 70,400, which is past the largest f16.
        let (a, b) =
            (Tensor::full(gpu, &[m, k], 10, F16).unwrap(), Tensor::full(gpu, &[k, n], 10, F16).unwrap());
        let bias = Tensor::full(gpu, &[n], -70_399, F32).unwrap();
        let layer = Matmul::new(&a, &b).then(|y| (y + &bias).maximum(0));
        assert!(kernels(layer.explain()).iter().all(|name| name.starts_with("matmul/")));
        let result = layer.run().unwrap();
        assert_eq!((result.dtype(), reals(&result)), (F16, vec![1.0; m * n]));
    }
}

#[test]
fn integers_reach_then_whole_whatever_the_result() {
    let gpu = Profile::Native.gpu();
    // The sum is 2^24 + 16,385, which no f32 holds.
    let mut values = vec![-128i8; 1026];
    values[0] = 1;
    let v = Tensor::from_slice(gpu, &values, &[1026]).unwrap();
    let dot = || Matmul::new(&v, &v);
    assert_eq!(dot().then(|y| y & 1).dtype(F32).run().unwrap().item::<f32>().unwrap(), 1.0);
    assert_eq!(
        dot().then(|y| (y >> 16).clamp(-128, 127)).dtype(I8).run().unwrap().item::<i8>().unwrap(),
        127
    );
    assert_eq!(dot().then(|y| y * 1000).dtype(I64).run().unwrap().item::<i64>().unwrap(), 16_793_601_000);
    assert_eq!(dot().alpha(1000).then(|y| y >> 20).dtype(I16).run().unwrap().item::<i16>().unwrap(), 16_015);
    assert_eq!(dot().alpha(0.25).then(|y| y.gt(4e6)).dtype(F32).run().unwrap().item::<f32>().unwrap(), 1.0);
    assert!(dot().then(|y| y.eq(16_793_601)).dtype(Bool).run().unwrap().item::<bool>().unwrap());
    assert_refused!(dot().then(|y| y * 0.5).run(), ResultDType, ".dtype()");
}

#[test]
fn integers_reach_then_with_their_sign() {
    let gpu = Profile::Native.gpu();
    let dot = |a: f64, dtype| Matmul::new(&tensor(gpu, &[a], &[1], dtype), &tensor(gpu, &[3.0], &[1], dtype));
    let run = |matmul: Matmul| reals(&matmul.run().unwrap());
    assert_eq!(run(dot(-1.0, I8).alpha(2).then(|y| y.maximum(0)).dtype(U64)), [0.0]);
    assert_eq!(run(dot(5.0, U16).alpha(-1).then(|y| y).dtype(F32)), [-15.0]);
    assert_eq!(run(dot(5.0, U16).addend(&tensor(gpu, &[-20.0], &[], I8), 1).then(|y| y).dtype(F32)), [-5.0]);
    assert_eq!(run(dot(2f64.powi(61), U64).alpha(2).then(|y| y).dtype(F32)), [6.0 * 2f64.powi(61)]);
}

#[test]
fn a_few_long_columns_are_stored_within_a_window() {
    let (gpu, lens @ [_, k, n]) = (four_bindings(), [1, 2048, 4]);
    let (x, codes) = (numbers(gpu, 0, &[k], F32), numbers(gpu, 1, &[k, n], I8));
    let (zero, scale) = (numbers(gpu, 2, &[n], F32), numbers(gpu, 3, &[n], F32));
    let found = x.expr().matmul((codes.expr() - &zero) * &scale).run().unwrap();
    let weight = |at| (value(1, at) - value(2, at % n)) * value(3, at % n);
    assert_eq!(reals(&found), product(lens, |at| value(0, at), weight));
}

#[test]
fn free_memory_does_not_change_the_plan() {
    let gpu = &Profile::Native.open();
    let (a, b) = (numbers(gpu, 0, &[256, 1024], F32), numbers(gpu, 1, &[1024, 64], F32));
    let product = a.expr().sin().matmul(&b);
    let with_plenty = product.explain().unwrap().to_string();
    gpu.set_memory_budget(gpu.memory().in_use + (2 << 20));
    assert_eq!(product.explain().unwrap().to_string(), with_plenty);
}

#[test]
fn then_may_ignore_its_argument_and_follows_an_empty_sum() {
    let gpu = Profile::Native.gpu();
    let row = numbers(gpu, 0, &[3], F32);
    for k in [0, 4] {
        let ones =
            Matmul::new(&Tensor::ones(gpu, &[1, k], F32).unwrap(), &Tensor::ones(gpu, &[k, 3], F32).unwrap());
        let run = |matmul: Matmul| reals(&matmul.run().unwrap());
        assert_eq!(run(ones.clone().addend(&row, 1).then(|_| 7.into())), [7.0; 3]);
        assert_eq!(run(ones.clone().addend(&row, 2).then(|_| row.expr())), reals(&row));
        assert_eq!(run(ones.clone().then(|y| y)), [k as f64; 3]);
        assert_eq!(run(ones.then(|y| y + &row)), [-3.0, 0.0, 3.0].map(|term| term + k as f64));
    }
}

#[test]
fn formulas_that_fit_no_kernel_mean_the_same() {
    for gpu in [four_bindings(), Profile::Lowered.gpu()] {
        for lens @ [m, k, n] in [SHAPES[0], SHAPES[1], SHAPES[4]] {
            let sum_of = |first: Expr, shape: &[usize]| {
                (1..10).fold(first, |sum, seed| sum + numbers(gpu, seed, shape, F32))
            };
            let [a, b] = [[m, k], [k, n]].map(|shape| sum_of(numbers(gpu, 0, &shape, F32).expr(), &shape));
            let found = a.matmul(b).then(|y| sum_of(y, &[n])).run().unwrap();
            let total = |at: usize| (0..10).map(|seed| value(seed, at)).sum::<f64>();
            let sums = product(lens, total, total).into_iter().enumerate();
            assert_eq!(
                reals(&found),
                Vec::from_iter(sums.map(|(at, sum)| sum + total(at % n) - value(0, at % n)))
            );
        }
    }
}

/// Each division is exact, and together they are too long to be written out more than once.
#[test]
fn long_formulas_mean_the_same() {
    let gpu = Profile::Native.gpu();
    let long = |x: Expr| (0..14).fold(x, |x, _| x / 2 / 0.5);
    for lens @ [m, k, n] in [SHAPES[1], SHAPES[4]] {
        let (a, b) = (numbers(gpu, 0, &[m, k], F32), numbers(gpu, 1, &[k, n], F32));
        let found = a.expr().matmul(long(b.expr())).then(long).run().unwrap();
        assert_eq!(reals(&found), product(lens, |at| value(0, at), |at| value(1, at)));
    }
}

#[test]
fn dequantised_weights_are_never_stored_whole() {
    let gpu = &Profile::Native.open();
    let [k, n] = [512, 1024];
    let weights = numbers(gpu, 1, &[k, n], I8);
    for (dtype, m) in [(F32, 1), (F32, 16), (F16, 16), (BF16, 16)] {
        let (x, scales) = (numbers(gpu, 0, &[m, k], dtype), numbers(gpu, 2, &[n], dtype));
        gpu.sync().unwrap();
        gpu.set_memory_budget(gpu.memory().in_use + (k * n * dtype.size()) as u64 * 7 / 8);
        // The second is too costly to compute as it is loaded.
        for formula in [weights.expr() * &scales, weights.expr() * &scales / 4 / 0.25] {
            let found = x.expr().matmul(formula).dtype(F32).run().unwrap();
            assert_eq!(
                reals(&found),
                product([m, k, n], |at| value(0, at), |at| value(1, at) * value(2, at % n))
            );
        }
        gpu.set_memory_budget(1 << 30);
    }
}

#[test]
fn a_gemv_computes_its_matrix_as_it_reads() {
    let gpu = Profile::Native.gpu();
    let (weights, shallow) = (numbers(gpu, 1, &[512, 512], I8), numbers(gpu, 1, &[8, 1 << 15], I8));
    for matrix in [weights.t().unwrap(), weights, shallow] {
        let x = numbers(gpu, 0, &[2, matrix.shape()[0]], F32);
        for formula in [matrix.expr() * 0.5, matrix.expr().sin().cos().tanh()] {
            assert!(kernels(x.expr().matmul(formula).explain()).iter().all(|name| name == "matmul/gemv"));
        }
    }
}

#[test]
fn an_operand_may_be_the_output() {
    let gpu = Profile::Native.gpu();
    let square = numbers(gpu, 0, &[90, 90], F32);
    (square.expr() + 1).matmul(&square).then(|y| y - square.t().unwrap()).run_into(&square).unwrap();
    let sums = product([90; 3], |at| value(0, at) + 1.0, |at| value(0, at)).into_iter().enumerate();
    assert_eq!(reals(&square), Vec::from_iter(sums.map(|(at, sum)| sum - value(0, at % 90 * 90 + at / 90))));
}

#[test]
fn misuse_is_refused() {
    let gpu = Profile::Native.gpu();
    let a = numbers(gpu, 0, &[2, 2], F32);
    let (square, mut escaped) = (Matmul::new(&a, &a), None);
    let first = square.clone().then(|y| escaped.insert(y).clone());
    let y = escaped.unwrap();
    assert_eq!(reals(&first.run().unwrap()), reals(&square.run().unwrap()));
    assert_refused!((&y + &a).run(), EscapedArgument, "outside its own closure");
    assert_refused!(y.run(), EscapedArgument);
    assert_refused!((&y + &a).sum(..).run(), EscapedArgument, "sum:");
    assert_refused!((&y + &a).matmul(&a).run(), EscapedArgument);
    assert_refused!(first.then(|own| own + &y).run(), EscapedArgument);
    assert_refused!(square.clone().then(|own| own + &y).run(), EscapedArgument);

    let larger = numbers(gpu, 0, &[3, 2, 2], F32);
    assert_refused!(square.clone().then(|y| y + &larger).run(), ShapeMismatch, "then()", "[3, 2, 2]");
    assert_refused!(square.clone().then(|y| y & 1).run(), UnsupportedDType);
    assert_refused!(square.clone().then(|y| (0..5000).fold(y, |y, _| y + 1)).run(), FormulaSize);
    assert_refused!(square.then(|y| y + numbers(Profile::Plain.gpu(), 0, &[2], F32)).run(), DifferentGpus);
    assert_refused!(a.expr().matmul(2).run(), NoTensor);
    assert_refused!(a.expr().matmul(a.expr() + numbers(gpu, 0, &[3], F32)).run(), ShapeMismatch);
}
