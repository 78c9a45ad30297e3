//! All waiting for the device.
//!
//! On native targets someone must poll the device. A blocking call does that itself, and an async
//! one hands it to a helper thread. A browser polls by itself, and nothing there may block.

use super::Gpu;
use super::device::is_in_callback;
use crate::{Error, Result};

pub(crate) const CAN_BLOCK: bool = cfg!(not(target_family = "wasm"));

pub(crate) fn check_can_block(op: &'static str) -> Result<()> {
    if CAN_BLOCK { Ok(()) } else { Err(Error::CannotWait { op }) }
}

pub(super) fn check_outside_callback(op: &'static str) -> Result<()> {
    if is_in_callback() { Err(Error::InCallback { op }) } else { Ok(()) }
}

impl Gpu {
    /// Whether batch `serial` has retired. It is submitted if it was not yet.
    pub(crate) fn has_finished(&self, serial: u64) -> bool {
        self.0.device.poll(None);
        self.0.queue.progress(serial, |_| ()).is_none()
    }

    /// Blocks until batch `serial` has retired, whether it succeeded or not.
    pub(crate) fn block_until(&self, serial: u64, op: &'static str) -> Result<()> {
        check_can_block(op)?;
        self.block_if_allowed(serial);
        Ok(())
    }

    /// [`Self::block_until`], as a future.
    pub(crate) async fn until(&self, serial: u64, op: &'static str) -> Result<()> {
        if CAN_BLOCK && !self.has_finished(serial) {
            let gpu = self.clone();
            return off_thread(op, move || gpu.block_until(serial, op)).await;
        }
        while let Some(arrival) = self.0.queue.progress(serial, |receipt| receipt.arrival.clone()) {
            arrival.event.wait().await;
        }
        Ok(())
    }

    /// Holds an op back while too many submissions are in flight.
    pub(super) fn make_room(&self) {
        while let Some(serial) = self.0.queue.congestion() {
            if !self.block_if_allowed(serial) {
                break;
            }
        }
    }

    /// Lets queued work finish, so that the buffers it alone still holds are freed.
    pub(super) fn settle(&self) {
        self.block_if_allowed(self.0.queue.submit());
        self.0.device.poll(None);
    }

    /// Returns whether batch `serial` has retired.
    fn block_if_allowed(&self, serial: u64) -> bool {
        let mut waited_for = None;
        while let Some(index) = self.0.queue.progress(serial, |receipt| receipt.index) {
            if !CAN_BLOCK {
                return false;
            }
            if waited_for == Some(index) {
                // Another thread's poll took our callbacks, and has yet to run them.
                std::thread::yield_now();
            }
            self.0.device.poll(index);
            waited_for = Some(index);
        }
        true
    }
}

/// Runs blocking `work` on a thread of its own.
///
/// NVIDIA's Linux driver can deadlock if a device is dropped while a thread that used it is ending.
/// The caller may drop its `Gpu` next, so the thread has ended before the answer is given.
#[cfg(not(target_family = "wasm"))]
pub(crate) async fn off_thread<T: Send + 'static>(
    op: &'static str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    // The new thread would not know that a callback is waiting for it.
    check_outside_callback(op)?;
    let (sender, receiver) = futures_intrusive::channel::shared::oneshot_channel();
    let helper = std::thread::Builder::new()
        .spawn(move || drop(sender.send(work())))
        .map_err(|error| Error::WorkFailed { op, cause: format!("no thread could be started: {error}") })?;
    let answer = receiver.receive().await;
    // An executor may poll on the thread that wakes it, and no thread can join itself.
    if helper.thread().id() != std::thread::current().id() {
        drop(helper.join());
    }
    answer.unwrap_or(Err(Error::Internal { op, invariant: "a helper thread does not panic" }))
}

/// A browser has no threads to spare, and there `work` is refused any wait.
#[cfg(target_family = "wasm")]
pub(crate) async fn off_thread<T>(_op: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work()
}
