//! The rules of convolutions, pools and padding, and the faults that other libraries have shipped in them.

use std::collections::HashMap;

use widetile::DType::{self, *};
use widetile::ops::{Conv, Pool};
use widetile::{Gpu, Pad, Tensor};

use crate::support::devices::{Profile, alone, four_bindings, gpus};
use crate::support::draw::Draw;
use crate::support::numbers::Number;
use crate::support::reference::Array;
use crate::support::windows::{Convolution, Pooling, Slide};
use crate::support::{assert_near, assert_refused, counting, kernels, pattern, reals, tensor};

fn line(gpu: &Gpu, values: &[f64]) -> Tensor {
    tensor(gpu, values, &[1, 1, values.len()], F32)
}

fn ones(shape: &[usize]) -> Tensor {
    Tensor::ones(Profile::Native.gpu(), shape, F32).unwrap()
}

#[test]
fn each_group_has_its_own_filters() {
    for gpu in gpus() {
        let (x, w) =
            (tensor(gpu, &[1, 10], &[1, 2, 1, 1], F32), tensor(gpu, &[1, 2, 3, 4, 5, 6], &[6, 1, 1, 1], F32));
        assert_eq!(reals(&Conv::new(&x, &w).groups(2).run().unwrap()), [1.0, 2.0, 3.0, 40.0, 50.0, 60.0]);
    }
}

#[test]
fn uneven_padding_stays_on_its_own_side() {
    for gpu in gpus() {
        let conv =
            Conv::new(&line(gpu, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), &line(gpu, &[1.0, 10.0, 100.0])).stride(2);
        assert_eq!(reals(&conv.clone().padding_after(1).run().unwrap()), [321.0, 543.0, 65.0]);
        assert_eq!(reals(&conv.padding(1).padding_after(0).run().unwrap()), [210.0, 432.0, 654.0]);
    }
}

#[test]
fn output_padding_keeps_what_the_padding_would_cut_off() {
    for gpu in gpus() {
        let conv = Conv::transposed(&line(gpu, &[1.0, 2.0, 3.0]), &line(gpu, &[1.0, 10.0, 100.0]));
        let result = conv.stride(2).padding(1).output_padding(1).run().unwrap();
        assert_eq!(reals(&result), [10.0, 102.0, 20.0, 203.0, 30.0, 300.0]);
    }
}

#[test]
fn a_transposed_weight_of_infinity_reaches_only_its_own_results() {
    for gpu in gpus() {
        // These take the general kernel, the direct one and the tiles.
        for (channels, filters, len, dtype) in
            [(1, 1, 2, F32), (1, 2, 30_000, F32), (16, 16, 200, F16), (16, 16, 200, BF16)]
        {
            let x = Tensor::ones(gpu, &[1, channels, len], dtype).unwrap();
            let w = tensor(gpu, &[f64::INFINITY, 1.0, 2.0], &[3], dtype)
                .broadcast_to(&[channels, filters, 3])
                .unwrap();
            let out = Tensor::ones(gpu, &[1, filters, len + 2], F32).unwrap();
            Conv::transposed(&x, &w).then(|y| y + &out).run_into(&out).unwrap();
            let ends = [3 * channels + 1, 2 * channels + 1].map(|sum| sum as f64);
            let expected = [&vec![f64::INFINITY; len][..], &ends].concat().repeat(filters);
            assert_eq!(reals(&out), expected);
            assert_eq!(reals(&Conv::transposed(&x, &w).then(|y| y + 1).run().unwrap()), expected);
        }
    }
}

#[test]
fn a_mean_pool_of_a_long_window_keeps_its_bound() {
    let constant = |gpu, shape: &[usize]| Tensor::full(gpu, shape, 0.528, F32).unwrap();
    let value = f64::from(0.528f32);
    let means = Pool::mean(&constant(Profile::Native.gpu(), &[100, 100]), [32, 32]).stride(1).run().unwrap();
    assert_near(&means, &[value; 69 * 69], 4e-6);
    let long = constant(Profile::Lowered.gpu(), &[1]).broadcast_to(&[1 << 26]).unwrap();
    assert_near(&Pool::mean(&long, [1 << 26]).run().unwrap(), &[value], 4e-6);
}

