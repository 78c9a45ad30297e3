use widetile::DType::{self, *};
use widetile::ops::Matmul;
use widetile::{Gpu, Tensor};

use crate::size::product;
use crate::support::devices::{Profile, gpus, is_portable};
use crate::support::draw::Draw;
use crate::support::numbers::Number;
use crate::support::reference::{self, Array};
use crate::support::views::View;
use crate::support::{assert_matrices_are_not_passed_over, counting, has_matrices, kernels, reals, tensor};

fn random(shape: &[usize], dtype: DType) -> Array {
    let mut draw = Draw::new(shape.iter().sum::<usize>() as u64);
    Array::from_fn(shape, dtype, |_| draw.number(dtype, F32))
}

/// Multiplies views inside NaN-filled storage, into `view`. Returns the plan.
#[track_caller]
fn check(gpu: &Gpu, [a, b]: [&Array; 2], margin: usize, view: View, result: DType) -> String {
    let (shape, expected) = reference::matmul(a, b, result);
    let [a, b] = [a, b].map(|array| View::inset(array.shape.len(), margin).place(gpu, array).tensor);
    let out = view.place(gpu, &Array::from_fn(&shape, result, |_| Number::Real(f64::NAN)));
    let matmul = Matmul::new(&a, &b);
    matmul.run_into(&out.tensor).unwrap();
    out.assert_holds(&expected);
    assert_matrices_are_not_passed_over([&a, &b], &kernels(matmul.explain_into(&out.tensor)));
    matmul.explain_into(&out.tensor).unwrap().to_string()
}

#[test]
fn a_ragged_last_step_reads_nothing_past_its_operands() {
    // Small windows hold only a few long rows, so the lowered device may leave the tiles.
    for (gpu, must_tile) in [(Profile::Native.gpu(), true), (Profile::Lowered.gpu(), false)] {
        for (depth, batch) in [65, 80, 588].into_iter().flat_map(|depth| [(depth, &[][..]), (depth, &[2])]) {
            for [a, b] in [[F16, F16], [F16, F32], [F32, F32]] {
                let [a, b] = [([100, depth], a), ([depth, 88], b)]
                    .map(|(matrix, dtype)| random(&[batch, &matrix].concat(), dtype));
                let plan = check(gpu, [&a, &b], 1, View::inset(a.shape.len(), 0), F32);
                let is_tiled = plan.contains("matmul/tiled") || plan.contains("matmul/cooperative");
                assert!(is_tiled || !must_tile, "{plan}");
            }
        }
    }
}

#[test]
fn column_major_and_sliced_outputs() {
    for gpu in gpus() {
        for [m, k, n] in [[32, 16, 16], [16, 16, 48], [131, 70, 67]] {
            check(
                gpu,
                [&random(&[m, k], F32), &random(&[k, n], F32)],
                0,
                View::inset(2, 0).column_major(),
                F32,
            );
        }
        let mut columns = View::inset(2, 0);
        (columns.axes[1].before, columns.axes[1].after) = (128, 128);
        check(gpu, [&random(&[256, 256], F32); 2], 0, columns, F32);
    }
}

/// Each row's first and last vectors are partial, and share their words with the rows beside it.
#[test]
fn a_short_depth_into_rows_that_start_anywhere() {
    for dtype in [F32, F16, BF16] {
        let (a, b) = (random(&[2, 70, 3], dtype), random(&[3, 1301], dtype));
        for margin in [0, 1] {
            let plan = check(Profile::Native.gpu(), [&a, &b], 0, View::inset(3, margin), dtype);
            assert!(plan.starts_with("matmul/direct") && plan.contains("tails") != is_portable(), "{plan}");
        }
    }
}

