use widetile::DType::{self, *};
use widetile::ops::Reduce;
use widetile::{Gpu, Tensor};

use crate::support::devices::{Profile, alone, four_bindings, gpus};
use crate::support::lines::{Norm, Reduction};
use crate::support::numbers::{DTYPES, Number, range};
use crate::support::reference::Array;
use crate::support::views::View;
use crate::support::{assert_near, assert_refused, counting, kernels, reals, tensor};

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

fn line(gpu: &Gpu, values: &[f64], dtype: DType) -> Tensor {
    tensor(gpu, values, &[values.len()], dtype)
}

fn repeated(gpu: &Gpu, value: f64, shape: &[usize], dtype: DType) -> Tensor {
    tensor(gpu, &[value], &[], dtype).broadcast_to(shape).unwrap()
}

fn one(result: widetile::Result<Tensor>) -> f64 {
    let [value] = reals(&result.unwrap())[..] else { panic!("there is not just one value") };
    value
}

#[test]
fn no_accumulator_is_narrow() {
    for gpu in gpus() {
        assert_eq!(one(line(gpu, &[1.0; 6000], F16).sum(0)), 6000.0);
        assert_eq!(one(line(gpu, &[100.0; 1000], F16).mean(0)), 100.0);
        assert_eq!(one(line(gpu, &[1.0; 70_000], BF16).mean(0)), 1.0);
        assert_eq!(one(line(gpu, &[4e4, 4e4, -4e4, -4e4], F16).sum(0)), 0.0);
        assert_eq!(one(line(gpu, &[2f64.powi(127); 8], F32).mean(0)), 2f64.powi(127));
        assert_eq!(one(line(gpu, &[65535.0; 70_000], U16).sum(0)), 65535.0 * 7e4);
    }
}

#[test]
fn idle_lanes_add_nothing() {
    for (gpu, dtype) in gpus().into_iter().flat_map(|gpu| [(gpu, I64), (gpu, F32)]) {
        let values = line(gpu, &Vec::from_iter((2..37).map(f64::from)), dtype);
        assert_eq!([one(values.neg().unwrap().max(0)), one(values.min(0))], [-2.0, 2.0]);
        assert_eq!(one(line(gpu, &[-2.0, 3.0, 0.5], F32).prod(0)), -3.0);
        assert_eq!(one(line(gpu, &[4.0, 0.0], F32).prod(0)), 0.0);
    }
}

#[test]
fn every_extreme_takes_the_first_nan() {
    for gpu in gpus() {
        let mut late = [0.0; 5000];
        late[4999] = NAN;
        for (values, index) in [(&[2.0, NAN, 9.0, NAN, -1.0][..], 1.0), (&late, 4999.0)] {
            let x = line(gpu, values, F32);
            assert!(one(x.max(0)).is_nan() && one(x.min(0)).is_nan());
            assert_eq!([one(x.argmax(0)), one(x.argmin(0))], [index; 2]);
        }
        for nans in [[0x7f80_0001, 0xffff_ffff, 0x7fff_ffff], [0xff80_0001, 0x7fc0_0000, 0xffff_ffff]] {
            let values = [[0x7f80_0000, 0xff80_0000, 0], nans].concat().into_iter().map(f32::from_bits);
            let x = Tensor::from_slice(gpu, &Vec::from_iter(values), &[6]).unwrap();
            assert_eq!([one(x.argmax(0)), one(x.argmin(0))], [3.0; 2]);
        }
    }
}

#[test]
fn extremes_keep_zeros_subnormals_and_the_ends_of_each_dtype() {
    let gpu = Profile::Plain.gpu();
    let zeros = line(gpu, &[-0.0, 0.0, -0.0], F32);
    assert_eq!(
        [zeros.max(0), zeros.min(0)].map(|found| one(found).to_bits()),
        [0f64, -0.0].map(f64::to_bits)
    );
    assert_eq!([zeros.argmax(0), zeros.narrow(0, 1, 2).unwrap().argmin(0)].map(one), [0.0; 2]);
    let tiny = line(gpu, &[0.0, 1e-44, -1e-44], F32);
    assert_eq!([tiny.argmax(0), tiny.argmin(0), tiny.any(0)].map(one), [1.0, 2.0, 1.0]);
    assert_eq!(one(tiny.max(0)), f64::from(1e-44f32));
    for dtype in DTYPES {
        let ends = match dtype.is_float() {
            true => [-INF, INF].map(Number::Real),
            false => <[_; 2]>::from(range(dtype).into_inner()).map(Number::Whole),
        };
        let x = Array::from_fn(&[3, 2], dtype, |at| ends[[0, 0, 0, 1, 1, 1][at]]);
        let placed = View::inset(2, 0).place(gpu, &x).tensor;
        for reduction in Reduction::ALL.into_iter().filter(|reduction| reduction.picks_an_element()) {
            Array::of(&reduction.of(&placed, &[1]).run().unwrap()).assert_is(&reduction.expected(
                &x,
                &[1],
                dtype,
            ));
        }
    }
}

