use widetile::DType::*;
use widetile::Tensor;
use widetile::ops::Normalize;

use crate::support::devices::{Profile, four_bindings, gpus, is_portable};
use crate::support::lines::Norm;
use crate::support::numbers::Number;
use crate::support::reference::Array;
use crate::support::views::View;
use crate::support::{assert_near, assert_refused, counting, kernels, reals, tensor};

const INF: f64 = f64::INFINITY;

#[test]
fn a_block_of_minus_infinity_has_no_weight() {
    for gpu in gpus() {
        let mut values = vec![-INF; 2 * 9001];
        values[8999..9001].fill(0.0);
        let x = tensor(gpu, &values, &[2, 9001], F32);
        let shares = [vec![0.0; 8999], vec![0.5; 2], vec![f64::NAN; 9001]].concat();
        assert_near(&x.softmax(1).unwrap(), &shares, 0.0);
        assert_near(&x.log_softmax(1).unwrap(), &Vec::from_iter(shares.into_iter().map(f64::ln)), 1e-6);
    }
}

#[test]
fn half_precision_is_summed_in_f32() {
    for gpu in gpus() {
        assert_eq!(
            reals(&Tensor::zeros(gpu, &[8192], F16).unwrap().softmax(0).unwrap()),
            [2f64.powi(-13); 8192]
        );
        let x = tensor(gpu, &[9000, -9000].repeat(32), &[64], F16);
        for norm in [x.rms_norm(0, 1e-5), x.layer_norm(0, 1e-5)] {
            assert_eq!(reals(&norm.unwrap()), [1.0, -1.0].repeat(32));
        }
    }
}

#[test]
fn a_variance_neither_cancels_nor_is_floored() {
    for gpu in gpus() {
        let far = tensor(gpu, &[30_000, 30_001, 30_002, 30_003], &[4], F32);
        assert_near(&far.layer_norm(0, 1e-5).unwrap(), &[-1.341635, -0.447212, 0.447212, 1.341635], 2e-6);
        let close = tensor(gpu, &[-5e-4, 5e-4], &[2], F32);
        assert_near(&close.layer_norm(0, 1e-12).unwrap(), &[-0.999998, 0.999998], 1e-6);
        let lowest = tensor(gpu, &[f32::MIN, 0.0, 0.0, 0.0], &[4], F32);
        assert_near(
            &lowest.layer_norm(0, 1e-5).unwrap(),
            &[-3.0, 1.0, 1.0, 1.0].map(|each| each / 3f64.sqrt()),
            1e-6,
        );
        // The squares of these lie outside f32.
        for size in [3e38, 1e30, 1e-30] {
            let x = tensor(gpu, &[size, -size], &[2], F32);
            for norm in [x.layer_norm(0, 0.0), x.rms_norm(0, 0.0)] {
                assert_near(&norm.unwrap(), &[1.0, -1.0], 1e-6);
            }
        }
    }
}

#[test]
fn a_constant_added_to_a_line_costs_no_accuracy() {
    let mut random = fastrand::Rng::with_seed(2);
    for (profile, shape) in [(Profile::Native, [90, 768]), (Profile::Lowered, [2, 40_000])] {
        for (norm, constant) in [(Norm::Softmax, 1e6), (Norm::LogSoftmax, -1e6), (Norm::Layer(1e-5), 2300.0)]
        {
            let x = Array::from_fn(&shape, F32, |_| Number::Real(constant + 8.0 * random.f64()));
            let placed = View::inset(2, 0).place(profile.gpu(), &x).tensor;
            Array::of(&norm.of(&placed, &[1]).run().unwrap()).assert_is(&norm.expected(&x, &[1]));
        }
    }
}

#[test]
fn a_line_that_fits_a_workgroup_takes_one_kernel() {
    let gpu = Profile::Native.gpu();
    let used = |shape: [usize; 2], axis: isize| {
        let (x, row) =
            (Tensor::zeros(gpu, &shape, F16).unwrap(), Tensor::ones(gpu, &shape[1..], F32).unwrap());
        kernels(Normalize::layer(x.expr() * 2 + &row, axis, 1e-5).weight(&row).bias(&row).explain())
    };
    for (shape, axis) in [([2, 3], 1), ([4096, 77], 1), ([16, 8192], 1), ([512, 1024], 0)] {
        assert_eq!(used(shape, axis), ["normalize/lines"], "{shape:?}");
    }
    assert_eq!(used([2, 70_000], 1).last().unwrap(), "elementwise/aligned");
}

/// Their first and last vectors are partial, and share their words with what lies beside them.
#[test]
fn rows_that_start_anywhere() {
    let gpu = Profile::Native.gpu();
    for (norm, dtype, is_in_place) in
        [(Norm::Softmax, F16, false), (Norm::Layer(0.1), BF16, true), (Norm::Rms(0.1), F32, false)]
    {
        let x = Array::from_fn(&[350, 197], dtype, |at| Number::Real((at * at % 37) as f64 / 8.0));
        let placed = View::inset(2, 3).place(gpu, &x);
        let out = if is_in_place { placed.clone() } else { View::inset(2, 1).place(gpu, &x) };
        let op = norm.of(&placed.tensor, &[1]);
        assert_eq!(op.explain_into(&out.tensor).unwrap().to_string().contains("tails"), !is_portable());
        op.run_into(&out.tensor).unwrap();
        out.assert_holds(&norm.expected(&x, &[1]));
    }
}

#[test]
fn more_operands_than_bindings() {
    let gpu = four_bindings();
    let [x, y, z] = [1.0, 2.0, 3.0].map(|factor| counting(gpu, &[300, 2]).mul(factor).unwrap());
    let [weight, bias] = [[2, 3], [10, 20]].map(|row| tensor(gpu, &row, &[2], I32));
    Normalize::layer(x.expr() + y + z, 1, 0.0).weight(&weight).bias(&bias).run_into(&x).unwrap();
    assert_near(&x, &[8.0, 23.0].repeat(300), 1e-6);
}

#[test]
fn bad_arguments() {
    let x = counting(Profile::Plain.gpu(), &[2, 3]);
    assert_refused!(x.softmax(-3), Axis, "softmax: axis -3");
    assert_refused!(x.log_softmax([0, 0]), RepeatedAxis, "log_softmax");
    assert_refused!(x.cast(I32).unwrap().rms_norm(0, 0.1), UnsupportedDType, "rms_norm", "i32");
    for eps in [-1e-5, f64::NAN] {
        assert_refused!(x.layer_norm(0, eps), Negative, "layer_norm: eps");
    }
    assert_refused!(Normalize::softmax(&x, 0).bias(&x).run(), UnusedOption, "bias");
    assert_refused!(Normalize::rms(x.select(0, 0).unwrap(), 0, 0.1).weight(&x).run(), ShapeMismatch);
    assert_refused!(Normalize::softmax(&x, 0).dtype(I32).run(), ResultDType);
    assert_eq!(x.narrow(1, 0, 0).unwrap().softmax(1).unwrap().shape(), [2, 0]);
}
