//! Each tile, run whether or not this device would choose it, and plans that are too large to run.

use std::sync::Arc;

use half::f16;

use super::Attention;
use crate::device::speeds::Speeds;
use crate::device::thresholds::attention::{matrix_tiles, register_tiles};
use crate::device::{Class, Known, Matrices, Profile};
use crate::kernel::Recorder;
use crate::plan::grids;
use crate::run::{record, run_untested};
use crate::{DType, Gpu, Tensor};

/// Runs causal attention on one tile of `kernel`, ragged on every side, under a mask that hides whole tiles.
fn check(gpu: &Gpu, profile: Profile, (kernel, tile): (&str, [u32; 2]), dtype: DType, depth: usize) {
    let (queries, keys) = (tile[0] as usize + 3, tile[0] as usize + 200);
    // Every dtype holds these exactly. The first terms make some rows' scores rise along the keys, and others' fall.
    let small = |index: usize, step: usize| (index * step % 23) as f32 / 16.0 - 0.75;
    let q = |row: usize, d| if d == 0 { row as f32 % 3.0 - 1.0 } else { small(row * depth + d, 5) };
    let k = |key: usize, d| if d == 0 { (key / 8) as f32 } else { small(key * depth + d, 7) };
    let v = |key: usize, e| small(key * depth + e, 3);
    let is_seen = |query: usize, key: usize| !(20..160).contains(&key) && !(query + key).is_multiple_of(5);
    let matrix = |rows: usize, at: &dyn Fn(usize, usize) -> f32| {
        let values = Vec::from_iter((0..rows * depth).map(|index| at(index / depth, index % depth)));
        Tensor::from_slice(gpu, &values, &[rows, depth]).unwrap().cast(dtype).unwrap()
    };
    let mask = Vec::from_iter((0..queries * keys).map(|index| is_seen(index / keys, index % keys)));
    let call = Attention::new(&matrix(queries, &q), &matrix(keys, &k), &matrix(keys, &v)).scale(0.5).causal();
    let call = Attention {
        forced: Some(tile),
        ..call.mask(&Tensor::from_slice(gpu, &mask, &[queries, keys]).unwrap())
    };

    let (scores, recorder) =
        (call.masked_scores(), || Recorder::new("test", profile.clone(), Known::default()));
    let (checked, planner) = (call.checked(&scores, Some(DType::F32)).unwrap(), recorder());
    record(&checked.as_op(), &planner, None).unwrap();
    assert!(planner.finish().kernels.iter().any(|own| own.variant.template == kernel), "{tile:?}");
    let found = run_untested(&checked.as_op(), recorder()).unwrap().to_vec::<f32>().unwrap();
    for (query, row) in found.chunks(depth).enumerate() {
        let weight = |key| (0..depth).map(|d| 0.5 * f64::from(q(query, d) * k(key, d))).sum::<f64>().exp();
        let seen = (0..=query + keys - queries).filter(|&key| is_seen(query, key));
        let weights = Vec::from_iter(seen.map(|key| (key, weight(key))));
        for (e, &found) in row.iter().enumerate() {
            let sum: f64 = weights.iter().map(|&(key, weight)| weight * f64::from(v(key, e))).sum();
            let error = f64::from(found) - sum / weights.iter().map(|(_, weight)| weight).sum::<f64>();
            assert!(
                error.abs() < if dtype == DType::F32 { 7e-6 } else { 1e-3 },
                "{tile:?}, query {query}: {error}"
            );
        }
    }
}

#[test]
fn every_register_tile_is_right() {
    let gpu = Gpu::for_test();
    let profile = Profile { class: Class::Discrete, matrices: None, ..gpu.engine.profile() };
    // The largest needs more workgroup memory than lavapipe has.
    let fitting = register_tiles(Class::Discrete)
        .iter()
        .filter(|tile| tile.rows < 128 || profile.workgroup_bytes > 32 << 10);
    fitting.for_each(|tile| {
        check(&gpu, profile.clone(), ("attention/tiled", [tile.rows, tile.keys]), DType::F32, 70)
    });
}

/// With few cores, a few thousand keys reach each of a discrete GPU's tiles.
#[test]
fn every_decoding_tile_is_right() {
    let gpu = Gpu::for_test();
    let tuned = Some(Arc::new(Speeds { cores: 1, ..Class::Discrete.speeds().clone() }));
    let profile = Profile { class: Class::Discrete, tuned, ..gpu.engine.profile() };
    for keys in [83, 700, 1100] {
        // The scores are equal, so each head's result is the mean of the first `keys - 2` values.
        let values = Vec::from_iter((0..keys * 16).map(|index| (index / 16) as f32));
        let v = Tensor::from_slice(&gpu, &values, &[1, keys, 16]).unwrap();
        let (q, length) = (
            Tensor::zeros(&gpu, &[3, 1, 16], DType::F32),
            Tensor::full(&gpu, &[], keys as u32 - 2, DType::U32),
        );
        let call = Attention::new(&q.unwrap(), &v, &v).lengths(&length.unwrap());
        let recorder = Recorder::new("test", profile.clone(), Known::default());
        let found = run_untested(&call.checked(&None, None).unwrap().as_op(), recorder).unwrap();
        let is_near = |found: f32| (found - (keys - 3) as f32 / 2.0).abs() < 1e-5 * keys as f32;
        assert!(found.to_vec::<f32>().unwrap().into_iter().all(is_near), "{keys}");
    }
}

#[test]
#[ignore = "needs cooperative matrices, which lavapipe has from 26.2"]
fn attention_is_right_on_every_matrix_tile() {
    let gpu = Gpu::for_test();
    let (profile, matrices) = (gpu.engine.profile(), gpu.engine.profile().matrices.unwrap());
    for tile in matrix_tiles(matrices) {
        let own = ("attention/cooperative", [tile.rows, tile.keys]);
        // lavapipe, whose subgroups are narrow, takes minutes to build a deep kernel.
        let deepest = if matrices.subgroup < 32 { 48 } else { tile.own.most_depth as usize };
        check(&gpu, profile.clone(), own, DType::F16, deepest);
        check(&gpu, profile.clone(), own, if matrices.f32 { DType::F32 } else { DType::F16 }, 37);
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

/// The mask's pages cut this into pieces of many sizes, each with its own partial results.
#[test]
fn uneven_pieces_share_their_scratch() {
    let gpu = Gpu::for_test();
    let matrices = Some(Matrices { side: 16, subgroup: 32, f16: true, f32: false });
    let large = Profile {
        class: Class::Discrete,
        window: 1 << 30,
        workgroup_bytes: 48 << 10,
        matrices,
        subgroup_barriers: true,
        ..gpu.engine.profile()
    };
    let of = |shape: &[usize], dtype| Tensor::imagined(&gpu, shape, dtype, "test").unwrap();
    let [x, out] = [(); 2].map(|()| of(&[11, 20_064, 64], DType::F16));
    let call = Attention::new(&x, &x, &x).mask(&of(&[11, 20_064, 20_064], DType::Bool));
    let recorder = Recorder::new("test", large, Known::default());
    record(&call.checked(&call.masked_scores(), None).unwrap().as_op(), &recorder, Some([&out])).unwrap();
    let bytes = recorder.finish().scratch_slots().bytes();
    assert!(bytes <= 64 << 20, "{bytes}");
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
