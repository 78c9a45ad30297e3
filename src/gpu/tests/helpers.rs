//! Helper threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::gpu::off_thread;

#[test]
fn a_helper_has_ended_when_its_answer_comes() {
    static HAS_ENDED: AtomicBool = AtomicBool::new(false);
    /// Stands for what a driver keeps for each thread.
    struct SlowToEnd;
    impl Drop for SlowToEnd {
        fn drop(&mut self) {
            std::thread::sleep(Duration::from_millis(100));
            HAS_ENDED.store(true, Ordering::SeqCst);
        }
    }
    thread_local!(static KEPT: SlowToEnd = const { SlowToEnd });

    pollster::block_on(off_thread("test", || KEPT.with(|_| Ok(())))).unwrap();
    assert!(HAS_ENDED.load(Ordering::SeqCst));
}
