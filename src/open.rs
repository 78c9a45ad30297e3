//! Opening a device, or borrowing one. `run/` needs self-tests and copies, but they are made of ops, which it may not
//! import. So they are handed to it here, as function pointers in the `Gpu`.

use std::sync::Arc;

use crate::device::{self, Device, Profile, check_can_block};
use crate::ops::elementwise::copy_view;
use crate::queue::Engine;
use crate::{Error, Gpu, Result, probe};

const OPEN: &str = "Gpu::new";

impl Gpu {
    /// Opens the best adapter: a discrete GPU before an integrated one, and a software one last.
    ///
    /// `WGPU_BACKEND` and `WGPU_ADAPTER_NAME` narrow the choice.
    ///
    /// # Errors
    /// [`Error::NoAdapter`], which names the remedy.
    pub fn new() -> Result<Self> {
        check_can_block(OPEN)?;
        pollster::block_on(open()).map_err(|error| error.renamed(OPEN))
    }

    /// [`new`](Self::new), without blocking the executor's thread.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub async fn new_async() -> Result<Self> {
        #[cfg(target_family = "wasm")]
        let opened = open().await;
        #[cfg(not(target_family = "wasm"))]
        let opened = crate::queue::off_thread(OPEN, Self::new).await;
        opened.map_err(|error| error.renamed("Gpu::new_async"))
    }

    /// Runs on a device that you opened, within the features and limits that it was given.
    ///
    /// Its error and device-lost handlers stay yours. [`device_descriptor`](Self::device_descriptor)
    /// says what to request for full speed.
    ///
    /// # Errors
    /// [`Error::DeviceLimit`] if a limit is below what the kernels need, [`Error::ForeignQueue`] if
    /// `queue` did not come with `device`, and [`Error::DeviceLost`].
    pub fn from_wgpu(adapter: &wgpu::Adapter, device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        const OP: &str = "Gpu::from_wgpu";
        let profile = Profile::of(adapter, &device, OP)?;
        #[cfg(test)]
        let profile = crate::tests::staged(profile);
        #[cfg(target_os = "linux")]
        device::nvidia::keep_driver_loaded(adapter);
        let device = Device::new(device, queue).ok_or(Error::ForeignQueue { op: OP })?;
        let engine = Engine::new(adapter, device, profile).map_err(|fault| fault.during(OP))?;
        Ok(Self { engine: Arc::new(engine), self_test: probe::self_test, copy: copy_view })
    }

    /// The features and limits to request from `adapter` for full speed. Add your own to them.
    ///
    /// Where the adapter has cooperative matrices, this opts in to wgpu's experimental features.
    pub fn device_descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
        device::descriptor(adapter)
    }
}

async fn open() -> Result<Gpu> {
    let no_adapter = |cause: String| Error::NoAdapter { op: OPEN, cause };
    let adapter = device::best_adapter().await.map_err(no_adapter)?;
    let opened = adapter.request_device(&device::descriptor(&adapter)).await;
    let (device, queue) = opened.map_err(|error| no_adapter(error.to_string()))?;
    Gpu::from_wgpu(&adapter, device, queue)
}