#[test]
fn vectors_views_and_shared_buffers() {
    for gpu in gpus() {
        let top = counting(gpu, &[4, 4]).narrow(0, 0, 3).unwrap();
        assert_eq!(
            reals(&top.narrow(1, 0, 3).unwrap().matmul(&top.narrow(1, 3, 1).unwrap()).unwrap()),
            [29.0, 113.0, 197.0]
        );

        let (row, square) = (counting(gpu, &[1, 64]), counting(gpu, &[64, 64]));
        let repeated = row.broadcast_to(&[64, 64]).unwrap();
        Array::of(&repeated.matmul(&square).unwrap())
            .assert_is(&reference::matmul(&Array::of(&repeated), &Array::of(&square), F32).1);

        let x = tensor(gpu, &[1, 2], &[2, 1], F32);
        assert_eq!(reals(&x.matmul(&x.transpose(0, 1).unwrap()).unwrap()), [1.0, 2.0, 2.0, 4.0]);

        let v = tensor(gpu, &[1, 2, 3], &[3], F32);
        assert_eq!(reals(&counting(gpu, &[3, 3]).matmul(&v).unwrap()), [8.0, 26.0, 44.0]);
        let dot = v.matmul(&v).unwrap();
        assert_eq!((dot.shape(), dot.item::<f32>().unwrap()), (&[][..], 14.0));
    }
}

#[test]
fn an_output_may_be_an_operand() {
    for gpu in gpus() {
        let array = random(&[90, 90], F32);
        let placed = View::inset(2, 1).place(gpu, &array);
        Matmul::new(&placed.tensor, &placed.tensor).run_into(&placed.tensor).unwrap();
        placed.assert_holds(&reference::matmul(&array, &array, F32).1);
    }
}

#[test]
fn empty_operands() {
    let gpu = Profile::Native.gpu();
    let ones = |shape: &[usize]| Tensor::ones(gpu, shape, F32).unwrap();
    let no_terms = Matmul::new(&ones(&[2, 0]), &ones(&[0, 2]));
    assert_eq!(reals(&no_terms.run().unwrap()), [0.0; 4]);
    assert_eq!(reals(&no_terms.alpha(0).addend(&ones(&[2, 2]), 2).run().unwrap()), [2.0; 4]);
    assert_eq!(ones(&[2, 0, 3]).matmul(&ones(&[2, 3, 1])).unwrap().shape(), [2, 0, 1]);
    assert_eq!(ones(&[0, 9]).matmul(&ones(&[9])).unwrap().shape(), [0]);
}

#[test]
fn an_addend_with_a_beta_of_zero_is_not_read() {
    let gpu = Profile::Native.gpu();
    let [a, b] = [[1, 64, 128], [1, 128, 3520]].map(|shape| Tensor::ones(gpu, &shape, BF16).unwrap());
    let nans = Tensor::full(gpu, &[1, 64, 3520], f32::NAN, BF16).unwrap();
    Matmul::new(&a, &b).addend(&nans, 0).run_into(&nans).unwrap();
    assert!(reals(&nans).iter().all(|&value| value == 128.0));
}

#[test]
fn a_sum_of_negative_zeros_is_a_positive_one() {
    let gpu = Profile::Native.gpu();
    for [m, k, n] in [[9, 1, 300], [1, 1024, 64], [64, 64, 64]] {
        let (a, b) =
            (Tensor::zeros(gpu, &[m, k], F32).unwrap(), Tensor::full(gpu, &[k, n], -3, F32).unwrap());
        assert_eq!(a.matmul(&b).unwrap().to_bytes().unwrap(), vec![0; 4 * m * n], "{m}x{k}x{n}");
    }
}

#[test]
fn narrow_integers_widen() {
    for gpu in gpus() {
        let [a, b] =
            [[-44, -20, -126, 6], [24, -75, 127, -101]].map(|values| tensor(gpu, &values, &[2, 2], I8));
        assert_eq!(a.matmul(&b).unwrap().to_vec::<i32>().unwrap(), [-3596, 5320, -2262, 8844]);
    }
}

#[test]
fn half_precision_is_summed_in_f32() {
    for (gpu, dtype) in gpus().into_iter().flat_map(|gpu| [(gpu, F16), (gpu, BF16)]) {
        for side in [1, 40] {
            let a = Tensor::ones(gpu, &[side, 6144], dtype).unwrap();
            assert_eq!(reals(&a.matmul(&a.transpose(0, 1).unwrap()).unwrap()), vec![6144.0; side * side]);
        }
    }
}

