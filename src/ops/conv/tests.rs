//! The loader of patches on each tile, and the direct kernel's large tiles, whatever this device would choose.

use std::sync::Arc;

use super::Conv;
use crate::DType::{self, *};
use crate::device::speeds::{Speeds, Tile};
use crate::device::thresholds::conv::{STEM_ON_MATRICES, STEM_ON_REGISTERS};
use crate::device::{Class, Profile};
use crate::kernel::Recorder;
use crate::ops::matmul::{Patches, Plan, Unit, tiles};
use crate::run::{known, record, run_untested};
use crate::{Gpu, Tensor};

#[test]
fn the_loaders_divisions_are_exact() {
    let most = Patches::MAX_DEPTH as u32;
    for divisor in 1..=most {
        let (multiplier, shift) = Patches::reciprocal(divisor as usize);
        // The error grows with the dividend, and shows first just below a multiple of the divisor.
        let last_multiple = most / divisor * divisor;
        for dividend in [divisor - 1, divisor % most, last_multiple - 1, last_multiple % most, most - 1] {
            assert_eq!(dividend.checked_mul(multiplier).unwrap() >> shift, dividend / divisor);
        }
    }
}

/// A layer of two images with a padding of 1, in whole numbers, so that its sums are exact.
#[derive(Clone, Copy, Debug)]
struct Layer {
    channels: usize,
    filters: usize,
    groups: usize,
    sides: [usize; 2],
    window: usize,
    is_channels_last: bool,
}

impl Layer {
    fn check(self, gpu: &Gpu, profile: &Profile, dtype: DType, forced: Option<Plan>, kernel: &str) {
        let (Self { channels, filters, groups, sides: [height, width], window, .. }, mut rng) =
            (self, fastrand::Rng::with_seed(0));
        let shapes = [[2, groups * channels, height, width], [groups * filters, channels, window, window]];
        let [x, w] = shapes.map(|shape| Vec::from_iter((0..shape.iter().product()).map(|_| rng.i32(-4..5))));
        let [mut input, weights] = [(&x, shapes[0]), (&w, shapes[1])]
            .map(|(values, shape)| Tensor::from_slice(gpu, values, &shape).unwrap().cast(dtype).unwrap());
        if self.is_channels_last {
            input = input.permute(&[0, 2, 3, 1]).unwrap().copy().unwrap().permute(&[0, 3, 1, 2]).unwrap();
        }
        let conv = Conv::new(&input, &weights).padding(1).groups(groups).dtype(F32).on_tile(forced);
        let recorder = || Recorder::new("test", profile.clone(), known(gpu));
        let (checked, planned) = (conv.checked(None).unwrap(), recorder());
        record(&checked.as_op(), &planned, None).unwrap();
        assert!(planned.finish().kernels.iter().any(|each| each.variant.template == kernel), "{self:?}");

        let result = run_untested(&checked.as_op(), recorder()).unwrap();
        let [rows, cols] = [result.shape()[2], result.shape()[3]];
        for (at, found) in result.to_vec::<f32>().unwrap().into_iter().enumerate() {
            let (plane, row, col) = (at / cols / rows, at / cols % rows, at % cols);
            let term = |term: usize| {
                let (channel, tap) = (term / (window * window), term % (window * window));
                let y = (row + tap / window).checked_sub(1).filter(|&y| y < height)?;
                let across = (col + tap % window).checked_sub(1).filter(|&across| across < width)?;
                let weight = w[plane % (groups * filters) * channels * window * window + term];
                Some(weight * x[((plane / filters * channels + channel) * height + y) * width + across])
            };
            let sum: i32 = (0..channels * window * window).filter_map(term).sum();
            assert_eq!(found, sum as f32, "{self:?} on {forced:?}, at {at}");
        }
    }
}

/// Each tile takes the next of: channels that are whole vectors, first and last, and channels that are not.
fn check_tiles(gpu: &Gpu, profile: &Profile, unit: Unit, dtype: DType, tiles: impl Iterator<Item = Tile>) {
    for (index, tile) in tiles.filter(|tile| unit.takes(tile, profile, F32)).enumerate() {
        // A software adapter takes too long to build every pair.
        let kinds =
            if gpu.engine.profile().class == Class::Software { index % 3..index % 3 + 1 } else { 0..3 };
        for &(channels, is_channels_last) in &[(24, false), (5, false), (24, true)][kinds] {
            let layer = Layer {
                channels,
                filters: tile.size[0] as usize + 3,
                groups: 1,
                sides: [9, 10 + index % 2],
                window: 3,
                is_channels_last,
            };
            let kernel = if unit == Unit::Registers { "matmul/tiled" } else { "matmul/cooperative" };
            layer.check(gpu, profile, dtype, Some(Plan { unit, tile, slices: 1 + index as u64 % 2 }), kernel);
        }
    }
}

#[test]
fn every_register_tile_takes_patches() {
    let gpu = Gpu::for_test();
    gpu.self_tests().unwrap();
    let profile = gpu.engine.profile();
    let others =
        [Class::Discrete, Class::Apple].map(|class| class.speeds().registers.iter().map(|row| row.tile));
    check_tiles(
        &gpu,
        &profile,
        Unit::Registers,
        F32,
        [STEM_ON_REGISTERS].into_iter().chain(others.into_iter().flatten()),
    );
}

#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn every_matrix_tile_takes_patches() {
    let gpu = Gpu::for_test();
    let profile = gpu.engine.profile();
    assert!(gpu.self_tests().unwrap().iter().all(|test| test.passed) && profile.matrices.is_some());
    for (unit, dtype) in
        [(Unit::Matrices(F16), F16), (Unit::Matrices(F32), F32), (Unit::NarrowingMatrices, BF16)]
    {
        if unit.feature().is_some_and(|feature| feature.is_offered(&profile)) {
            let stem = Some(STEM_ON_MATRICES).filter(|_| profile.class == Class::Discrete);
            let three = [Tile::new([32, 32, 16], [16, 16], [1, 1]); 3];
            check_tiles(&gpu, &profile, unit, dtype, tiles(&profile, unit, F32).chain(stem).chain(three));
        }
    }
}

#[test]
fn the_direct_kernels_largest_tiles_are_right() {
    let gpu = Gpu::for_test();
    gpu.self_tests().unwrap();
    // With one core, small images fill the device.
    let tuned = Some(Arc::new(Speeds { cores: 1, ..Class::Apple.speeds().clone() }));
    let profile = Profile { class: Class::Apple, tuned, ..gpu.engine.profile() };
    for (sides, channels, window, is_channels_last, dtype) in [
        ([35, 36], 1, 3, false, F16),
        ([35, 33], 2, 3, false, F32),
        ([13, 91], 1, 3, true, F16),
        ([5, 1300], 1, 7, false, F32),
    ] {
        Layer { channels, filters: 1, groups: 8, sides, window, is_channels_last }.check(
            &gpu,
            &profile,
            dtype,
            None,
            "conv/direct",
        );
    }
}
