//! The device: opening it, its memory, its queue and its pipelines.

mod batch;
mod budget;
mod call;
mod device;
mod dispatch;
mod encode;
mod head_start;
#[cfg(not(target_family = "wasm"))]
mod helper;
mod kernel;
mod late;
mod launch;
mod loans;
mod open;
mod page;
mod pipelines;
mod pool;
mod profile;
mod queue;
mod receipt;
mod render;
mod staging;
#[cfg(any(test, apple_stand_in))]
mod stand_in;
mod storage;
#[cfg(test)]
mod tests;
mod transfer;
mod wait;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub(crate) use call::{Call, Mode};
#[cfg(not(target_family = "wasm"))]
pub(crate) use helper::off_thread;
pub(crate) use kernel::{Fetch, Variant};
pub(crate) use launch::{Binding, Launch, Place};
pub use pool::MemoryUsage;
pub(crate) use profile::{Class, Profile};
pub(crate) use storage::Storage;
pub(crate) use transfer::Download;
pub(crate) use wait::{CAN_BLOCK, check_can_block};

use crate::Result;

/// A device that tensors live on. Clones are cheap, and share one queue and one memory pool.
///
/// Ops queue their work and return at once. Reading a tensor, or [`sync`](Self::sync), waits.
///
/// ```
/// let gpu = widetile::Gpu::new()?;
/// println!("{}", gpu.adapter_info().name);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone)]
pub struct Gpu(Arc<Shared>);

struct Shared {
    /// First, so that its thread has ended before the device is dropped.
    #[cfg(not(target_family = "wasm"))]
    helper: helper::Helper,
    info: wgpu::AdapterInfo,
    profile: Profile,
    device: device::Device,
    queue: queue::Queue,
    pipelines: pipelines::Pipelines,
    staging: Arc<staging::StagingPool>,
    pool: Mutex<pool::Pool>,
    loans: Mutex<loans::Loans>,
    portable: AtomicBool,
    verdicts: Verdicts,
}

/// The outcomes of the self-tests, each set at its first use on this device.
#[derive(Default)]
pub(crate) struct Verdicts {
    pub f16_conversions: OnceLock<bool>,
    pub f16_matrices: OnceLock<bool>,
    pub bf16_matrices: OnceLock<bool>,
    pub f32_matrices: OnceLock<bool>,
    /// Set when a cooperative kernel fails to build, even though its self-test passed.
    pub matrices_failed_to_build: AtomicBool,
}

impl Gpu {
    /// Submits the queued work, and does not wait for it.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::Error::DeviceLost).
    pub fn flush(&self) -> Result<()> {
        self.flush_during("flush")
    }

    /// Waits for all queued work.
    ///
    /// # Errors
    /// [`WorkFailed`](crate::Error::WorkFailed) if any work has failed since the last `sync`, and
    /// [`DeviceLost`](crate::Error::DeviceLost).
    pub fn sync(&self) -> Result<()> {
        self.block_until(self.submit("sync")?, "sync")?;
        self.report_failure("sync")
    }

    /// [`sync`](Self::sync), without blocking the executor's thread.
    ///
    /// # Errors
    /// As [`sync`](Self::sync).
    pub async fn sync_async(&self) -> Result<()> {
        const OP: &str = "sync_async";
        self.until(self.submit(OP)?, OP).await?;
        self.report_failure(OP)
    }

    /// The adapter's name, back end and driver.
    pub fn adapter_info(&self) -> &wgpu::AdapterInfo {
        &self.0.info
    }

    /// The wgpu device, for making buffers and running shaders of your own.
    pub fn device(&self) -> &wgpu::Device {
        &self.0.device.raw
    }

    /// The wgpu queue that goes with [`device`](Self::device).
    pub fn queue(&self) -> &wgpu::Queue {
        &self.0.device.queue
    }

    /// With `true`, later ops use only plain WebGPU kernels: no cooperative matrices, no 16-bit
    /// storage, f16 conversions in integer code, and no buffer bound twice where it is written. They are
    /// slower, and ask less of a driver. An output that shares storage with an input then takes a
    /// temporary, unless it is the very same view.
    pub fn set_portable_kernels(&self, portable: bool) {
        self.0.portable.store(portable, Ordering::Relaxed);
    }

    /// How many kernel variants have been built on this device.
    pub fn pipeline_count(&self) -> usize {
        self.0.pipelines.len()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn verdicts(&self) -> &Verdicts {
        &self.0.verdicts
    }

    /// Every public call asks this before it touches the queue.
    pub(crate) fn check_usable(&self, op: &'static str) -> Result<()> {
        wait::check_outside_callback(op)?;
        self.0.device.check_alive().map_err(|fault| fault.during(op))
    }

    pub(crate) fn flush_during(&self, op: &'static str) -> Result<()> {
        self.submit(op)?;
        self.check_usable(op)
    }

    /// Resolves once it is known which of the pipelines made so far were built.
    #[cfg(target_family = "wasm")]
    pub(crate) async fn pipelines_built(&self) {
        for late in self.0.pipelines.unanswered() {
            late.answered().await;
        }
    }

    /// Submits the open batch, and returns the number of the last one submitted.
    fn submit(&self, op: &'static str) -> Result<u64> {
        self.check_usable(op).map(|()| self.0.queue.submit())
    }

    fn report_failure(&self, op: &'static str) -> Result<()> {
        self.check_usable(op)?;
        self.0.queue.take_failure().map_or(Ok(()), |fault| Err(fault.during(op)))
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gpu({}, {})", self.0.info.name, self.0.info.backend)
    }
}

/// Poisoning is ignored: drops take these locks, and must not panic in turn.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