#[test]
fn broadcast_filters_are_not_expanded() {
    let (x, w) = (ones(&[1, 2048, 8, 8]), ones(&[1]).broadcast_to(&[2048, 2048, 3, 3]).unwrap());
    assert!(Conv::new(&x, &w).explain().unwrap().scratch_bytes < 16 << 20);
}

#[test]
fn the_strides_of_the_input_and_the_filter_count() {
    for gpu in gpus() {
        let x = counting(gpu, &[1, 1, 3, 3]).transpose(2, 3).unwrap();
        let w = counting(gpu, &[1, 1, 2, 2, 2]).select(4, 1).unwrap();
        assert_eq!(reals(&Conv::new(&x, &w).run().unwrap()), [42.0, 90.0, 58.0, 106.0]);
    }
}

#[test]
fn ceil_mode_drops_a_window_that_starts_in_the_padding() {
    for gpu in gpus() {
        let pool = Pool::max(&line(gpu, &[-1.0, -2.0, -3.0]), [2]).stride(2).padding(1).ceil_mode();
        assert_eq!(reals(&pool.run().unwrap()), [-1.0, -2.0]);
    }
}

#[test]
fn a_max_pool_keeps_nan_and_minus_infinity() {
    let (nan, lowest) = (f64::NAN, f64::NEG_INFINITY);
    for gpu in gpus() {
        // The longer line takes the kernel that is written out.
        for repeats in [1, 20_000] {
            let x = line(gpu, &[1.0, nan, nan, 1.0, lowest, lowest].repeat(repeats));
            assert_near(&Pool::max(&x, [2]).run().unwrap(), &[nan, nan, lowest].repeat(repeats), 0.0);
        }
    }
}

#[test]
fn a_mean_pool_counts_its_padding_and_not_what_hangs_over() {
    let pool = Pool::mean(&line(Profile::Native.gpu(), &[6.0, 12.0, 24.0, 48.0]), [3])
        .stride(2)
        .padding(1)
        .ceil_mode();
    assert_eq!(reals(&pool.run().unwrap()), [6.0, 28.0, 24.0]);
    assert_eq!(reals(&pool.skip_padding().run().unwrap()), [9.0, 28.0, 48.0]);
}

#[test]
fn mean_pools_of_huge_finite_values_do_not_overflow() {
    let (huge, tiny) = (2f64.powi(127), 2f64.powi(-100));
    for gpu in gpus() {
        for repeats in [1, 20_000] {
            let x = line(gpu, &[huge, huge, tiny, tiny, huge, f64::INFINITY].repeat(repeats));
            assert_eq!(
                reals(&Pool::mean(&x, [2]).run().unwrap()),
                [huge, tiny, f64::INFINITY].repeat(repeats)
            );
        }
    }
}

#[test]
fn padding_wider_than_the_axis_keeps_its_period() {
    for gpu in gpus() {
        let x = Tensor::from_slice(gpu, &[1, 2, 3], &[3]).unwrap();
        let padded = |before, after, mode| x.pad(0, before, after, mode).unwrap().to_vec::<i32>().unwrap();
        assert_eq!(padded(7, 2, Pad::Wrap), [3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2]);
        assert_eq!(padded(1, 9, Pad::Reflect), [2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3, 2]);
        assert_eq!(padded(1, 9, Pad::Symmetric), [1, 1, 2, 3, 3, 2, 1, 1, 2, 3, 3, 2, 1]);
        assert_eq!(
            x.narrow(0, 1, 1).unwrap().pad(0, 2, 1, Pad::Reflect).unwrap().to_vec::<i32>().unwrap(),
            [2; 4]
        );
    }
}

#[test]
fn integers_are_exact_and_widen_as_in_matmul() {
    let gpu = Profile::Native.gpu();
    for (len, dtype) in [(66_051, U32), (66_052, U64)] {
        let x = Tensor::full(gpu, &[1, 1, len], 255, U8).unwrap();
        let sum = Conv::new(&x, &x).run().unwrap();
        assert_eq!((sum.dtype(), reals(&sum)), (dtype, vec![255.0 * 255.0 * len as f64]));
    }
    let x = Tensor::from_slice(gpu, &[(1i64 << 53) + 1, 1], &[1, 1, 2]).unwrap();
    let w = Tensor::from_slice(gpu, &[3i8, -1], &[1, 1, 2]).unwrap();
    assert_eq!(Conv::new(&x, &w).run().unwrap().to_vec::<i64>().unwrap(), [(3 << 53) + 2]);
}