#[test]
fn a_row_longer_than_any_loop() {
    let gpu = Profile::Native.gpu();
    let long = Tensor::ones(gpu, &[1], U8).unwrap().broadcast_to(&[(1 << 25) + 77]).unwrap();
    assert!(
        Matmul::new(&long, &long).explain().unwrap().kernels.iter().map(|used| used.pieces).sum::<u64>() > 2
    );
    assert_eq!(long.matmul(&long).unwrap().item::<u64>().unwrap(), (1 << 25) + 77);
}

#[test]
fn a_product_of_bytes_has_64_bits_once_32_could_overflow() {
    let gpu = Profile::Native.gpu();
    let cases = [
        ([255, 255], [U8, U8], 66_051, U32),
        ([255, 255], [U8, U8], 70_000, U64),
        ([-128, -128], [I8, I8], 131_071, I32),
        ([-128, -128], [I8, I8], 131_072, I64),
        ([255, -128], [U8, I8], 65_793, I32),
        ([255, -128], [U8, I8], 65_794, I64),
    ];
    for (values, dtypes, len, result) in cases {
        let [a, b] = [0, 1].map(|side| Tensor::full(gpu, &[len], values[side], dtypes[side]).unwrap());
        let product = a.matmul(&b).unwrap();
        assert_eq!(
            (product.dtype(), reals(&product)),
            (result, vec![len as f64 * f64::from(values[0] * values[1])])
        );
    }
}

/// Large enough that a device with only f16 matrices scales bf16 for them.
#[test]
fn bf16_keeps_values_that_no_scale_fits_into_f16() {
    let (gpu, [m, k, n]) = (Profile::Native.gpu(), [600, 64, 520]);
    let (mut a, mut b) = (random(&[m, k], BF16), random(&[k, n], BF16));
    // Row 0 is (2^40, 1, 0…) and column 0 is (0, 1, 0…). Rows from 256 to 511 fit after scaling.
    for index in 0..k {
        a.values[index] = Number::Real([2f64.powi(40), 1.0, 0.0][index.min(2)]);
        b.values[index * n] = Number::Real(f64::from(index == 1));
        for (row, exponent) in [(300, 30), (301, -30), (599, -90)] {
            a.values[row * k + index] = Number::Real(a.values[row * k + index].real() * 2f64.powi(exponent));
        }
    }
    b.values[5 * n + 519] = Number::Real(f64::INFINITY);
    for view in [View::inset(2, 0), View::inset(2, 0).column_major()] {
        let [lhs, rhs] = [&a, &b].map(|array| view.place(gpu, array).tensor);
        let found = Array::of(&Matmul::new(&lhs, &rhs).dtype(F32).run().unwrap());
        assert_eq!(found.values[0], Number::Real(1.0));
        found.assert_is(&reference::matmul(&a, &b, F32).1);
    }
}

#[test]
fn the_same_call_gives_the_same_bits() {
    for dtype in [F16, BF16] {
        let place = |shape: &[usize]| {
            View::inset(shape.len(), 0).place(Profile::Native.gpu(), &random(shape, dtype)).tensor
        };
        let (a, b) = (place(&[2, 13, 1024]), place(&[1024, 1024]));
        let first = a.matmul(&b).unwrap().to_bytes().unwrap();
        assert!((1..20).all(|_| a.matmul(&b).unwrap().to_bytes().unwrap() == first));
    }
}

#[test]
fn each_family_of_shapes_has_its_kernel() {
    let gpu = Profile::Plain.gpu();
    let cases: [(&[usize], &[usize], &str); 4] = [
        (&[911, 9, 1], &[1, 257], "matmul/direct"),
        (&[4096, 16, 16], &[4096, 16, 16], "matmul/direct"),
        (&[1, 1024], &[1024, 1024], "matmul/gemv"),
        (&[255, 257], &[257, 253], "matmul/tiled"),
    ];
    for (a, b, kernel) in cases {
        let [a, b] = [a, b].map(|shape| Tensor::ones(gpu, shape, F32).unwrap());
        assert_eq!(kernels(Matmul::new(&a, &b).explain())[0], kernel);
    }
}

