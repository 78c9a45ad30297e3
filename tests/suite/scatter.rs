//! Scatters: duplicates, accuracy and refusals.

use widetile::DType::*;
use widetile::Tensor;
use widetile::ops::Scatter;

use crate::support::devices::{Profile, gpus};
use crate::support::{assert_near, assert_refused, counting, kernels, reals, tensor};

#[test]
fn duplicates_do_not_race() {
    for gpu in gpus() {
        let thirds = tensor(gpu, &Vec::from_iter((0..3000).map(|at| at % 3)), &[3000], I64);
        for dtype in [F32, I32, F16] {
            let (zeros, ones) =
                (Tensor::zeros(gpu, &[3], dtype).unwrap(), Tensor::ones(gpu, &[3000], dtype).unwrap());
            assert_eq!(
                reals(&Scatter::add(&zeros, 0, &thirds, &ones).run().unwrap()),
                [1000.0; 3],
                "{dtype}"
            );
        }
        let (zeros, same) = (Tensor::zeros(gpu, &[3], F32).unwrap(), tensor(gpu, &[1; 3], &[3], I64));
        let last = Scatter::set(&zeros, 0, &same, tensor(gpu, &[5, 6, 7], &[3], F32)).run().unwrap();
        assert_eq!(reals(&last), [0.0, 7.0, 0.0]);
    }
}

#[test]
fn a_long_sum_is_accurate_rounds_once_and_repeats_its_bits() {
    let (gpu, len) = (Profile::Native.gpu(), 300_000);
    let same = Tensor::zeros(gpu, &[len], I64).unwrap();
    // Added one by one, these would stall at 256 in f16, and be 0.3% off in f32.
    for (dtype, share) in [(F16, 1e-3), (F32, 1e-5)] {
        let start = Tensor::ones(gpu, &[2], dtype).unwrap();
        assert_near(&Scatter::add(&start, 0, &same, 0.1).run().unwrap(), &[30_001.0, 1.0], share);
    }
    let values = Tensor::normal(gpu, &[len], 1, F32).unwrap();
    let indices = (values.expr().abs() * 1e4).cast(I64).remainder(5).run().unwrap();
    let sums = Scatter::add(&Tensor::zeros(gpu, &[5], F32).unwrap(), 0, &indices, &values);
    assert_eq!(sums.run().unwrap().to_bytes().unwrap(), sums.run().unwrap().to_bytes().unwrap());
}

#[test]
fn integer_sums_take_atomics_and_carry_into_the_high_word() {
    let (gpu, len) = (Profile::Native.gpu(), 100_003);
    // The bins fit a workgroup with room to spare, only just, and not at all.
    for (bins, has_own) in [(7, true), (1500, true), (20_000, false)] {
        let indices =
            Tensor::arange(gpu, 0, len, 1, I32).unwrap().remainder(bins).unwrap().cast(U16).unwrap();
        let start = Tensor::full(gpu, &[bins], -5, I64).unwrap();
        let sums = Scatter::add(&start, 0, &indices, u32::MAX);
        let last = sums.explain().unwrap().kernels.pop().unwrap();
        assert_eq!((&*last.name, last.variant.contains("BINS")), ("scatter/add", has_own));
        let expected = (0..bins).map(|bin| (len - bin).div_ceil(bins) as i64 * i64::from(u32::MAX) - 5);
        assert!(sums.run().unwrap().to_vec::<i64>().unwrap().into_iter().eq(expected));
    }
}

#[test]
fn one_row_or_one_value_is_set_without_a_sort() {
    let gpu = Profile::Native.gpu();
    let (cache, at) = (counting(gpu, &[3, 2]), tensor(gpu, &[-2], &[1], I64));
    let update = Scatter::set(&cache, 0, &at, tensor(gpu, &[8, 9], &[2], F32));
    assert_eq!(kernels(update.explain_into(&cache)), ["scatter/put"]);
    update.run_into(&cache).unwrap();
    assert_eq!(reals(&cache), [0.0, 1.0, 8.0, 9.0, 4.0, 5.0]);
}