#[test]
fn empty_tensors_give_empty_results_or_zeros() {
    let w = ones(&[2, 3, 2]);
    assert_eq!(Conv::new(&ones(&[0, 3, 5]), &w).run().unwrap().shape(), [0, 2, 4]);
    assert_eq!(Conv::new(&ones(&[1, 3, 5]), &ones(&[0, 3, 2])).run().unwrap().shape(), [1, 0, 4]);
    assert_eq!(
        reals(&Conv::new(&ones(&[1, 0, 3]), &ones(&[1, 0, 2])).then(|y| y + 1).run().unwrap()),
        [1.0; 2]
    );
    assert_eq!(
        reals(&Conv::transposed(&ones(&[1, 0, 2]), &ones(&[0, 1, 2])).stride(2).run().unwrap()),
        [0.0; 4]
    );
    assert_eq!(reals(&Conv::new(&ones(&[1, 3, 0]), &w).padding(1).run().unwrap()), [0.0; 2]);
    assert_eq!(Pool::max(&ones(&[0, 4]), [2]).run().unwrap().shape(), [0, 2]);
    assert_eq!(reals(&ones(&[0]).pad(0, 1, 1, Pad::Constant(7.into())).unwrap()), [7.0; 2]);
    assert_eq!(ones(&[0, 2]).pad(1, 1, 1, Pad::Wrap).unwrap().shape(), [0, 4]);
}

#[test]
fn huge_strides_paddings_and_dilations_do_not_wrap() {
    let (gpu, far) = (Profile::Native.gpu(), 1 << 40);
    let (x, w) = (line(gpu, &[1.0, 2.0, 3.0]), line(gpu, &[10.0, 100.0]));
    assert_eq!(reals(&Conv::new(&x, &w).stride(usize::MAX).run().unwrap()), [210.0]);
    assert_eq!(reals(&Conv::new(&x, &w).stride(far).padding(far).run().unwrap()), [0.0, 210.0, 0.0]);
    assert_eq!(
        reals(&Conv::new(&x, &w).dilation(far).padding(far).padding_after(0).run().unwrap()),
        [100.0, 200.0, 300.0]
    );
    let mean = Pool::mean(&x, [2]).stride(1).dilation(far).padding_after(far);
    assert_eq!(reals(&mean.run().unwrap()), [0.5, 1.0, 1.5]);
    assert_eq!(reals(&mean.skip_padding().run().unwrap()), [1.0, 2.0, 3.0]);
    let long = line(gpu, &[2.0]).broadcast_to(&[1, 1, 2 * far + 1]).unwrap();
    assert_eq!(
        reals(&Conv::new(&long, &w).stride(far).padding_after(1).run().unwrap()),
        [220.0, 220.0, 20.0]
    );
    let spread = Conv::transposed(&x, &w).stride(far).padding(far - 1).padding_after(far - 1);
    assert_eq!(reals(&spread.run().unwrap()), [0.0, 20.0, 200.0, 0.0]);

    let sparse = Conv::transposed(&x, &w).stride(400_000).run().unwrap();
    assert_eq!((sparse.shape()[2], reals(&sparse.sum(..).unwrap())), (800_002, vec![660.0]));

    assert_refused!(Conv::new(&x, &w).padding(usize::MAX).run(), AxisLength);
    assert_refused!(Conv::transposed(&x, &w).stride(1 << 60).run(), TooManyElements);
    assert_refused!(Pool::max(&x, [usize::MAX]).dilation(usize::MAX).run(), InvalidOption, "the window");
    assert_refused!(Pool::max(&x, [1 << 50]).padding(1 << 49).run(), TooManyPieces);
    assert_refused!(x.pad(2, usize::MAX, usize::MAX, Pad::Edge), TooManyElements);
}

