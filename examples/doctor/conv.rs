//! Convolutions and pools through each of their kernels, against plain loops.

use widetile::DType::{self, *};
use widetile::ops::{Conv, Pool};
use widetile::{Gpu, Pad, Result, Tensor};

use crate::{pattern, tell};

const SIDE: usize = 41;

pub fn check(gpu: &Gpu) -> Result<bool> {
    println!("\nconvolutions, pools and padding");
    let mut are_right = true;
    for dtype in [F32, F16, BF16] {
        are_right &= tell([
            (&format!("{dtype}, 16 channels"), convolution(gpu, dtype, [1, 16, 40], false)?),
            (&format!("{dtype}, 16 channels last"), convolution(gpu, dtype, [1, 16, 40], true)?),
            (&format!("{dtype}, 3 channels"), convolution(gpu, dtype, [1, 3, 40], false)?),
            (&format!("{dtype}, depthwise"), convolution(gpu, dtype, [48, 1, 1], false)?),
        ]);
    }
    let x = pattern::tensor(gpu, &[48, SIDE, SIDE], F32, 0)?;
    let max = |at| taps(at).flatten().max().unwrap_or(0) as f32;
    let mean = |at| taps(at).flatten().sum::<i64>() as f32 / taps(at).flatten().count() as f32;
    let is = |pool: Pool, expected: &dyn Fn(usize) -> f32| {
        let found = pool.stride(1).padding(1).run()?.to_vec::<f32>()?;
        Result::<_>::Ok(found.into_iter().eq((0..x.elements() as usize).map(expected)))
    };
    let with_nan = Tensor::from_slice(gpu, &[1.0, f32::NAN, f32::NEG_INFINITY, f32::NEG_INFINITY], &[4])?;
    let special = Pool::max(&with_nan, [2]).run()?.to_vec::<f32>()?;
    let infinite = Tensor::from_slice(gpu, &[f32::INFINITY, 1.0], &[2])?.broadcast_to(&[16, 16, 2])?;
    let spread =
        Conv::transposed(&Tensor::ones(gpu, &[1, 16, 200], F32)?, &infinite).run()?.to_vec::<f32>()?;
    let reflected = Tensor::from_slice(gpu, &[1, 2, 3], &[3])?.pad(0, 1, 5, Pad::Reflect)?.to_vec::<i32>()?;
    Ok(are_right
        & tell([
            ("max pool", is(Pool::max(&x, [3, 3]), &max)?),
            ("mean pool", is(Pool::mean(&x, [3, 3]).skip_padding(), &mean)?),
            ("max pool of NaN and infinity", special[0].is_nan() && special[1] == f32::NEG_INFINITY),
            ("transposed, by an infinite weight", spread[199..201] == [f32::INFINITY, 16.0]),
            ("reflection", reflected == [2, 1, 2, 3, 2, 1, 2, 3, 2]),
        ]))
}

/// The 3 x 3 values around element `at` of the pattern, in planes of `SIDE` x `SIDE`. The padding has none.
fn taps(at: usize) -> impl Iterator<Item = Option<i64>> {
    (0..9).map(move |tap| {
        let inside = |index: usize| (1..=SIDE).contains(&index);
        (inside(at / SIDE % SIDE + tap / 3) && inside(at % SIDE + tap % 3))
            .then(|| pattern::value(0, (at + tap / 3 * SIDE + tap % 3 - SIDE - 1) as u64))
    })
}

/// Two images, with so many groups, and channels and filters in each.
fn convolution(
    gpu: &Gpu,
    dtype: DType,
    [groups, channels, filters]: [usize; 3],
    is_channels_last: bool,
) -> Result<bool> {
    let mut x = pattern::tensor(gpu, &[2, groups * channels, SIDE, SIDE], dtype, 0)?;
    if is_channels_last {
        x = x.permute(&[0, 2, 3, 1])?.copy()?.permute(&[0, 3, 1, 2])?;
    }
    let w = pattern::tensor(gpu, &[groups * filters, channels, 3, 3], dtype, 1)?;
    let found = Conv::new(&x, &w).padding(1).groups(groups).then(|y| (y + 1).maximum(0)).dtype(F32).run()?;
    let expected = |at: usize| {
        let (plane, pixel) = (at / (SIDE * SIDE), at % (SIDE * SIDE));
        let inputs = (0..channels)
            .flat_map(|channel| taps((plane / filters * channels + channel) * SIDE * SIDE + pixel));
        let weights = (plane % (groups * filters) * channels * 9..).map(|at| pattern::value(1, at as u64));
        (inputs.zip(weights).filter_map(|(input, weight)| Some(input? * weight)).sum::<i64>() + 1).max(0)
            as f32
    };
    Ok(found.to_vec::<f32>()?.into_iter().eq((0..found.elements() as usize).map(expected)))
}
