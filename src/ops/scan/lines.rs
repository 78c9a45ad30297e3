//! A scan as plain data.

use crate::DType;
use crate::kernel::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Sum,
    Product,
}

/// A scan along the last axis of a domain whose operands are the output's and the input's.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    pub kind: Kind,
    pub exclusive: bool,
    pub accumulator: DType,
    pub dst: Place,
    pub src: Place,
}

/// The dtype that a scan gives unless another is chosen.
pub(super) fn widened(input: DType) -> DType {
    if input.is_float() {
        input
    } else {
        DType::integer(8, input.is_signed_integer() || input == DType::Bool)
    }
}