#[test]
fn a_bad_option_is_named() {
    let (x, w) = (ones(&[1, 4, 5, 5]), ones(&[6, 4, 3, 3]));
    let (conv, transposed) = (|| Conv::new(&x, &w), || Conv::transposed(&x, &ones(&[4, 2, 3, 3])));
    assert_refused!(conv().stride([1, 0]).run(), InvalidOption, "conv: stride is 0");
    assert_refused!(conv().dilation(0).run(), InvalidOption, "dilation is 0");
    assert_refused!(conv().groups(0).run(), InvalidOption, "groups is 0");
    assert_refused!(conv().groups(3).run(), InvalidOption, "groups is 3", "4 channels");
    assert_refused!(conv().groups(4).run(), InvalidOption, "groups is 4", "6 filters");
    assert_refused!(conv().groups(2).run(), ShapeMismatch, "C / groups");
    assert_refused!(conv().padding([1, 1, 1]).run(), InvalidOption, "padding is [1, 1, 1]", "2 spatial axes");
    assert_refused!(conv().padding_after(&[1][..]).run(), InvalidOption, "padding_after is [1]");
    assert_refused!(conv().dilation([1, 3]).run(), InvalidOption, "the window spans 7", "axis 1 has only 5");
    assert_refused!(conv().output_padding(0).run(), InvalidOption, "output_padding is only for");
    assert_refused!(Conv::new(&x, &ones(&[6, 4, 0, 3])).run(), InvalidOption, "the window is [0, 3]");
    assert_refused!(Conv::new(&x, &ones(&[6, 4, 3])).run(), ShapeMismatch, "rank");
    assert_refused!(Conv::new(&ones(&[5, 5]), &ones(&[3, 3])).run(), ShapeMismatch, "1 to 3 spatial axes");
    assert_refused!(conv().dtype(I32).run(), ResultDType);
    assert_refused!(conv().then(|y| y + ones(&[6])).run(), ShapeMismatch, "then()");
    assert_refused!(Conv::transposed(&x, &w).run(), ShapeMismatch, "[C, F / groups, ..]");
    assert_refused!(transposed().stride(2).output_padding(2).run(), InvalidOption, "output_padding is 2");
    assert_refused!(transposed().padding(4).run(), InvalidOption, "padding takes 4 and 4");
    assert_eq!(transposed().dilation(3).output_padding(2).run().unwrap().shape(), [1, 2, 13, 13]);

    assert_refused!(Pool::max(&x, [2, 2]).stride(0).run(), InvalidOption, "max pool: stride is 0");
    assert_refused!(Pool::mean(&x, [2, 2]).stride([1]).run(), InvalidOption, "mean pool: stride is [1]");
    assert_refused!(Pool::max(&x, [6, 2]).run(), InvalidOption, "the window spans 6");
    assert_refused!(Pool::max(&x, [1; 4]).run(), InvalidOption, "the window is [1, 1, 1, 1]");
    assert_refused!(Pool::max(&x, []).run(), InvalidOption, "the window is []");
    assert_refused!(Pool::max(&x, [2, 2]).padding(2).run(), InvalidOption, "padding is 2");
    assert_refused!(
        Pool::max(&x, [2, 2]).dilation(2).padding_after(3).run(),
        InvalidOption,
        "padding_after is 3"
    );
    assert_refused!(Pool::max(&ones(&[0]), [2]).padding(1).run(), EmptyAxis);
    assert_refused!(Pool::mean(&x, [2]).dtype(I32).run(), ResultDType);
    assert_refused!(x.pad(4, 1, 1, Pad::Edge), Axis);
    assert_refused!(ones(&[0]).pad(0, 1, 0, Pad::Wrap), EmptyAxis);
    assert_refused!(x.cast(U8).unwrap().pad(0, 1, 1, Pad::Constant((-1).into())), ScalarValue);
}

#[test]
fn a_convolution_may_write_over_its_input() {
    for gpu in gpus() {
        let x = counting(gpu, &[1, 1, 3000]);
        Conv::new(&x, &line(gpu, &[1.0, 0.0, 0.0])).padding(1).then(|y| y + &x).run_into(&x).unwrap();
        assert_eq!(reals(&x), Vec::from_iter((0..3000).map(|at| f64::from((2 * at - 1).max(0)))));
    }
}

#[test]
fn a_bad_index_in_then_is_reported_and_no_other() {
    let gpu = &Profile::Native.in_turn();
    let table = counting(gpu, &[28]);
    for filters in [1, 16] {
        let [x, w] = [[2, 3, 51, 51], [filters, 3, 3, 3]].map(|shape| Tensor::ones(gpu, &shape, I8).unwrap());
        // Only results that do not exist have sums under 12.
        let looked_up = |less: i32| {
            Conv::new(&x, &w)
                .padding(1)
                .then(|y| table.at([y.clone().lt(12).if_else(99, y - less)]).cast(I32))
        };
        assert_eq!(reals(&looked_up(0).run().unwrap())[..2], [12.0, 18.0]);
        assert_refused!(looked_up(-1).run().and_then(|result| result.to_bytes()), Index, "28");
        _ = gpu.sync();
    }
}

