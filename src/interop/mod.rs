//! Other crates' arrays and other programs' files, each behind the Cargo feature of its name.

#[cfg(any(feature = "npy", feature = "safetensors"))]
mod file;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "npy")]
mod npy_array;
#[cfg(feature = "npy")]
mod npz;
#[cfg(feature = "npy")]
mod replace;
#[cfg(feature = "safetensors")]
mod safetensors;

#[cfg(feature = "npy")]
pub use self::npz::Npz;
#[cfg(feature = "safetensors")]
pub use self::safetensors::Safetensors;
