//! The library as a user sees it. One binary, so that all tests share their pipelines.

mod buffers;
mod casts;
mod display;
mod elementwise;
mod files;
mod matmul;
mod properties;
mod refusals;
mod reliability;
#[cfg(all(unix, feature = "npy"))]
mod saving;
mod scan;
mod size;
mod support;
mod waiting;
