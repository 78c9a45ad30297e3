//! Each tile of the kernels that load block weights, for this class of device and for others.

use std::sync::Arc;

use super::Matmul;
use super::table::{Unit, tiles};
use crate::device::speeds::Speeds;
use crate::device::thresholds::weights::gemv_tile;
use crate::device::{Class, Feature, Profile};
use crate::kernel::Recorder;
use crate::ops::weights::Encoding;
use crate::run::{known, record, run_untested};
use crate::{DType, Gpu, Tensor, WeightFormat, Weights};

/// Between them they have every kind of item that a panel can.
const FORMATS: [WeightFormat; 5] =
    [WeightFormat::Q4_K, WeightFormat::Q8_0, WeightFormat::Q6_K, WeightFormat::MXFP4, WeightFormat::Q3_K];

/// Random blocks, of which those with very large or very small scales are drawn again.
fn random_weights(gpu: &Gpu, shape: [usize; 2], format: WeightFormat) -> Weights {
    let (Encoding::Blocks(own), mut rng) = (format.encoding(), fastrand::Rng::with_seed(0)) else {
        panic!("{format}")
    };
    let mut bytes = vec![0; shape[0] * own.bytes_of(shape[1]) as usize];
    for block in bytes.chunks_mut(own.bytes) {
        while !(0.1..100.0).contains(&(own.bound)(block)) {
            rng.fill(block);
        }
    }
    Weights::from_bytes(gpu, &bytes, shape, format).unwrap()
}

/// The suite checks `to_tensor` against an independent decoder, so here it stands for one.
fn check(profile: &Profile, weights: &Weights, x: &Tensor, matmul: Matmul, kernel: &str) {
    let (matmul, gpu, depth) = (matmul.dtype(DType::F32), x.gpu(), weights.shape()[1]);
    let recorder = || Recorder::new("test", profile.clone(), known(gpu));
    let (checked, planned) = (matmul.checked(None).unwrap(), recorder());
    record(&checked.as_op(), &planned, None).unwrap();
    let variant = planned.finish().kernels[0].variant.clone();
    assert_eq!(variant.template, kernel);

    let found = run_untested(&checked.as_op(), recorder()).unwrap().to_vec::<f32>().unwrap();
    let values = |tensor: &Tensor| tensor.cast(DType::F32).unwrap().to_vec::<f32>().unwrap();
    let (x, weights) = (values(x), values(&weights.to_tensor(x.dtype()).unwrap()));
    let pairs = x.chunks(depth).flat_map(|x| weights.chunks(depth).map(move |row| (x, row)));
    assert_eq!(found.len(), pairs.clone().count());
    for ((x, row), found) in pairs.zip(found) {
        let terms = || x.iter().zip(row).map(|(&x, &weight)| f64::from(x) * f64::from(weight));
        let error = (terms().sum::<f64>() - f64::from(found)).abs();
        assert!(error <= 2e-6 * terms().map(f64::abs).sum::<f64>(), "{variant}");
    }
}

#[test]
fn every_gemv_tile_for_block_weights_is_right() {
    let (gpu, mut seen) = (Gpu::for_test(), Vec::new());
    gpu.self_tests().unwrap();
    for class in [Class::Discrete, Class::Apple] {
        // With one core, a few hundred lines reach every tile.
        let tuned = Some(Arc::new(Speeds { cores: 1, ..class.speeds().clone() }));
        let profile = Profile { class, tuned, ..gpu.engine.profile() };
        for (rows, lines) in
            [1usize, 2, 3].into_iter().flat_map(|rows| [13, 45, 99, 401].map(|lines| (rows, lines)))
        {
            let tile = gemv_tile(&profile, rows.next_power_of_two() as u32, lines as u64, 1 << 20);
            if !seen.contains(&tile) {
                let (format, depth) = (FORMATS[seen.len() % FORMATS.len()], 2 * tile.step() as usize + 256);
                // The last step ends inside a share, where the blocks are short enough.
                let depth = depth + if format.block().0 == 32 { 32 } else { 0 };
                let weights = random_weights(&gpu, [lines, depth], format);
                let x = Tensor::normal(&gpu, &[rows, depth], 0, DType::F32).unwrap();
                check(&profile, &weights, &x, Matmul::linear(&x, &weights), "matmul/block_gemv");
                seen.push(tile);
            }
        }
    }
}

#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn every_matrix_tile_takes_block_weights() {
    let gpu = Gpu::for_test();
    let profile = gpu.engine.profile();
    assert!(gpu.self_tests().unwrap().iter().all(|test| test.passed) && profile.matrices.is_some());
    for dtype in
        [DType::F16, DType::F32].into_iter().filter(|&dtype| Feature::Matrices(dtype).is_offered(&profile))
    {
        let unit = Unit::Matrices(dtype);
        for (tile, format) in tiles(&profile, unit, DType::F32).zip(FORMATS.into_iter().cycle()) {
            let depth = if format.block().0 == 32 { 544 } else { 768 };
            let weights = random_weights(&gpu, [tile.size[1] as usize + 21, depth], format);
            let x = Tensor::normal(&gpu, &[tile.size[0] as usize + 3, depth], 0, dtype).unwrap();
            check(
                &profile,
                &weights,
                &x,
                Matmul::linear(&x, &weights).on_tile(unit, tile),
                "matmul/cooperative",
            );
        }
    }
}
