//! Sorting, top-k and searching.
//!
//! `merge` is a block merge sort of lines that fit a workgroup, and `radix` an LSD radix sort of longer ones. `passes`
//! chooses between them, after `top_k` has filtered a long line of which few results are wanted.

mod merge;
mod op;
mod order;
mod passes;
mod radix;
mod search;
mod sorting;
mod top_k;

pub use op::Sort;
pub(super) use order::Order;
pub(super) use sorting::Sorting;
