//! Many small pieces of work share few submissions, and none is waited for.

use crate::ops::Scatter;
use crate::{DType, Gpu, Tensor};

/// How many submissions `work` takes.
fn submissions(gpu: &Gpu, work: impl FnOnce()) -> usize {
    gpu.sync().unwrap();
    gpu.engine.queue.take_log();
    work();
    gpu.engine.queue.take_log().len()
}

#[test]
fn a_thousand_parts_or_checks_of_indices_share_a_few_submissions() {
    let gpu = Gpu::for_test();
    let parts = Vec::from_iter((0..1000).map(|part| Tensor::from_slice(&gpu, &[part, 0], &[2]).unwrap()));
    let joined = submissions(&gpu, || drop(Tensor::concat(&Vec::from_iter(&parts), 0).unwrap()));
    let checked = submissions(&gpu, || (0..1000).for_each(|_| drop(parts[5].take(0, &parts[1]).unwrap())));
    assert!(joined < 12 && checked < 12, "{joined} and {checked}");
}

#[test]
fn no_call_submits_in_order_to_check_or_count() {
    let gpu = Gpu::for_test();
    let (x, mask) =
        (Tensor::ones(&gpu, &[2], DType::I32).unwrap(), Tensor::ones(&gpu, &[2], DType::Bool).unwrap());
    assert_eq!(submissions(&gpu, || drop(x.take(0, &x).unwrap())), 0);
    assert_eq!(submissions(&gpu, || drop(Scatter::add(&x, 0, &x, 1).run().unwrap())), 0);
    assert_eq!(submissions(&gpu, || drop(x.compress_into(0, &mask, &x).unwrap())), 0);
}

#[test]
fn a_small_program_on_a_callers_buffer_is_one_submission_and_a_long_one_starts_early() {
    let gpu = Gpu::for_test();
    let [own, theirs] = [(); 2].map(|()| Tensor::zeros(&gpu, &[4], DType::I32).unwrap());
    theirs.buffers().unwrap();
    let chain = |calls, out: &Tensor| out.copy_from(&(0..calls).try_fold(own.clone(), |sum, _| sum.add(1))?);
    let [small, long, unshared] = [(100, &theirs), (1000, &theirs), (100, &own)]
        .map(|(calls, out)| gpu.record(|| chain(calls, out)).unwrap().0);
    let cached = gpu.engine.memory.pool.bind_groups.len();
    assert_eq!(submissions(&gpu, || small.run().unwrap()), 1);
    assert!((2..12).contains(&submissions(&gpu, || long.run().unwrap())));
    assert!(submissions(&gpu, || unshared.run().unwrap()) > 0);
    assert_eq!(gpu.engine.memory.pool.bind_groups.len(), cached, "a run makes no bind group");
}