#[test]
fn a_layer_is_one_kernel_and_stores_no_patches() {
    let gpu = Profile::Native.gpu();
    let (x, bias) = (Tensor::zeros(gpu, &[4, 64, 56, 56], F16).unwrap(), ones(&[64, 1, 1]));
    let w = Tensor::zeros(gpu, &[64, 3, 3, 64], F16).unwrap().permute(&[0, 3, 1, 2]).unwrap();
    let plan = Conv::new(&x, &w).padding(1).then(|y| (y + &bias).maximum(0)).explain().unwrap();
    assert_eq!((plan.kernels.len(), plan.scratch_bytes), (1, 0), "{plan}");
    assert_eq!(kernels(Conv::new(&x, &ones(&[64, 1, 3, 3])).groups(64).explain()), ["conv/direct"]);
}

fn whole_numbers(draw: &mut Draw, shape: &[usize], dtype: DType) -> (Array, Tensor) {
    let array = Array::from_fn(shape, dtype, |_| Number::Whole(draw.rng.i128(-3..4)));
    let tensor = draw.place(&array).tensor;
    (array, tensor)
}

#[test]
fn results_of_very_many_terms_are_cut_between_those() {
    for (seed, channels, filters, slide) in [
        (0, 5000, 9, Slide::new(3, 1, 1)),
        (1, 12_000, 9, Slide::new(3, 1, 1)),
        (3, 1, 2, Slide::new(300_000, 2, 5)),
    ] {
        let (draw, call) =
            (&mut Draw::new(seed), Convolution { slides: vec![slide], groups: 1, is_transposed: false });
        let (x, input) = whole_numbers(draw, &[1, channels, slide.taps + 2], F32);
        let (w, weights) = whole_numbers(draw, &call.filter_shape(channels, filters), F32);
        let expected = Vec::from_iter(call.expected(&x, &w, F32).1.iter().map(|sum| sum.value.real()));
        assert_eq!(reals(&call.call(&input, &weights).run().unwrap()), expected);
    }
    for (seed, dtype, is_max) in
        [(0, I8, true), (1, F32, true), (1, F32, false), (2, I64, true), (2, I16, false)]
    {
        let slides = vec![Slide::new(530, 400, 100); 2];
        let (draw, call) =
            (&mut Draw::new(seed), Pooling { slides, is_max, ceil_mode: true, skips_padding: true });
        // One in a million is the largest, so that no part of a window knows its result.
        let x = Array::from_fn(&[600, 700], dtype, |_| {
            Number::Whole(-(draw.rng.u32(1..1 << 20).ilog2() as i128))
        });
        Array::of(&call.call(&draw.place(&x).tensor).run().unwrap()).assert_is(&call.expected(&x).1);
    }
}

#[test]
fn four_bindings_are_enough() {
    let gpu = four_bindings();
    for (dtype, filters) in [(F32, 2), (BF16, 12)] {
        let [x, w] =
            [[1, 16, 20, 20], [filters, 16, 3, 3]].map(|shape| Tensor::ones(gpu, &shape, dtype).unwrap());
        let [a, b] = [2, 3].map(|value| Tensor::full(gpu, &[filters, 1, 1], value, F32).unwrap());
        assert_eq!(
            reals(&Conv::new(&x, &w).then(|y| y / &a + &b).run().unwrap()),
            vec![75.0; filters * 18 * 18]
        );
    }
}

