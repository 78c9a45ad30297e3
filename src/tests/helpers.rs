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
