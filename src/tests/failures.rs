//! Devices that drop work without a word, or that offer what they cannot do.

use half::f16;

use crate::device::Matrices;
use crate::ops::{Elementwise, Matmul};
use crate::queue::Stage;
use crate::{DType, Error, Gpu, Tensor};

fn has_failed(tensor: &Tensor) -> bool {
    matches!(tensor.to_bytes(), Err(Error::WorkFailed { cause, .. }) if cause.contains("open a new Gpu"))
}

#[test]
fn a_dropped_stage_spoils_what_it_wrote_and_all_that_follows_from_it() {
    let gpu = Gpu::for_test();
    let source = Tensor::from_slice(&gpu, &[1.0f32, 2.0], &[2]).unwrap();
    for stage in [Stage::CopiesIn, Stage::Pass, Stage::CopiesOut] {
        let bystander = source.add(1.0).unwrap();
        gpu.sync().unwrap();
        gpu.engine.queue.drop_next(stage);
        let lost = source.add(&source).unwrap();
        gpu.flush().unwrap();
        let (derived, overwritten) = (lost.cumsum(0).unwrap(), source.copy().unwrap());
        Elementwise::mul(&derived, 2).run_into(&overwritten).unwrap();
        drop(derived);

        assert!(has_failed(&overwritten) && has_failed(&lost.flip(0).unwrap()), "{stage:?}");
        assert!(matches!(lost.matmul(&source), Err(Error::WorkFailed { .. })), "{stage:?}");
        assert!(matches!(gpu.sync(), Err(Error::WorkFailed { .. })));
        gpu.sync().unwrap();
        assert_eq!(bystander.add(&source).unwrap().to_vec::<f32>().unwrap(), [3.0, 5.0]);

        lost.select(0, 0).unwrap().write(&[7f32]).unwrap();
        assert!(has_failed(&lost), "{stage:?}");
        lost.write(&[7f32, 8.0]).unwrap();
        Elementwise::mul(&lost, 2).run_into(&overwritten).unwrap();
        assert_eq!(overwritten.to_vec::<f32>().unwrap(), [14.0, 16.0]);
    }
}

#[test]
fn a_dropped_stage_spoils_one_run_of_a_program() {
    let gpu = Gpu::for_test();
    let x = Tensor::from_slice(&gpu, &[1.0f32, 2.0], &[2]).unwrap();
    let (step, y) = gpu.record(|| (0..100).try_fold(x.clone(), |sum, _| sum.add(1))).unwrap();
    gpu.sync().unwrap();
    for stage in [Stage::CopiesIn, Stage::Pass, Stage::CopiesOut] {
        // Only the first of the run's submissions fails, and that writes only temporaries.
        gpu.engine.queue.drop_next(stage);
        step.run().unwrap();
        assert!(has_failed(&y) && matches!(gpu.sync(), Err(Error::WorkFailed { .. })), "{stage:?}");
        step.run().unwrap();
        assert_eq!(y.to_vec::<f32>().unwrap(), [101.0, 102.0]);
    }
}

#[test]
fn a_bad_index_does_not_hide_a_later_failure() {
    let gpu = Gpu::for_test();
    let x = Tensor::from_slice(&gpu, &[7u8], &[1]).unwrap();
    assert!(matches!(x.take(0, &x).unwrap().to_bytes(), Err(Error::Index { .. })));
    gpu.engine.queue.drop_next(Stage::Pass);
    drop(x.add(1).unwrap());
    assert!(matches!(gpu.sync(), Err(Error::WorkFailed { .. })));
    gpu.sync().unwrap();
}

#[test]
fn a_dropped_upload_is_seen_and_a_dropped_download_can_be_tried_again() {
    let gpu = Gpu::for_test();
    gpu.engine.queue.drop_next(Stage::CopiesIn);
    assert!(has_failed(&Tensor::from_slice(&gpu, &[7u8], &[1]).unwrap()));

    let sound = Tensor::from_slice(&gpu, &[7u8], &[1]).unwrap();
    gpu.flush().unwrap();
    gpu.engine.queue.drop_next(Stage::CopiesOut);
    assert!(has_failed(&sound));
    assert_eq!(sound.to_bytes().unwrap(), [7]);
}

#[test]
fn submissions_in_flight_are_bounded() {
    let gpu = Gpu::for_test();
    let count = Tensor::zeros(&gpu, &[1 << 16], DType::U32).unwrap();
    for _ in 0..200 {
        Elementwise::add(&count, 1).run_into(&count).unwrap();
        gpu.flush().unwrap();
        assert!(gpu.engine.queue.in_flight() <= 9);
    }
    assert_eq!(count.to_vec::<u32>().unwrap(), [200; 1 << 16]);
}

#[test]
fn no_bind_group_keeps_a_trimmed_page_alive() {
    let gpu = Gpu::for_test();
    drop(Tensor::ones(&gpu, &[16], DType::F32).unwrap());
    gpu.trim().unwrap();
    assert_eq!(gpu.engine.memory.pool.bind_groups.len(), 0);
}

#[test]
fn long_work_is_cut_for_the_watchdog() {
    let gpu = Gpu::for_test_with(|profile| profile.pass_cost = 1 << 16);
    let a = Tensor::ones(&gpu, &[200, 200], DType::I32).unwrap();
    assert!(Matmul::new(&a, &a).explain().unwrap().kernels[0].dispatches > 3);
    assert_eq!(a.matmul(&a).unwrap().to_vec::<i64>().unwrap(), [200; 40_000]);
}

/// Where the device has no matrices, the kernel does not build. Where it has, the false subgroup
/// width makes it leave results out.
#[test]
fn matrices_that_fail_their_self_test_are_not_used() {
    let gpu = Gpu::for_test_with(|profile| {
        let real = profile.matrices.unwrap_or(Matrices { side: 8, subgroup: 32, f16: true, f32: true });
        profile.matrices = Some(Matrices { subgroup: 2 * real.subgroup, ..real });
    });
    let a = Tensor::ones(&gpu, &[128, 128], DType::F16).unwrap();
    assert_eq!(a.matmul(&a).unwrap().to_vec::<f16>().unwrap(), [f16::from_f32(128.0); 128 * 128]);
    assert_eq!(Matmul::new(&a, &a).explain().unwrap().kernels[0].name, "matmul/tiled");
    let tests = gpu.self_tests().unwrap();
    assert!(tests.iter().any(|test| test.name == "f16 cooperative matrices" && !test.passed), "{tests:?}");
}