#[test]
fn empty_axes() {
    for gpu in gpus() {
        let x = Tensor::zeros(gpu, &[3, 0], F32).unwrap();
        let results = [x.sum(1), x.prod(1), x.any(1), x.all(1), x.mean(1), x.var(1, 0), x.logsumexp(1)];
        for (result, expected) in results.into_iter().zip([0.0, 1.0, 0.0, 1.0, NAN, NAN, -INF]) {
            assert_near(&result.unwrap(), &[expected; 3], 0.0);
        }
        assert_refused!(x.max(1), EmptyAxis, "max: axis 1 of shape [3, 0] is empty");
        assert_refused!(x.argmin(..), EmptyAxis, "argmin");
        assert_eq!(x.transpose(0, 1).unwrap().max(1).unwrap().shape(), [0]);
    }
}

#[test]
fn logsumexp_never_takes_infinity_from_itself() {
    for gpu in gpus() {
        let x = tensor(gpu, &[-INF, -INF, INF, 1.0, 500.0, 500.0, -INF, 3.0, INF, NAN], &[5, 2], F32);
        assert_near(&x.logsumexp(1).unwrap(), &[-INF, INF, 500.693147, 3.0, NAN], 1e-6);
    }
}

#[test]
fn a_count_passes_two_to_the_32() {
    let len = (1 << 32) + 9;
    assert_eq!(
        repeated(Profile::Native.gpu(), 1.0, &[len], U8).sum(0).unwrap().item::<u64>().unwrap(),
        len as u64
    );
}

/// The exponent passes 2^31 on the way.
#[test]
fn a_product_has_no_limit_on_its_exponent() {
    for gpu in gpus() {
        let factors = tensor(gpu, &[2f64.powi(120), 2f64.powi(-120)], &[2, 1], F32);
        for len in [3, 20_000_000] {
            let both = factors.broadcast_to(&[2, len]).unwrap();
            assert_eq!((one(both.prod(..)), reals(&both.prod(1).unwrap())), (1.0, vec![INF, 0.0]));
        }
        assert_eq!(one(line(gpu, &[3e38, 3e38, 0.0, 3e38], F32).prod(0)), 0.0);
        let mask = Tensor::ones(gpu, &[1 << 16], Bool).unwrap();
        assert_eq!(one(mask.expr().if_else(f32::MAX, 1.0).prod(0).run()), INF);
    }
}

/// Each row is a segment of its own, and scratch holds the states of only a few.
#[test]
fn rows_that_each_fill_a_window() {
    let gpu = Profile::Lowered.gpu();
    let launches = |rows: usize| {
        let plan = Reduce::sum(Tensor::zeros(gpu, &[rows, 4096], F32).unwrap(), 0).explain().unwrap();
        plan.kernels.iter().map(|kernel| kernel.pieces).sum::<u64>()
    };
    assert!(launches(512) < 10 * launches(64));
    let sums = (0..4096).map(|column| f64::from(70 * column + 4096 * 69 * 35));
    assert_near(&counting(gpu, &[70, 4096]).sum(0).unwrap(), &Vec::from_iter(sums), 0.0);
}

#[test]
fn a_variance_holds_far_from_zero_and_at_any_scale() {
    for (gpu, shape) in gpus().into_iter().flat_map(|gpu| [(gpu, [1, 300_000]), (gpu, [9000, 8])]) {
        let mut random = fastrand::Rng::with_seed(1);
        for (mean, deviation) in [(1000.0, 1.0), (1e21, 1e18), (1e-15, 1e-18)] {
            let x =
                Array::from_fn(&shape, F32, |_| Number::Real(mean + deviation * 3.46 * (random.f64() - 0.5)));
            let axis = usize::from(shape[0] == 1);
            let expected =
                Reduction::Var(1).expected(&x, &[axis], F32).into_iter().map(|each| each.value.real());
            let placed = View::inset(2, 0).place(gpu, &x).tensor;
            assert_near(&placed.var(axis as isize, 1).unwrap(), &Vec::from_iter(expected), 1e-5);
        }
        let few = line(gpu, &[1.0, 2.0, 3.0, 4.0], F32);
        assert_eq!([0, 3, 4, 9].map(|ddof| one(few.var(0, ddof))), [1.25, 5.0, INF, INF]);
    }
}