#[test]
fn the_target_may_be_its_own_indices_and_values() {
    let x = tensor(Profile::Native.gpu(), &[2, 0, 0, 1], &[4], I32);
    Scatter::add(&x, 0, &x, x.flip(0).unwrap()).run_into(&x).unwrap();
    assert_eq!(reals(&x), [2.0, 2.0, 1.0, 1.0]);
}

#[test]
fn extremes_saturate() {
    for gpu in gpus() {
        let (fives, both) = (tensor(gpu, &[5, 5], &[2], U8), tensor(gpu, &[0, 1], &[2], I64));
        let values = tensor(gpu, &[-1, 300], &[2], I32);
        assert_eq!(reals(&Scatter::max(&fives, 0, &both, &values).run().unwrap()), [5.0, 255.0]);
        assert_eq!(reals(&Scatter::min(&fives, 0, &both, &values).run().unwrap()), [0.0, 5.0]);
        assert_eq!(reals(&Scatter::min(&fives, 0, &both, -1).run().unwrap()), [0.0; 2]);
        let highest = Tensor::full(gpu, &[2], u64::MAX, U64).unwrap();
        assert_eq!(
            Scatter::max(&both, 0, &both, &highest).run().unwrap().to_vec::<i64>().unwrap(),
            [i64::MAX; 2]
        );
    }
}

#[test]
fn a_negative_label_is_outside_when_those_are_skipped() {
    for (gpu, dtype) in gpus().into_iter().zip([I32, F32, U8]) {
        let (zeros, labels) =
            (Tensor::zeros(gpu, &[3], dtype).unwrap(), tensor(gpu, &[0, -1, 1, -3, 1], &[5], I8));
        assert_eq!(
            reals(&Scatter::add(&zeros, 0, &labels, 1).skip_outside().run().unwrap()),
            [1.0, 2.0, 0.0]
        );
        assert_eq!(
            reals(&Scatter::set(&zeros, 0, &labels, 1).skip_outside().run().unwrap()),
            [1.0, 1.0, 0.0]
        );
        assert_eq!(reals(&Scatter::add(&zeros, 0, &labels, 1).run().unwrap()), [2.0, 2.0, 1.0]);
    }
}

#[test]
fn refusals() {
    let gpu = Profile::Native.gpu();
    let (x, indices) = (counting(gpu, &[2, 3]), tensor(gpu, &[0, 1], &[2], I64));
    assert_refused!(Scatter::set(&x, -3, &indices, 1).run(), Axis, "scatter set");
    assert_refused!(Scatter::add(&x, 0, &x, 1).run(), DTypeMismatch, "scatter add", "any integer dtype");
    assert_refused!(Scatter::max(&x, 0, &indices.select(0, 0).unwrap(), 1).run(), ShapeMismatch, "1-d");
    assert_refused!(
        Scatter::min(&x, 0, &indices.unsqueeze(0).unwrap(), 1).run(),
        ShapeMismatch,
        "the indices have shape [1, 2] where the target has [2, 3]"
    );
    assert_refused!(
        Scatter::set(&x, 1, &indices, &x).run(),
        ShapeMismatch,
        "the values have shape [2, 3]",
        "target of [2, 3]",
        "take [2, 2]"
    );
    assert_refused!(Scatter::add(&indices, 0, &indices, 2.0).run(), ResultDType, "f32", "cast() the values");
    assert_refused!(Scatter::set(&indices.cast(U8).unwrap(), 0, &indices, 300).run(), ScalarValue, "300");
    assert_refused!(Scatter::set(&x, 0, &indices, 1).dtype(I32).run(), ResultDType);
    let nothing = Scatter::add(&x.narrow(0, 0, 0).unwrap(), 0, &indices, 1);
    assert_refused!(nothing.run(), EmptyAxis, "scatter add");
    assert_eq!(nothing.skip_outside().run().unwrap().shape(), [0, 3]);
    let endless = indices.select(0, 0).unwrap().broadcast_to(&[1 << 55]).unwrap();
    for target in [&x, &indices] {
        assert_refused!(Scatter::add(target, 0, &endless, 1).run(), TooManyPieces);
    }
}
