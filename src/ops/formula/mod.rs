//! The public elementwise ops: arithmetic, casts and copies.

mod builder;
mod cast;
mod operators;

pub use builder::{Elementwise, Operand};
