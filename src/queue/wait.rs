//! All waiting for the device.
//!
//! On native targets someone must poll the device. A blocking call does that itself, and an async
//! one hands it to the helper thread. A browser polls by itself, and nothing there may block.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::engine::Engine;
use crate::Result;
use crate::device::{CAN_BLOCK, check_can_block};

/// How long a wait busy-polls before it sleeps. Waking a thread takes longer than brief work does.
const SPIN: Duration = Duration::from_micros(300);
/// The same beside a discrete GPU, which shares neither cores nor power with the thread that polls.
const DISCRETE_SPIN: Duration = Duration::from_millis(2);

impl Engine {
    /// Whether batch `serial` has retired. It is submitted if it was not yet.
    pub fn has_finished(&self, serial: u64) -> bool {
        self.device.poll(None);
        self.queue.progress(serial, |_| ()).is_none()
    }

    /// Blocks until batch `serial` has retired, whether it succeeded or not.
    pub fn block_until(&self, serial: u64, op: &'static str) -> Result<()> {
        check_can_block(op)?;
        let is_discrete = self.info.device_type == wgpu::DeviceType::DiscreteGpu;
        let (start, spin) = (Instant::now(), if is_discrete { DISCRETE_SPIN } else { SPIN });
        while start.elapsed() < spin && !self.has_finished(serial) {
            std::hint::spin_loop();
        }
        self.block_if_allowed(serial);
        Ok(())
    }

    /// [`Self::block_until`], as a future.
    pub async fn until(self: &Arc<Self>, serial: u64, op: &'static str) -> Result<()> {
        if CAN_BLOCK && !self.has_finished(serial) {
            let engine = self.clone();
            return self.on_helper(op, move || engine.block_until(serial, op)).await;
        }
        while let Some(fence) = self.queue.progress(serial, |receipt| receipt.fence.clone()) {
            fence.wait().await;
        }
        Ok(())
    }

    /// Holds an op back while too many submissions are in flight.
    pub fn wait_for_capacity(&self) {
        while self.queue.back_pressure().is_some_and(|serial| self.block_if_allowed(serial)) {}
    }

    /// Blocks a new readback while too many that were dropped unread still hold their staging buffers.
    pub fn free_abandoned(&self) {
        while self.queue.readback_back_pressure().is_some_and(|serial| self.block_if_allowed(serial)) {}
    }

    /// [`Self::free_abandoned`], as a future.
    pub async fn free_abandoned_async(self: &Arc<Self>, op: &'static str) -> Result<()> {
        while let Some(serial) = self.queue.readback_back_pressure() {
            self.until(serial, op).await?;
        }
        Ok(())
    }

    /// Runs `work`, which waits for this device, off the executor's thread.
    #[cfg(not(target_family = "wasm"))]
    pub async fn on_helper<T: Send + 'static>(
        &self,
        op: &'static str,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.check_not_recording(op)?;
        self.helper.run(op, work).await
    }

    /// A browser has no helper thread, so `work` runs in place, and any blocking wait in it is an error.
    #[cfg(target_family = "wasm")]
    pub async fn on_helper<T>(&self, op: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_not_recording(op)?;
        work()
    }

    /// Resolves once it is known which of the pipelines made so far were built.
    #[cfg(target_family = "wasm")]
    pub async fn pipelines_built(&self) {
        for error in self.pipelines.unresolved_errors() {
            error.resolved().await;
        }
    }

    /// Waits for queued work, then gives the pooled pages and idle staging back to the device.
    pub fn trim(&self, op: &'static str) -> Result<()> {
        self.device.check_usable(op)?;
        self.memory.pool.trim();
        self.drain();
        self.staging.trim();
        self.device.check_usable(op)
    }

    /// Waits for queued work, which frees the buffers that only that work still holds.
    pub fn drain(&self) {
        self.block_if_allowed(self.queue.submit());
        self.device.poll(None);
    }

    /// Blocks until batch `serial` has retired, except in a browser. Returns whether it has.
    fn block_if_allowed(&self, serial: u64) -> bool {
        let mut waited_for = None;
        while let Some(index) = self.queue.progress(serial, |receipt| receipt.index) {
            if !CAN_BLOCK {
                return false;
            }
            if waited_for == Some(index) {
                // Another thread's poll took our callbacks, and has yet to run them.
                std::thread::yield_now();
            }
            self.device.poll(index);
            waited_for = Some(index);
        }
        true
    }
}
