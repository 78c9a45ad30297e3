//! The ops with their options.
//!
//! Each builder ends in `run`, which gives a new tensor, or `run_into`, which writes into a view.
//! [`Tensor`](crate::Tensor)'s own methods are these with no options.

pub(crate) mod all_sizes;
mod builder;
pub(crate) mod create;
mod display;
pub(crate) mod elementwise;
mod explain;
pub(crate) mod formula;
mod generate;
pub(crate) mod index;
pub(crate) mod matmul;
mod monoid;
mod normalize;
pub(crate) mod op;
mod probing;
pub(crate) mod random;
mod reduce;
pub(crate) mod run;
mod scan;
mod scatter;
mod sort;
pub(crate) mod transfer;

pub use explain::{Explanation, KernelUse};
pub use formula::Elementwise;
pub use index::{Compress, Take};
pub use matmul::{Matmul, Precision};
pub use normalize::Normalize;
pub use probing::{OpKind, SelfTest};
pub use reduce::Reduce;
pub use scan::Scan;
pub use scatter::Scatter;
pub use sort::Sort;
