//! The public elementwise ops: formulas, their twins on `Tensor`, casts and copies.
//!
//! `table` lists the functions, and `rules` gives their dtypes. `lower` turns an `Expr` into steps for
//! the kernels of `ops/elementwise`, and leaves comparisons to `compare` and a chosen dtype to `exact`.

mod builder;
mod cast;
mod compare;
mod exact;
mod expr;
mod lower;
mod methods;
mod operators;
mod rules;
mod run;
mod table;

pub use builder::Elementwise;
pub use expr::{Expr, Operand};
pub(crate) use lower::Lowered;
pub(super) use lower::broadcast_together;
