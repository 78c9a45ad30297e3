//! Keeps NVIDIA's Linux driver loaded, because unloading it is not safe.
//!
//! The driver runs three threads for each device. At exit it stops them and unloads its own libraries, but it misses
//! any device that was opened while 32 others were. That device's threads then wake in code that is no longer mapped.
//! The driver is also unloaded with its last instance, and can be loaded afresh only a few dozen times.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::OnceLock;

const VENDOR: u32 = 0x10de;

/// Keeps NVIDIA's Vulkan driver running and mapped until the process ends, if that is the adapter's driver.
pub(crate) fn keep_driver_loaded(adapter: &wgpu::Adapter) {
    // The driver shuts down with its last instance, and crashes if it starts again in libraries that stayed mapped.
    // One adapter keeps an instance alive.
    static FIRST: OnceLock<wgpu::Adapter> = OnceLock::new();
    let info = adapter.get_info();
    if info.vendor == VENDOR && info.backend == wgpu::Backend::Vulkan {
        FIRST.get_or_init(|| adapter.clone());
        keep_loaded("libnvidia-");
    }
}

/// Marks each loaded library that has `name` in its path as never to be unloaded.
fn keep_loaded(name: &str) {
    for path in loaded_libraries().iter().filter(|path| path.to_string_lossy().contains(name)) {
        // SAFETY: the path is a C string. With `RTLD_NOLOAD` nothing new is loaded, so no library's code runs.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
    }
}

fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn note(library: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, whose name is a C string, and the pointer that it was given below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*library).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: `note` takes its last argument for this vector, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use super::*;

    #[test]
    fn a_kept_library_outlasts_its_last_handle() {
        // Every glibc has this one, and nothing else here loads it.
        const NAME: &str = "libBrokenLocale.so.1";
        let outlasts = |meanwhile: fn()| {
            // SAFETY: this library has no initialisers, and none of its code is called.
            let library = unsafe { libloading::Library::new(NAME) }.unwrap();
            meanwhile();
            drop(library);
            std::fs::read_to_string("/proc/self/maps").unwrap().contains("libBrokenLocale")
        };
        assert!(!outlasts(|| keep_loaded("another name")));
        assert!(outlasts(|| keep_loaded(NAME)));
    }
}
