//! All waiting for the device.
//!
//! On native targets someone must poll the device. A blocking call does that itself, and an async
//! one hands it to the helper thread. A browser polls by itself, and nothing there may block.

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
            return self.on_helper(op, move || gpu.block_until(serial, op)).await;
        }
        while let Some(arrival) = self.0.queue.progress(serial, |receipt| receipt.arrival.clone()) {
            arrival.wait().await;
        }
        Ok(())
    }

    /// Holds an op back while too many submissions are in flight.
    pub(super) fn make_room(&self) {
        while self.0.queue.congestion().is_some_and(|serial| self.block_if_allowed(serial)) {}
    }

    /// Holds a readback back while too many that were dropped still have their staging.
    pub(crate) fn free_abandoned(&self) {
        while self.0.queue.abandonment().is_some_and(|serial| self.block_if_allowed(serial)) {}
    }

    /// [`Self::free_abandoned`], as a future.
    pub(crate) async fn free_abandoned_async(&self, op: &'static str) -> Result<()> {
        while let Some(serial) = self.0.queue.abandonment() {
            self.until(serial, op).await?;
        }
        Ok(())
    }

    /// A browser has no threads to spare, and there `work` is refused any wait.
    #[cfg(target_family = "wasm")]
    pub(crate) async fn on_helper<T>(
        &self,
        _op: &'static str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        work()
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
