//! The public handle to a device.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::Result;
use crate::device::Feature;
use crate::kernel::{Recorder, View};
use crate::memory::MemoryUsage;
use crate::queue::{Call, Engine};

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
pub struct Gpu {
    pub(crate) engine: Arc<Engine>,
    /// Waits for a feature's self-test, which runs ops, and says whether the feature may be used.
    pub(crate) self_test: fn(&Gpu, Feature) -> bool,
    /// Plans a copy into the first view, for an output that has to go through a temporary.
    pub(crate) copy: fn(&Recorder, &View, &View) -> Result<()>,
}

impl Gpu {
    /// Submits the queued work, and does not wait for it.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::Error::DeviceLost).
    pub fn flush(&self) -> Result<()> {
        self.engine.flush("flush")
    }

    /// Waits for all queued work.
    ///
    /// # Errors
    /// [`WorkFailed`](crate::Error::WorkFailed) if any work has failed since the last `sync`,
    /// or else [`Index`](crate::Error::Index) if any has met a bad index, and
    /// [`DeviceLost`](crate::Error::DeviceLost).
    pub fn sync(&self) -> Result<()> {
        self.engine.check_not_recording("sync")?;
        self.engine.block_until(self.engine.submit("sync")?, "sync")?;
        self.report_failure("sync")
    }

    /// [`sync`](Self::sync), without blocking the executor's thread.
    ///
    /// # Errors
    /// As [`sync`](Self::sync).
    pub async fn sync_async(&self) -> Result<()> {
        const OP: &str = "sync_async";
        self.engine.check_not_recording(OP)?;
        self.engine.until(self.engine.submit(OP)?, OP).await?;
        self.report_failure(OP)
    }

    /// The adapter's name, back end and driver.
    pub fn adapter_info(&self) -> &wgpu::AdapterInfo {
        &self.engine.info
    }

    /// The wgpu device, for making buffers and running shaders of your own.
    pub fn device(&self) -> &wgpu::Device {
        &self.engine.device.raw
    }

    /// The wgpu queue that goes with [`device`](Self::device).
    pub fn queue(&self) -> &wgpu::Queue {
        &self.engine.device.queue
    }

    /// With `true`, later ops use only plain WebGPU kernels: no cooperative matrices, no 16-bit storage or 64-bit
    /// multiplies, f16 conversions in integer code, and no buffer bound twice where it is written. They are slower,
    /// and ask less of a driver. An output that shares storage with an input then takes a temporary, unless it is
    /// the very same view.
    pub fn set_portable_kernels(&self, portable: bool) {
        self.engine.portable.store(portable, Ordering::Relaxed);
    }

    /// How many kernel variants this device has built or tried to build. Past 1,024, those that were used
    /// longest ago are dropped, and built again if they are needed.
    pub fn pipeline_count(&self) -> usize {
        self.engine.pipelines.len()
    }

    /// The memory in use, the memory pooled, and the budget.
    pub fn memory(&self) -> MemoryUsage {
        self.engine.memory.pool.usage()
    }

    /// Sets the most bytes that tensors and scratch may hold. Existing tensors are not touched.
    ///
    /// The default is Metal's recommended working set, Vulkan's largest device-local heap, 16 GiB
    /// on a software adapter, and 4 GiB elsewhere. A budget above 4 TiB acts as 4 TiB.
    pub fn set_memory_budget(&self, bytes: u64) {
        self.engine.memory.pool.set_budget(bytes);
    }

    /// Waits for queued work, then gives the pooled pages and idle staging back to the device.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::Error::DeviceLost).
    pub fn trim(&self) -> Result<()> {
        self.engine.check_not_recording("trim")?;
        self.engine.trim("trim")
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.engine, &other.engine)
    }

    pub(crate) fn call(&self, op: &'static str) -> Call<'_> {
        Call::new(&self.engine, op)
    }

    fn report_failure(&self, op: &'static str) -> Result<()> {
        self.engine.device.check_usable(op)?;
        self.engine.queue.take_failure().map_or(Ok(()), |fault| Err(fault.during(op)))
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gpu({}, {})", self.engine.info.name, self.engine.info.backend)
    }
}