#[test]
fn matrices_are_used_just_where_they_passed_their_self_test() {
    let gpu = Profile::Native.gpu();
    for dtype in [F16, F32] {
        for [m, k, n] in [[128, 128, 128], [100, 65, 88], [100, 588, 88], [255, 257, 253]] {
            product(gpu, dtype, &[m, k], &[k, n]);
            // Asked afterwards, since a kernel that does not build is given up when it is first run.
            let [a, b] = [[m, k], [k, n]].map(|shape| Tensor::ones(gpu, &shape, dtype).unwrap());
            let used = kernels(Matmul::new(&a, &b).explain());
            let expected = if has_matrices(gpu, [dtype; 2]) { [true, false] } else { [false, true] };
            let found = ["matmul/cooperative", "matmul/tiled"].map(|name| used.contains(&name.into()));
            assert_eq!(found, expected, "{dtype} {m}x{k}x{n} takes {used:?}");
        }
    }
    // bf16 goes to either kind of matrices, once it is large enough to repay any scaling.
    let large = Tensor::ones(gpu, &[2048, 2048], BF16).unwrap();
    product(gpu, BF16, &[520, 1024], &[1024, 530]);
    let used = kernels(Matmul::new(&large, &large).explain());
    assert_eq!(used.contains(&"matmul/cooperative".into()), has_matrices(gpu, [F16; 2]), "{used:?}");
}

#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn matrices_pass_their_self_tests_and_are_used_unless_asked_not_to() {
    let gpu = Profile::Native.gpu();
    let tests = gpu.self_tests().unwrap();
    assert!(has_matrices(gpu, [F16; 2]) && tests.iter().all(|test| test.passed), "{tests:?}");

    let portable = Profile::Native.open();
    portable.set_portable_kernels(true);
    for (gpu, kernel) in [(gpu, "matmul/cooperative"), (&portable, "matmul/tiled")] {
        let a = Tensor::ones(gpu, &[128, 128], F16).unwrap();
        assert_eq!(kernels(Matmul::new(&a, &a).explain())[0], kernel);
    }
}

#[test]
fn a_repeated_line_that_is_too_long_to_pack() {
    let (gpu, depth) = (Profile::Lowered.gpu(), 5000);
    for (left, right) in [(I8, U8), (I16, I8), (I8, F32), (Bool, F16)] {
        let a = Tensor::ones(gpu, &[1, depth], left).unwrap().broadcast_to(&[16, depth]).unwrap();
        let b = Tensor::ones(gpu, &[depth, 1], right).unwrap().broadcast_to(&[depth, 19]).unwrap();
        assert!(kernels(Matmul::new(&a, &b).explain()).contains(&"matmul/gemv".into()));
        assert_eq!(reals(&a.matmul(&b).unwrap()), [5000.0; 16 * 19], "{left} @ {right}");
    }
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow, so left to CI"]
    fn shapes_that_change_the_kernel() {
        let gpu = Profile::Native.gpu();
        product(gpu, F32, &[512, 4096], &[4096, 1024]);
        let cases: [(&[usize], &[usize], DType); 3] = [
            (&[2, 64, 64], &[2, 64, 33], F16),
            (&[1, 8, 512, 512], &[1, 8, 512, 32], F32),
            (&[1, 257, 384], &[384, 1152], F32),
        ];
        for (a, b, dtype) in cases {
            product(gpu, dtype, a, b);
            check(gpu, [&random(a, dtype), &random(b, dtype)], 0, View::inset(a.len(), 0), dtype);
        }
    }

    /// Rows on 8 bytes are read in half vectors, and others are packed once the work is large enough.
    #[test]
    #[ignore = "slow, so left to CI"]
    fn large_products_with_unaligned_rows() {
        let gpu = Profile::Native.gpu();
        for dtype in [F16, F32] {
            product(gpu, dtype, &[200, 588], &[588, 132]);
            product(gpu, dtype, &[1101, 1001], &[1001, 1031]);
        }
    }
}
