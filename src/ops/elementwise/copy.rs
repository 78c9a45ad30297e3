//! Copies, casts and fills.

use super::map::{Formula, Map};
use crate::kernel::{Input, Place, Recorder, View};
use crate::layout::{Access, Domain};
use crate::{DType, Result};

/// Copies operand 1 of `domain` into operand 0, converting the dtype.
pub(crate) fn copy(recorder: &Recorder, mut dst: Place, mut src: Place, domain: Domain) -> Result<()> {
    if dst.dtype == src.dtype {
        // Moving the bits keeps NaN payloads, and dtypes of one width then share their pipelines.
        (dst, src) = (dst.as_bits(), src.as_bits());
    }
    let decides = if src.dtype.is_float() || dst.dtype == DType::Bool { src.dtype } else { dst.dtype };
    Map { formula: Formula::Copy, accumulator: decides.accumulator(), dst, inputs: &[Input::Memory(src)] }
        .record(recorder, domain)
}

pub(crate) fn copy_view(recorder: &Recorder, dst: &View, src: &View) -> Result<()> {
    let shape = dst.shape();
    copy(recorder, dst.place, src.place, Domain::new(shape, [dst.access(shape), src.access(shape)]))
}

/// Sets every element of `dst`, which is not empty, to these bits of its dtype.
pub(crate) fn fill(recorder: &Recorder, dst: &View, bits: u64) -> Result<()> {
    let (shape, place) = (dst.shape(), dst.place.as_bits());
    Map {
        formula: Formula::Copy,
        accumulator: place.dtype.accumulator(),
        dst: place,
        inputs: &[Input::Constant(bits)],
    }
    .record(recorder, Domain::new(shape, [dst.access(shape), Access::still(shape.len())]))
}
