//! What a formula reads: tensors that broadcast to its shape, and tables that it indexes.

use super::walk::view_key;
use crate::kernel::{Place, Recorder};
use crate::layout::{Access, Shape, broadcast_shapes};
use crate::{Error, Result, Tensor};

pub(super) const BROADCAST_RULE: &str = "they must broadcast together";

/// A tensor, or one window of a table. A table is an operand whose strides are all 0, so that planners never cut it.
/// Its binding also covers the `table_extent` elements that follow.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub tensor: &'a Tensor,
    /// For a table, the part of its storage that this input stands for.
    pub(super) window: Option<TableWindow>,
}

/// A range of storage indices that one binding can hold.
#[derive(Clone, Copy)]
pub(super) struct TableWindow {
    pub first: u64,
    pub len: u32,
}

impl<'a> From<&'a Tensor> for Input<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self { tensor, window: None }
    }
}

impl Input<'_> {
    pub fn is_table(&self) -> bool {
        self.window.is_some()
    }

    /// Whether it reads exactly `tensor`, and not as a table.
    pub fn is_view_of(&self, tensor: &Tensor) -> bool {
        !self.is_table() && view_key(self.tensor) == view_key(tensor)
    }

    /// What it adds to the formula's shape.
    pub fn shape(&self) -> &[usize] {
        if self.is_table() { &[] } else { self.tensor.shape() }
    }

    /// How it is addressed in its storage, when broadcast to `shape`.
    pub fn access(&self, shape: &[usize]) -> Access {
        match self.window {
            Some(window) => Access { offset: window.first, ..Access::still(shape.len()) },
            None => self.tensor.access(shape),
        }
    }

    pub fn place(&self, recorder: &Recorder) -> Place {
        match self.window {
            // Every index is outside an empty table, but a kernel must still bind something.
            Some(TableWindow { len: 0, .. }) => recorder.scratch(1, self.tensor.dtype),
            Some(TableWindow { len, .. }) => {
                Place { table_extent: len - 1, ..recorder.place(&self.tensor.storage, self.tensor.dtype) }
            }
            None => self.tensor.place(recorder),
        }
    }
}

/// The shape of a formula of `inputs`.
pub(crate) fn broadcast_together(inputs: &[Input], op: &'static str) -> Result<Shape> {
    let (first, others) = inputs.split_first().ok_or(Error::NoTensor { op })?;
    let mut shape = Shape::from_slice(first.shape());
    for other in others.iter().map(Input::shape) {
        if *other != *shape {
            shape = broadcast_shapes(&shape, other)
                .ok_or_else(|| Error::shapes(op, &shape, other, BROADCAST_RULE))?;
        }
    }
    Ok(shape)
}
