//! The kernels that apply one formula to every element. Other ops copy and fill with them too.

mod broadcast;
mod choose;
mod copy;
mod kernels;
mod map;
mod transpose;

pub(crate) use copy::{copy, copy_view, fill};
pub(crate) use map::{Formula, Map};
