//! The formula language, which every op family reads. It has no kernels and no ops.
//!
//! `table` lists the functions, and `rules` gives their dtypes. `walk` takes an `Expr`'s nodes in `order`, as its
//! results' `needs` say, and `lower` turns each into `steps`. They leave comparisons to `compare`, a chosen dtype to
//! `exact`, gathers to `lookup` and loops to `repeat`. `fused` puts the steps into a kernel, and `room` says whether
//! they fit. If not, `cut` divides them, each `part` is a formula of its own, and `parts` chooses how long those are.

mod compare;
mod cut;
mod exact;
mod expr;
mod fused;
mod input;
mod lookup;
mod lower;
mod methods;
mod needs;
mod operators;
mod order;
mod part;
mod parts;
mod repeat;
mod room;
mod rules;
mod steps;
mod table;
mod walk;

pub use expr::{Expr, Operand};
pub(crate) use fused::Fused;
pub(crate) use input::{Input, broadcast_together};
pub(crate) use lower::{Lowered, Pending, one_step};
pub(crate) use part::{Feed, Part, Sink, SpillSlot};
pub(crate) use parts::Parts;
pub(crate) use room::{CACHED_TABLE_BYTES, Room};
pub(crate) use rules::Function;
pub(crate) use steps::Formula;
pub(crate) use table::{function, with_table};
