//! The formula language, which every op family reads. It has no kernels and no ops.
//!
//! `table` lists the functions, and `rules` gives their dtypes. `lower` turns an `Expr` into `steps`, and leaves
//! comparisons to `compare` and a chosen dtype to `exact`. `fused` puts those steps into a kernel, `room` says
//! whether they fit, and `cut` and `parts` divide a formula that does not.

mod compare;
mod cut;
mod exact;
mod expr;
mod fused;
mod lower;
mod methods;
mod operators;
mod parts;
mod room;
mod rules;
mod steps;
mod table;

pub(crate) use cut::{Feed, Part};
pub use expr::{Expr, Operand};
pub(crate) use fused::Fused;
pub(crate) use lower::{Lowered, Pending, broadcast_together, one_step};
pub(crate) use parts::Parts;
pub(crate) use room::Room;
pub(crate) use rules::Function;
pub(crate) use steps::Formula;
pub(crate) use table::{function, with_table};