/// Checks every element of one image of f16. `expected` takes a plane, a row and a column. The input is a pattern, so
/// rows that lie 26 apart are alike, away from the borders.
#[track_caller]
fn assert_image(result: &Tensor, expected: impl Fn(usize, usize, usize) -> i64) {
    let &[1, planes, rows, cols] = result.shape() else { panic!("{result:?}") };
    for plane in 0..planes {
        let (mut known, block) = (HashMap::new(), ((15 << 20) / cols).max(1));
        for first in (0..rows).step_by(block) {
            let part =
                result.select(1, plane as isize).unwrap().narrow(1, first, block.min(rows - first)).unwrap();
            for (row, found) in (first..).zip(part.to_bytes().unwrap().chunks(2 * cols)) {
                let like = if (2..rows - 2).contains(&row) { 2 + (row - 2) % 26 } else { row };
                let right = known
                    .entry(like)
                    .or_insert_with(|| pattern::bytes(F16, (0..cols).map(|col| expected(plane, like, col))));
                assert!(found == *right, "plane {plane}, row {row}");
            }
        }
    }
}

/// A 3 x 3 convolution, a transposed one and a pool, on one image of so many `channels` and this `side`.
fn one_large_image(gpu: &Gpu, channels: usize, side: usize) {
    let w = pattern::tensor(gpu, &[channels, channels, 3, 3], F16, 1).unwrap();
    let weight = |outer: usize, inner: usize, tap: usize| {
        pattern::value(1, ((outer * channels + inner) * 9 + tap) as u64)
    };
    let pixel = |side: usize, channel: usize, [row, col]: [Option<usize>; 2]| {
        let (row, col) = (row.filter(|&row| row < side)?, col.filter(|&col| col < side)?);
        Some(pattern::value(0, ((channel * side + row) * side + col) as u64))
    };
    let terms = || (0..channels).flat_map(|channel| (0..9).map(move |tap| (channel, tap)));
    let around =
        |row: usize, col: usize, tap: usize| [row + tap / 3, col + tap % 3].map(|at| at.checked_sub(1));

    let x = pattern::tensor(gpu, &[1, channels, side, side], F16, 0).unwrap();
    assert_image(&Conv::new(&x, &w).padding(1).run().unwrap(), |filter, row, col| {
        terms()
            .filter_map(|(channel, tap)| {
                Some(pixel(side, channel, around(row, col, tap))? * weight(filter, channel, tap))
            })
            .sum()
    });
    assert_image(&Pool::max(&x, [3, 3]).stride(1).padding(1).run().unwrap(), |channel, row, col| {
        (0..9).filter_map(|tap| pixel(side, channel, around(row, col, tap))).max().unwrap()
    });

    let half = side.div_ceil(2);
    let x = pattern::tensor(gpu, &[1, channels, half, half], F16, 0).unwrap();
    let source = |at: usize, tap: usize| (at + 1).checked_sub(tap).filter(|at| at % 2 == 0).map(|at| at / 2);
    assert_image(&Conv::transposed(&x, &w).stride(2).padding(1).run().unwrap(), |filter, row, col| {
        let term = |(channel, tap)| {
            Some(
                pixel(half, channel, [source(row, tap / 3), source(col, tap % 3)])?
                    * weight(channel, filter, tap),
            )
        };
        terms().filter_map(term).sum()
    });
}

fn one_long_padding(gpu: &Gpu, rows: usize) {
    const COLS: usize = 13 * 101;
    let padded = pattern::tensor(gpu, &[13], I8, 0).unwrap().pad(0, 26, rows * COLS - 39, Pad::Wrap).unwrap();
    let wrong = pattern::wrong_rows(
        &padded.reshape(&[rows, COLS]).unwrap(),
        |_| [0, 0],
        |_, col| pattern::value(0, col),
        drop,
    );
    assert_eq!(wrong.unwrap(), 0);
}

#[test]
fn one_image_larger_than_a_binding() {
    let gpu = Profile::Lowered.gpu();
    one_large_image(gpu, 1, 301);
    one_large_image(gpu, 16, 75);
    one_long_padding(gpu, 100);
}

/// They need 20 GB of GPU memory: `cargo test -p widetile --release --test suite conv::full -- --ignored`.
mod full {
    use super::*;

    #[test]
    #[ignore = "needs many gigabytes"]
    fn one_plane_past_2_to_the_32() {
        alone(|gpu| one_large_image(gpu, 1, 65_601));
    }

    #[test]
    #[ignore = "needs many gigabytes"]
    fn one_image_of_16_channels_past_2_to_the_32() {
        alone(|gpu| one_large_image(gpu, 16, 16_403));
    }

    #[test]
    #[ignore = "needs many gigabytes"]
    fn a_padding_past_2_to_the_32() {
        alone(|gpu| one_long_padding(gpu, 3_272_000));
    }
}
