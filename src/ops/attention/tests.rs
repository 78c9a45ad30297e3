//! The tiles of other classes of device, run on this one, and plans that are too large to run.

use half::f16;

use super::Attention;
use crate::device::{Class, Known, Matrices, Profile};
use crate::kernel::Recorder;
use crate::plan::grids;
use crate::run::{known, record, run_untested};
use crate::{DType, Gpu, Tensor};

#[test]
fn every_register_tile_is_right() {
    let gpu = Gpu::for_test();
    let (keys, depth) = (150, 70);
    let at = |step: usize| move |index: usize| (index * step % 23) as f32 / 16.0 - 0.7;
    let matrix = |rows: usize, step| {
        let values = Vec::from_iter((0..rows * depth).map(at(step)));
        Tensor::from_slice(&gpu, &values, &[rows, depth]).unwrap()
    };
    for (class, queries) in [(Class::Discrete, 131), (Class::Integrated, 35)] {
        let profile = Profile { class, matrices: None, ..gpu.engine.profile() };
        let call = Attention::new(&matrix(queries, 5), &matrix(keys, 7), &matrix(keys, 3)).scale(1).causal();
        let recorder = Recorder::new("test", Profile { f16_conversions: false, ..profile }, known(&gpu));
        let found = run_untested(&call.checked(&None, None).unwrap().as_op(), recorder).unwrap();
        for (query, row) in found.to_vec::<f32>().unwrap().chunks(depth).enumerate() {
            let term =
                |key: usize, d| f64::from(at(5)(query * depth + d)) * f64::from(at(7)(key * depth + d));
            let weight = |key| (0..depth).map(|d| term(key, d)).sum::<f64>().exp();
            let weights = Vec::from_iter((0..=query + keys - queries).map(weight));
            for (e, &found) in row.iter().enumerate() {
                let terms =
                    (0..).zip(&weights).map(|(key, weight)| weight * f64::from(at(3)(key * depth + e)));
                let expected = terms.sum::<f64>() / weights.iter().sum::<f64>();
                assert!((f64::from(found) - expected).abs() < 1e-5, "{class:?}, query {query}");
            }
        }
    }
}

#[test]
fn scratch_and_dispatches_stay_within_their_bounds_at_any_length() {
    let gpu = Gpu::for_test();
    let of = |shape: &[usize], dtype| Tensor::imagined(&gpu, shape, dtype, "test").unwrap();
    for (class, dtype, len) in [(Class::Apple, DType::F32, 1 << 18), (Class::Discrete, DType::F16, 1 << 20)] {
        let profile = Profile { class, ..gpu.engine.profile() };
        let (q, kv) = (of(&[len, 128], dtype), of(&[128, len], dtype).t().unwrap());
        let (call, recorder) =
            (Attention::new(&q, &kv, &q).causal(), Recorder::new("test", profile.clone(), Known::default()));
        record(&call.checked(&None, None).unwrap().as_op(), &recorder, Some([&of(&[len, 128], dtype)]))
            .unwrap();
        let recording = recorder.finish();
        // Partial results, a copy of k, and at most five cuts through the keys.
        assert!(recording.scratch_slots().bytes() <= (64 + 64 + 5 * 8) << 20, "{class:?}");
        for command in &recording.commands {
            let mut dispatches =
                grids(command.groups, command.cost, profile.grid_side, profile.pass_cost, profile.cores());
            assert!(dispatches.all(|grid| grid.cost <= profile.pass_cost), "{class:?}");
        }
    }
}

/// A device that has no matrices is told that it has, and then fails the self-test.
#[test]
fn matrices_are_used_only_if_they_pass_their_self_test() {
    let has_matrices = Gpu::for_test().engine.profile().matrices.is_some();
    let gpu = Gpu::for_test_with(|profile| {
        profile.matrices.get_or_insert(Matrices { side: 8, subgroup: 32, f16: true, f32: true });
        profile.subgroup_barriers = true;
    });
    let ones = Tensor::ones(&gpu, &[64, 16], DType::F16).unwrap();
    let call = Attention::new(&ones, &ones, &ones);
    assert_eq!(call.run().unwrap().to_vec::<f16>().unwrap(), [f16::ONE; 64 * 16]);
    let expected = if has_matrices { "attention/cooperative" } else { "attention/tiled" };
    assert_eq!(call.explain().unwrap().kernels[0].name, expected);
}
