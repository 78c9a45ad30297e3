//! The ops with their options.
//!
//! Each builder ends in `run`, which gives a new tensor, or `run_into`, which writes into a view.
//! [`Tensor`](crate::Tensor)'s own methods are these with no options.

mod attention;
mod conv;
pub(crate) mod create;
pub(crate) mod elementwise;
pub(crate) mod index;
pub(crate) mod matmul;
mod normalize;
mod reduce;
mod scan;
mod scatter;
mod sort;
pub(crate) mod transfer;
pub(crate) mod weights;

pub use attention::Attention;
pub use conv::{Conv, Pool, Sizes};
pub use elementwise::{Elementwise, Formulas};
pub use index::{Compress, Take};
pub use matmul::{Matmul, Precision};
pub use normalize::Normalize;
pub use reduce::Reduce;
pub use scan::Scan;
pub use scatter::Scatter;
pub use sort::Sort;

pub use crate::probe::{OpKind, SelfTest};
pub use crate::run::{CallUse, Explanation, KernelTime, KernelUse, ProgramExplanation, ProgramProfile};
