//! The ops with their options.
//!
//! Each builder ends in `run`, which gives a new tensor, or `run_into`, which writes into a view.
//! [`Tensor`](crate::Tensor)'s own methods are these with no options.

mod create;
mod display;
pub(crate) mod elementwise;
mod explain;
pub(crate) mod matmul;
mod op;
mod scan;
mod self_test;
pub(crate) mod transfer;
mod warm_up;

pub use elementwise::Elementwise;
pub use explain::{Explanation, KernelUse};
pub use matmul::Matmul;
#[cfg(test)]
pub(crate) use op::{Op, record_into};
pub use scan::Scan;
pub use self_test::SelfTest;
pub use warm_up::OpKind;