/// A serial f32 sum of 0.1 is off by 1.5e-4 after 16,384 terms.
#[test]
fn a_long_sum_of_tenths_stays_accurate() {
    for (profile, shape) in [
        (Profile::Native, [1 << 24, 1]),
        (Profile::Native, [1 << 22, 3]),
        (Profile::Native, [1 << 16, 256]),
        (Profile::Lowered, [1 << 21, 1]),
        (Profile::Lowered, [1 << 15, 48]),
    ] {
        let sums = Tensor::full(profile.gpu(), &shape, 0.1, F32).unwrap().sum(0).unwrap();
        assert_near(&sums, &vec![shape[0] as f64 * f64::from(0.1f32); shape[1]], 1e-5);
    }
    // Its chunks alone have more states than a window holds.
    assert_near(&repeated(Profile::Lowered.gpu(), 0.1, &[1 << 28], F32).var(0, 0).unwrap(), &[0.0], 0.0);
}

/// Rows that start inside words and vectors, and narrow rows that are read several at once.
#[test]
fn narrow_rows_of_any_length() {
    let gpu = Profile::Native.gpu();
    let cases = [([301, 333], 1, "BYTES=1"), ([400_003, 3], 0, "ACROSS=1")];
    for ((shape, axis, sign), dtype) in cases.into_iter().flat_map(|case| [(case, I8), (case, Bool)]) {
        let x = Array::from_fn(&shape, dtype, |at| Number::Whole((at * at % 251) as i128 / 2 - 90));
        let placed = View { lead: 5, ..View::inset(2, 0) }.place(gpu, &x).tensor;
        let sum = Reduce::sum(&placed, axis as isize);
        assert!(sum.explain().unwrap().to_string().contains(sign), "{}", sum.explain().unwrap());
        Array::of(&sum.run().unwrap()).assert_is(&Reduction::Sum.expected(&x, &[axis], I64));
    }
}

#[test]
fn a_formula_is_reduced_as_it_would_be_stored() {
    for gpu in gpus() {
        let x = line(gpu, &[2049.0, 0.1], F32);
        assert_near(&x.expr().cast(F16).cast(F32).sum(0).run().unwrap(), &[2048.1], 1e-7);
        let square = tensor(gpu, &[1, 2, 3, 4], &[2, 2], F32);
        assert_eq!(reals(&(square.expr() * &square).sum(1).run().unwrap()), [5.0, 25.0]);
        let bytes = line(gpu, &[200.0, 100.0], U8);
        assert_eq!(one((bytes.expr() + &bytes).sum(0).run()), 144.0 + 200.0);
        assert_eq!(one(bytes.expr().gt(150).mean(..).run()), 0.5);
    }
}

#[test]
fn the_differences_from_each_centre_are_never_held() {
    alone(|_| {
        let (gpu, [points, centres, width]) = (Profile::Native.open(), [2048, 128, 64]);
        gpu.set_memory_budget((points * centres * width) as u64 / 2);
        let each = |count: usize| {
            Tensor::from_slice(
                &gpu,
                &Vec::from_iter((0..count * width).map(|at| (at / width % centres) as f32)),
                &[count, width],
            )
        };
        let differences = each(points).unwrap().unsqueeze(1).unwrap().expr() - each(centres).unwrap();
        assert_refused!(differences.run(), OutOfMemory);
        let distances = differences.square().sum(-1);
        assert_eq!(kernels(distances.explain()), ["reduce/lines"]);
        let nearest = distances.run().unwrap().argmin(1).unwrap().to_vec::<i64>().unwrap();
        assert!(nearest.into_iter().eq((0..points).map(|point| (point % centres) as i64)));
    });
}

#[test]
fn a_formula_of_more_tensors_than_bindings() {
    for gpu in [four_bindings(), Profile::Lowered.gpu()] {
        let terms = (0..9).map(|term| counting(gpu, &[70, 100]).add(term).unwrap().expr());
        let total = terms.reduce(|sum, term| sum + term).unwrap();
        assert_eq!(one(total.clone().argmax(..).run()), 6999.0);
        let sums = (0..100).map(|column| f64::from(9 * (70 * column + 100 * 69 * 35) + 70 * 36));
        assert_near(&total.sum(0).run().unwrap(), &Vec::from_iter(sums), 1e-6);
    }
}

#[test]
fn an_output_may_be_part_of_its_input() {
    for gpu in gpus() {
        let x = Tensor::ones(gpu, &[300, 300], I32).unwrap();
        Reduce::sum(&x, 1).run_into(&x.select(0, 0).unwrap()).unwrap();
        assert_eq!(reals(&x), [vec![300.0; 300], vec![1.0; 299 * 300]].concat());
    }
}

