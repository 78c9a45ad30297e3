//! Moving tensors between the host and the device.

mod blocks;
mod display;
mod download;
mod readback;
mod upload;

#[cfg(any(feature = "npy", feature = "safetensors"))]
pub(crate) use blocks::for_each_block;
#[cfg(any(feature = "npy", feature = "safetensors"))]
pub(crate) use download::is_too_large_to_read;
pub use readback::Readback;
pub(crate) use upload::{from_chunks, upload_chunks};
