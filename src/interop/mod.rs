//! Other crates' arrays and other programs' files, each behind the Cargo feature of its name.

#[cfg(any(feature = "gguf", feature = "npy", feature = "safetensors"))]
mod file;
#[cfg(feature = "gguf")]
mod gguf;
#[cfg(any(feature = "gguf", feature = "safetensors"))]
mod handle;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "npy")]
mod npy_array;
#[cfg(feature = "npy")]
mod npz;
#[cfg(any(feature = "npy", feature = "safetensors"))]
mod replace;
#[cfg(feature = "safetensors")]
mod safetensors;

#[cfg(feature = "gguf")]
pub use self::gguf::{Gguf, GgufValue};
#[cfg(feature = "npy")]
pub use self::npz::Npz;
#[cfg(feature = "safetensors")]
pub use self::safetensors::Safetensors;
