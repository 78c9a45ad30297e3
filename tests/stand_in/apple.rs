//! Describes the adapter as an Apple GPU, so that the library plans as it would on a Mac.
//!
//! It stays a software adapter by type, which keeps the tests and `doctor` to their smaller sizes.

use ash::vk::{self, ComponentTypeKHR};

fn pose(properties: &mut vk::PhysicalDeviceProperties) {
    let runs_msl = crate::clang().is_some();
    let name =
        if runs_msl { c"Apple stand-in (Metal source on the CPU)" } else { c"Apple stand-in (lavapipe)" };
    *properties = properties.device_name(name).expect("a short name");
    let limits = &mut properties.limits;
    limits.max_compute_shared_memory_size = 32 << 10;
    limits.max_per_stage_descriptor_storage_buffers = 28;
    limits.min_uniform_buffer_offset_alignment = 256;
    if runs_msl {
        limits.max_storage_buffer_range = u32::MAX;
    }
}

/// lavapipe can run both kinds, though it lists only the first.
fn matrices() -> [vk::CooperativeMatrixPropertiesKHR<'static>; 2] {
    [ComponentTypeKHR::FLOAT16, ComponentTypeKHR::FLOAT32].map(|fragment| {
        vk::CooperativeMatrixPropertiesKHR {
            m_size: 8,
            n_size: 8,
            k_size: 8,
            a_type: fragment,
            b_type: fragment,
            c_type: ComponentTypeKHR::FLOAT32,
            result_type: ComponentTypeKHR::FLOAT32,
            scope: vk::ScopeKHR::SUBGROUP,
            ..Default::default()
        }
    })
}

hooks! {
    fn vkGetPhysicalDeviceProperties(adapter: vk::PhysicalDevice, out: &mut vk::PhysicalDeviceProperties) = |next| {
        // SAFETY: these are the caller's own arguments.
        unsafe { next(adapter, out) };
        pose(out);
    }

    fn vkGetPhysicalDeviceProperties2(adapter: vk::PhysicalDevice, out: &mut vk::PhysicalDeviceProperties2) = |next| {
        // SAFETY: these are the caller's own arguments.
        unsafe { next(adapter, out) };
        pose(&mut out.properties);
    }

    fn vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(
        _adapter: vk::PhysicalDevice,
        count: &mut u32,
        out: *mut vk::CooperativeMatrixPropertiesKHR,
    ) -> vk::Result = |_next| {
        let all = matrices();
        if out.is_null() {
            *count = all.len() as u32;
        } else {
            assert_eq!(*count as usize, all.len(), "the caller asks for the count first");
            // SAFETY: the caller has room for `count` of them.
            unsafe { out.copy_from(all.as_ptr(), all.len()) };
        }
        vk::Result::SUCCESS
    }
}