#[test]
fn axes_and_dtypes() {
    let x = counting(Profile::Plain.gpu(), &[2, 3]);
    assert_eq!(reals(&x.sum([]).unwrap()), reals(&x));
    assert_eq!([x.sum(..), x.sum([1, -2]), x.sum(vec![0, 1]), x.sum(&[0, 1][..])].map(one), [15.0; 4]);
    assert_eq!(Reduce::argmax(&x, ..).keep_dims().run().unwrap().shape(), [1, 1]);
    assert_eq!(one(x.transpose(0, 1).unwrap().flip(0).unwrap().argmax([1, 0])), 1.0);
    assert_eq!(one(x.sum(..).unwrap().max(-1)), 15.0);
    assert_refused!(x.mean(2), Axis, "mean: axis 2");
    assert_refused!(x.var([1, -1], 0), RepeatedAxis, "var: [1, -1]");
    assert_refused!(Reduce::sum(1, 0).run(), NoTensor, "sum");
    assert_refused!(Reduce::mean(x.expr().cast(U8), 0).dtype(U8).run(), ResultDType);
    assert_refused!(Reduce::sum(&x, 0).run_into(&x), ShapeMismatch);
    let vast = x.narrow(0, 0, 1).unwrap().broadcast_to(&[1 << 56, 3]).unwrap();
    assert_refused!(vast.sum(..), TooManyPieces);
    assert_refused!((vast.unsqueeze(1).unwrap().expr() + &vast).sum(..).run(), TooManyElements);
}

#[test]
fn every_one_of_32_axes_may_be_reduced() {
    let shape = [[2; 16], [1; 16]].concat();
    let order = Vec::from_iter((0..32).rev());
    let x = counting(Profile::Plain.gpu(), &shape).permute(&order).unwrap();
    assert_eq!(one(x.expr().eq(1).argmax(..).run()), 32768.0);
    assert_near(&x.sum(..).unwrap(), &[65535.0 * 32768.0], 1e-6);
}

#[test]
fn the_variance_of_integers_holds_at_any_magnitude() {
    for gpu in gpus() {
        for (dtype, base) in [
            (I64, 1_700_000_000),
            (I32, i32::MIN.into()),
            (U32, 4_000_000_000),
            (I64, i64::MIN.into()),
            (U64, 1 << 63),
        ] {
            let x = Array::from_fn(&[2, 3], dtype, |at| Number::Whole(base + [0, 10, 20, 27, 7, 17][at]));
            let x = View::inset(2, 0).place(gpu, &x).tensor;
            assert_near(&x.var(1, 0).unwrap(), &[200.0 / 3.0; 2], 1e-6);
            assert_near(&(x.expr() + 1).var(0, 1).run().unwrap(), &[364.5, 4.5, 4.5], 1e-6);
        }
        let ends = Tensor::from_slice(gpu, &[i64::MIN, i64::MAX], &[2]).unwrap();
        assert_near(&ends.var(0, 0).unwrap(), &[2f64.powi(126)], 1e-6);
        let long = Tensor::arange(gpu, 1i64 << 60, (1i64 << 60) + 100_001, 1, I64).unwrap();
        assert_near(&long.var(0, 0).unwrap(), &[(100_001f64.powi(2) - 1.0) / 12.0], 1e-5);
    }
}

#[test]
fn the_variance_of_floats_holds_however_far_they_lie_from_zero() {
    for (gpu, shape) in gpus().into_iter().zip([[3, 70_001], [900, 77], [2, 9000]]) {
        let mut random = fastrand::Rng::with_seed(3);
        let x = Array::from_fn(&shape, F32, |_| Number::Real(16e6 + f64::from(random.u8(..3))));
        let placed = View::inset(2, 0).place(gpu, &x).tensor;
        Array::of(&placed.var(1, 0).unwrap()).assert_is(&Reduction::Var(0).expected(&x, &[1], F32));
        Array::of(&placed.layer_norm(1, 1e-5).unwrap()).assert_is(&Norm::Layer(1e-5).expected(&x, &[1]));
    }
}

#[test]
fn a_dtype_that_cannot_hold_every_index_is_refused() {
    let x = counting(Profile::Native.gpu(), &[1000]);
    let first = |len, dtype| Reduce::argmax(x.narrow(0, 0, len).unwrap(), 0).dtype(dtype).run();
    assert_refused!(first(1000, U8), ScalarValue, "argmax", "999", "u8");
    assert_refused!(first(258, BF16), ScalarValue);
    assert_eq!([first(256, U8), first(257, BF16)].map(|index| reals(&index.unwrap())), [[255.0], [256.0]]);
}
