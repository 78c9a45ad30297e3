//! A Vulkan driver that stands in for Apple silicon. `scripts/as-apple` and `scripts/as-msl` build and select it.
//!
//! It is lavapipe with a few entry points replaced, so any program runs on it unchanged. It always describes
//! itself as an Apple GPU. Under `as-msl` it also takes this library's kernels away from lavapipe, and runs
//! each from its Metal source. Any fault that it finds is a panic, which ends the process: a caller could
//! otherwise fall back to another kernel, and hide it.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[macro_use]
mod driver;
mod apple;
mod commands;
mod compile;
mod translate;
mod workgroup;

/// A setting that the scripts pass in the environment.
fn setting(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// The compiler for Metal source. Without one, lavapipe runs the kernels.
fn clang() -> Option<std::ffi::OsString> {
    setting("STAND_IN_CLANG")
}
