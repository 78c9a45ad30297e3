//! GPU matmul, convolution, attention, fused formulas, reductions, scans, indexing and sorting on [wgpu]: the right
//! answer at any size, shape, layout and dtype, or an error that says why.
//!
//! ```
//! use widetile::{Gpu, Tensor};
//!
//! let gpu = Gpu::new()?;
//! let a = Tensor::from_slice(&gpu, &[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let row = Tensor::from_slice(&gpu, &[10.0f32, 20.0], &[2])?;
//! let result = a.matmul(&a.t()?)?.add(&row)?.cumsum(-1)?;
//! assert_eq!(result.to_vec::<f32>()?, [15.0, 46.0, 21.0, 66.0]);
//! # Ok::<(), widetile::Error>(())
//! ```
//!
//! Start at [`Gpu`] and [`Tensor`]. An [`Expr`] fuses elementwise steps into one pass. The builders in
//! [`ops`] take options, and write into views. [`Weights`] keep a model's matrices in 2 to 8 bits.
//! A [`Program`] runs a whole recorded step with one call.
//! Shapes follow NumPy; `docs/semantics.md` has every rule.
//!
//! | Feature | Adds |
//! |---|---|
//! | `gguf` | `interop::Gguf` |
//! | `ndarray` | `Tensor::from_ndarray` and `Tensor::to_ndarray` |
//! | `npy` | `Tensor::load_npy` and its kin, `Tensor::save_npy` and `interop::Npz` |
//! | `safetensors` | `interop::Safetensors` |

// In a browser wgpu's handles are neither Send nor Sync. One set of types serves both targets.
#![cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync))]

mod device;
mod dtype;
mod error;
mod formula;
mod gpu;
pub mod interop;
mod kernel;
mod layout;
mod lock;
mod memory;
mod open;
pub mod ops;
mod parallel;
mod plan;
mod probe;
mod queue;
mod run;
mod tensor;
#[cfg(test)]
mod tests;

pub use dtype::{DType, Element, Scalar};
pub use error::{Error, Result};
pub use formula::{Expr, Operand};
pub use gpu::Gpu;
pub use half;
pub use layout::Axes;
pub use memory::MemoryUsage;
#[cfg(feature = "ndarray")]
pub use ndarray;
pub use ops::index::Pad;
#[cfg(feature = "unstable-tuning")]
#[doc(hidden)]
pub use ops::matmul::tuning;
pub use ops::transfer::Readback;
pub use ops::weights::{WeightFormat, Weights};
pub use probe::Tuning;
pub use run::Program;
pub use tensor::{Buffers, Tensor};
pub use wgpu;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/cookbook.md")]
struct Cookbook;

#[cfg(doctest)]
#[doc = include_str!("../docs/semantics.md")]
struct Semantics;

#[cfg(doctest)]
#[doc = include_str!("../docs/reliability.md")]
struct Reliability;

#[cfg(doctest)]
#[doc = include_str!("../docs/tuning.md")]
struct TuningGuide;
