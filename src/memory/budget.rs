//! How much memory a device may be asked for.
//!
//! Every page of an absurd tensor is a legal allocation, and Metal does not refuse an overcommit.
//! So there is always a budget, even where the platform does not state one.

/// The budget in bytes where the platform reports none.
const DEFAULT: u64 = 4 << 30;
/// A software adapter draws on host memory, whatever heap size it reports.
const SOFTWARE: u64 = 16 << 30;

pub(crate) fn default_budget(adapter: &wgpu::Adapter, device: &wgpu::Device) -> u64 {
    if adapter.get_info().device_type == wgpu::DeviceType::Cpu {
        return SOFTWARE;
    }
    reported(adapter, device).filter(|&bytes| bytes > 0).unwrap_or(DEFAULT)
}

#[cfg(target_vendor = "apple")]
fn reported(_adapter: &wgpu::Adapter, device: &wgpu::Device) -> Option<u64> {
    use objc2_metal::MTLDevice;
    // SAFETY: the handle is only asked a question; nothing is created or destroyed through it.
    let metal = unsafe { device.as_hal::<wgpu::hal::api::Metal>() }?;
    Some(metal.raw_device().recommendedMaxWorkingSetSize())
}

#[cfg(any(windows, target_os = "linux", target_os = "android"))]
fn reported(adapter: &wgpu::Adapter, _device: &wgpu::Device) -> Option<u64> {
    const VK_MEMORY_HEAP_DEVICE_LOCAL_BIT: u32 = 1;
    // SAFETY: the handle is only asked a question; nothing is created or destroyed through it.
    let vulkan = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let instance = vulkan.shared_instance().raw_instance();
    // SAFETY: the physical device came from this instance, and `vulkan` keeps both alive.
    let memory = unsafe { instance.get_physical_device_memory_properties(vulkan.raw_physical_device()) };
    let heaps = memory.memory_heaps_as_slice().iter();
    heaps
        .filter(|heap| heap.flags.as_raw() & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT != 0)
        .map(|heap| heap.size)
        .max()
}

#[cfg(not(any(target_vendor = "apple", windows, target_os = "linux", target_os = "android")))]
fn reported(_adapter: &wgpu::Adapter, _device: &wgpu::Device) -> Option<u64> {
    None
}
