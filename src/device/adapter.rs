//! Choosing an adapter, and what to ask of it.

use wgpu::{DeviceType, Features};

use super::profile;

/// The features and limits that give full speed, and timestamps for `Program::profile`.
pub(crate) fn descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
    let mut wanted = Features::SHADER_I16 | Features::SHADER_INT64 | Features::TIMESTAMP_QUERY;
    if profile::matrices(adapter).is_some() {
        wanted |=
            profile::MATRIX_FEATURES | Features::SUBGROUP_BARRIER | Features::COMPUTE_PIPELINE_SUBGROUP_SIZE;
    }
    if profile::has_unified_memory(&adapter.get_info()) {
        wanted |= Features::MAPPABLE_PRIMARY_BUFFERS;
    }
    let required_features = wanted & adapter.features();
    let mut descriptor =
        wgpu::DeviceDescriptor { required_features, required_limits: adapter.limits(), ..Default::default() };
    if required_features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX) {
        // SAFETY: the token accepts that experimental features may have bugs. The only one
        // requested is cooperative matrices. Our kernels point them only at whole tiles of
        // workgroup memory, and prove them on a known product before first use.
        descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
    }
    descriptor
}

/// The adapter to open, or why there is none.
pub(crate) async fn best_adapter() -> Result<wgpu::Adapter, String> {
    // wgpu's default flags would slow a debug build's kernels. Its environment variables can still set them.
    let descriptor = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    }
    .with_env();
    let backends = descriptor.backends;
    if !backends.intersects(wgpu::Instance::enabled_backend_features()) {
        return Err("the back end asked for does not exist on this platform".into());
    }
    let adapters = wgpu::Instance::new(descriptor).enumerate_adapters(backends).await;
    let wanted = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default().to_lowercase();
    let named = adapters.iter().filter(|adapter| adapter.get_info().name.to_lowercase().contains(&wanted));
    named.min_by_key(|adapter| preference(&adapter.get_info())).cloned().ok_or_else(|| {
        let names: Vec<_> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
        if names.is_empty() {
            "none was found".into()
        } else {
            format!("none of {names:?} is named {wanted:?}")
        }
    })
}

/// The lowest is the best: first by the type of device, and then Metal and Vulkan before other back ends.
fn preference(info: &wgpu::AdapterInfo) -> (u8, bool) {
    let kind = match info.device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    };
    (kind, !matches!(info.backend, wgpu::Backend::Metal | wgpu::Backend::Vulkan))
}
