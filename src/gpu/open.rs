//! Opening a device, or borrowing one.

use std::sync::{Arc, Mutex};

use wgpu::{DeviceType, Features};

use super::device::Device;
use super::pipelines::Pipelines;
use super::pool::Pool;
use super::queue::Queue;
use super::staging::StagingPool;
use super::{Gpu, Profile, Shared, budget, profile, wait};
use crate::{Error, Result};

const OPEN: &str = "Gpu::new";

impl Gpu {
    /// Opens the best adapter: a discrete GPU before an integrated one, and a software one last.
    ///
    /// `WGPU_BACKEND` and `WGPU_ADAPTER_NAME` narrow the choice.
    ///
    /// # Errors
    /// [`Error::NoAdapter`], which names the remedy.
    pub fn new() -> Result<Self> {
        wait::check_can_block(OPEN)?;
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
        let opened = super::off_thread(OPEN, Self::new).await;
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
        #[cfg(apple_stand_in)]
        let profile = super::stand_in::pose_as_apple(profile);
        #[cfg(test)]
        let profile = super::tests::staged(profile);
        let device = Device::new(device, queue).ok_or(Error::ForeignQueue { op: OP })?;
        let staging = Arc::new(StagingPool::new(device.clone()));
        let pipelines = Pipelines::new(device.clone()).map_err(|fault| fault.during(OP))?;
        let queue = Queue::new(device.clone(), staging.clone(), &pipelines, &profile);
        let gpu = Self(Arc::new(Shared {
            info: adapter.get_info(),
            queue: queue.map_err(|fault| fault.during(OP))?,
            pool: Mutex::new(Pool::new(budget::default_budget(adapter, &device.raw))),
            profile,
            device,
            pipelines,
            staging,
            #[cfg(not(target_family = "wasm"))]
            helper: Default::default(),
            loans: Mutex::default(),
            portable: false.into(),
            verdicts: Default::default(),
        }));
        Ok(gpu)
    }

    /// The features and limits to request from `adapter` for full speed. Add your own to them.
    ///
    /// Where the adapter has cooperative matrices, this opts in to wgpu's experimental features.
    pub fn device_descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
        let mut wanted = Features::SHADER_I16;
        if profile::matrices(adapter).is_some() {
            wanted |= profile::MATRIX_FEATURES | Features::COMPUTE_PIPELINE_SUBGROUP_SIZE;
        }
        if profile::has_unified_memory(&adapter.get_info()) {
            wanted |= Features::MAPPABLE_PRIMARY_BUFFERS;
        }
        let required_features = wanted & adapter.features();
        let mut descriptor = wgpu::DeviceDescriptor {
            required_features,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        if required_features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX) {
            // SAFETY: the token accepts that experimental features may have bugs. The only one
            // requested is cooperative matrices. Our kernels point them only at whole tiles of
            // workgroup memory, and prove them on a known product before first use.
            descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
        }
        descriptor
    }
}

async fn open() -> Result<Gpu> {
    let no_adapter = |cause: String| Error::NoAdapter { op: OPEN, cause };
    // wgpu's debug defaults would slow a debug build's kernels. Its variables still switch them on.
    let descriptor = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    }
    .with_env();
    let backends = descriptor.backends;
    if !backends.intersects(wgpu::Instance::enabled_backend_features()) {
        return Err(no_adapter("the back end asked for does not exist on this platform".into()));
    }
    let adapters = wgpu::Instance::new(descriptor).enumerate_adapters(backends).await;
    let wanted = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default().to_lowercase();
    let adapter = adapters
        .iter()
        .filter(|adapter| adapter.get_info().name.to_lowercase().contains(&wanted))
        .min_by_key(|adapter| preference(&adapter.get_info()))
        .ok_or_else(|| {
            let names: Vec<_> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
            no_adapter(if names.is_empty() {
                "none was found".into()
            } else {
                format!("none of {names:?} is named {wanted:?}")
            })
        })?;
    let (device, queue) = adapter
        .request_device(&Gpu::device_descriptor(adapter))
        .await
        .map_err(|error| no_adapter(error.to_string()))?;
    Gpu::from_wgpu(adapter, device, queue)
}

fn preference(info: &wgpu::AdapterInfo) -> (u8, bool) {
    let kind = match info.device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    };
    (kind, !matches!(info.backend, wgpu::Backend::Metal | wgpu::Backend::Vulkan))
}
