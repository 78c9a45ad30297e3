//! Formulas as ops, and the kernels that apply one to every element. Other ops copy and fill with them too.

mod apply;
mod broadcast;
mod builder;
mod copy;
mod formulas;
mod in_parts;
mod kernels;
mod map;
mod op;
mod operators;
mod replicate;
mod staged_transpose;
mod transpose;

pub(crate) use apply::apply;
pub use builder::Elementwise;
pub(crate) use copy::{cast, copy, copy_view, fill, for_copying, through_temporary};
pub use formulas::Formulas;
