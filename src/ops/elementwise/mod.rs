//! The kernels that apply one formula to every element. Other ops copy and fill with them too.

mod apply;
mod broadcast;
mod choose;
mod copy;
mod crossed;
mod cut;
mod formula;
mod kernels;
mod map;
mod parts;
mod regroup;
mod transpose;

pub(crate) use apply::apply;
pub(crate) use copy::{copy, copy_view, fill, for_copying, through_temporary};
pub(crate) use cut::Room;
pub(crate) use formula::Formula;
pub(crate) use map::Map;
