//! Runs recordings, programs and transfers: batches, completion marks and waiting.

mod batch;
mod call;
mod capture;
mod effect;
mod encode;
mod engine;
#[cfg(not(target_family = "wasm"))]
mod helper;
mod receipt;
mod replay;
mod run;
mod submit;
mod timestamps;
mod transfer;
mod wait;

#[cfg(test)]
pub(crate) use batch::Batch;
pub(crate) use call::{Call, Output};
#[cfg(test)]
pub(crate) use encode::Stage;
pub(crate) use engine::Engine;
#[cfg(not(target_family = "wasm"))]
pub(crate) use helper::off_thread;
pub(crate) use replay::Replay;
pub(crate) use transfer::Download;
