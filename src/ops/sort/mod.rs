//! Sorting, and selecting the first k.
//!
//! `lines` sorts what a workgroup can hold, and `radix` the rest. `passes` picks between them, and first
//! lets `select` narrow a long line down where few results are wanted.

mod lines;
mod op;
mod order;
mod passes;
mod radix;
mod select;
mod sorting;

pub use op::Sort;
pub(super) use order::Order;
pub(super) use sorting::Sorting;
