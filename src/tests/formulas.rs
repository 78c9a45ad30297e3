//! Formulas and draws that the public API could reach only at great length.

use crate::ops::create::record_random;
use crate::run::run_plain;
use crate::{DType, Gpu, Tensor};

#[path = "../../tests/suite/support/philox.rs"]
#[expect(dead_code, reason = "the suite uses the rest")]
mod philox;

#[test]
fn the_counter_carries_into_its_high_word() {
    let gpu = Gpu::for_test();
    let out = Tensor::zeros(&gpu, &[64], DType::F32).unwrap();
    let first = (1 << 32) - 8;
    run_plain(&gpu.call("test"), |recorder| {
        record_random(recorder, &out.view(recorder), "uniform", 3, first)
    })
    .unwrap();
    let expected = (4 * first..).map(|index| philox::uniform(3, index, 24) as f32);
    assert!(out.to_vec::<f32>().unwrap().into_iter().eq(expected.take(64)));
}

#[test]
fn the_pipeline_cache_drops_what_was_used_longest_ago() {
    let gpu = Gpu::for_test_with(|profile| profile.most_pipelines = 4);
    let x = Tensor::from_slice(&gpu, &[0i32], &[]).unwrap();
    let counted = |steps: i32| (0..steps).fold(x.expr(), |sum, _| sum + 1);
    let is_built = |steps| {
        let recorder = crate::kernel::Recorder::new("test", gpu.engine.profile(), Default::default());
        crate::run::record(&counted(steps).lowered(&[]).unwrap().as_op::<1>(), &recorder, None).unwrap();
        gpu.engine.pipelines.ready(&recorder.finish().kernels[0]).is_some()
    };
    // Nothing is submitted until the end, so queued work outlives its pipelines' places.
    let results = Vec::from_iter(
        (2..10).flat_map(|steps| [1, steps]).map(|steps| (steps, counted(steps).run().unwrap())),
    );
    assert!(gpu.pipeline_count() == 4 && is_built(1) && is_built(9) && !is_built(2));
    assert!(results.iter().all(|(steps, result)| result.item::<i32>().unwrap() == *steps));
    assert_eq!(counted(2).run().unwrap().item::<i32>().unwrap(), 2);
}
