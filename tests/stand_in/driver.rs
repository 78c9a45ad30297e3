//! The entry points that the Vulkan loader calls. They hand out lavapipe's functions, or our hooks around them.

use std::ffi::{CStr, c_char};
use std::sync::{LazyLock, OnceLock};

use ash::vk;
use libloading::Library;

use crate::{apple, commands};

/// Defines functions that replace lavapipe's of the same name, and `hook`, which looks them up.
/// In each body, the name between the bars is lavapipe's own function.
macro_rules! hooks {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? = |$next:ident| $body:block)*) => {
        /// What to call in place of `own`, which is lavapipe's function of this name.
        pub fn hook(name: &str, own: unsafe extern "system" fn()) -> ash::vk::PFN_vkVoidFunction {
            $(if name == stringify!($name) {
                type Function = unsafe extern "system" fn($($type),*) $(-> $result)?;
                static NEXT: std::sync::OnceLock<Function> = std::sync::OnceLock::new();
                unsafe extern "system" fn replacement($($argument: $type),*) $(-> $result)? {
                    let $next = *NEXT.wait();
                    $body
                }
                // SAFETY: Vulkan hands out every function under one type, and `Function` is this one's real type.
                return unsafe {
                    NEXT.get_or_init(|| std::mem::transmute::<unsafe extern "system" fn(), Function>(own));
                    std::mem::transmute::<Function, ash::vk::PFN_vkVoidFunction>(replacement)
                };
            })*
            None
        }
    };
}

static LAVAPIPE: LazyLock<Library> = LazyLock::new(|| {
    let path = crate::setting("STAND_IN_LAVAPIPE").expect("STAND_IN_LAVAPIPE names lavapipe's library");
    // SAFETY: it is a Vulkan driver, which is made to be loaded into any process.
    unsafe { Library::new(path) }.expect("lavapipe loads")
});

/// lavapipe's own functions for a device. They are the same for all of them.
pub static DEVICE: OnceLock<ash::Device> = OnceLock::new();

hooks! {
    fn vkGetDeviceProcAddr(device: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction = |next| {
        // SAFETY: the loader passes a live device and a C string.
        unsafe {
            let find = |name: &CStr| next(device, name.as_ptr()).map_or(std::ptr::null(), |own| own as _);
            DEVICE.get_or_init(|| ash::Device::load_with(find, device));
            replaced(CStr::from_ptr(name), next(device, name))
        }
    }
}

fn replaced(name: &CStr, own: vk::PFN_vkVoidFunction) -> vk::PFN_vkVoidFunction {
    let (name, own) = (name.to_str().ok()?, own?);
    let for_msl = || crate::clang().and_then(|_| commands::hook(name, own));
    hook(name, own).or_else(|| apple::hook(name, own)).or_else(for_msl).or(Some(own))
}

/// # Safety
/// `entry` must be one of a driver's functions that look others up, and the arguments must be valid for it.
unsafe fn look_up(entry: &CStr, instance: vk::Instance, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: the caller vouches for the function's type and its arguments.
    unsafe {
        let find = LAVAPIPE.get::<vk::PFN_vkGetInstanceProcAddr>(entry.to_bytes_with_nul()).ok()?;
        replaced(CStr::from_ptr(name), find(instance, name))
    }
}

#[unsafe(export_name = "vk_icdGetInstanceProcAddr")]
unsafe extern "system" fn instance_function(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the loader's arguments go to lavapipe's function of the same name.
    unsafe { look_up(c"vk_icdGetInstanceProcAddr", instance, name) }
}

#[unsafe(export_name = "vk_icdGetPhysicalDeviceProcAddr")]
unsafe extern "system" fn adapter_function(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the loader's arguments go to lavapipe's function of the same name.
    unsafe { look_up(c"vk_icdGetPhysicalDeviceProcAddr", instance, name) }
}

#[unsafe(export_name = "vk_icdNegotiateLoaderICDInterfaceVersion")]
unsafe extern "system" fn negotiate(version: *mut u32) -> vk::Result {
    type Negotiate = unsafe extern "system" fn(*mut u32) -> vk::Result;
    // SAFETY: the loader's argument goes to lavapipe's function of the same name, which has this type.
    unsafe {
        LAVAPIPE.get::<Negotiate>(b"vk_icdNegotiateLoaderICDInterfaceVersion").expect("a driver")(version)
    }
}
