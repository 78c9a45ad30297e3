//! The device: choosing it, what it offers, and its errors as values.

mod adapter;
mod async_error;
mod bad_index;
mod fault;
mod features;
mod guard;
#[cfg(target_os = "linux")]
pub(crate) mod nvidia;
mod profile;
pub(crate) mod speeds;
pub(crate) mod thresholds;

pub(crate) use adapter::{best_adapter, descriptor};
pub(crate) use async_error::AsyncError;
pub(crate) use bad_index::{BadIndex, Moment};
pub(crate) use fault::Fault;
pub(crate) use features::{Feature, Known, Verdicts};
#[cfg(not(target_family = "wasm"))]
pub(crate) use guard::check_outside_callback;
pub(crate) use guard::{CAN_BLOCK, Device, check_can_block};
pub(crate) use profile::{Class, MAX_PARAMS_BYTES, Matrices, Profile, UNIFORM_BYTES, WIDEST_ACCESS};
