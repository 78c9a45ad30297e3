//! Helper threads.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use crate::queue::off_thread;
use crate::{Error, Gpu};

/// Stands for what a driver keeps for each thread.
struct SlowToEnd(#[expect(dead_code, reason = "it is only counted")] Arc<()>);

impl Drop for SlowToEnd {
    fn drop(&mut self) {
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Work that leaves a clone of `token` with its thread, until that ends.
fn leaving(token: &Arc<()>) -> impl FnOnce() -> crate::Result<()> + use<> {
    thread_local!(static KEPT: OnceCell<SlowToEnd> = const { OnceCell::new() });
    let token = token.clone();
    move || KEPT.with(|kept| kept.set(SlowToEnd(token)).or(Ok(())))
}

#[test]
fn a_thread_for_one_call_has_ended_when_its_answer_comes() {
    let token = Arc::new(());
    pollster::block_on(off_thread("test", leaving(&token))).unwrap();
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
#[cfg(not(windows))]
fn a_devices_helper_outlives_a_panic_and_ends_with_its_device() {
    let (gpu, token) = (Gpu::for_test(), Arc::new(()));
    let panicked =
        pollster::block_on(gpu.engine.on_helper::<()>("test", || panic!("in a caller's callback")));
    assert!(matches!(panicked, Err(Error::Internal { .. })));
    pollster::block_on(gpu.engine.on_helper("test", leaving(&token))).unwrap();
    assert_eq!(Arc::strong_count(&token), 2);
    drop(gpu);
    assert_eq!(Arc::strong_count(&token), 1);
}

/// A call that is planned on the helper hands its self-tests to other threads, and waits for them.
#[test]
fn a_self_test_does_not_wait_for_the_helper() {
    let (gpu, (verdicts, verdict)) = (Gpu::for_test(), std::sync::mpsc::channel());
    let tester = gpu.clone();
    let wait_for_a_test = move || {
        std::thread::spawn(move || {
            verdicts.send((tester.self_test)(&tester, crate::device::Feature::F16Conversions))
        });
        Ok(verdict.recv_timeout(std::time::Duration::from_secs(120)))
    };
    assert!(pollster::block_on(gpu.engine.on_helper("test", wait_for_a_test)).unwrap().is_ok());
}
