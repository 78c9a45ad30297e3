//! Copies, casts and fills.

use super::apply::apply;
use crate::formula::Formula;
use crate::kernel::{Place, Recorder, View};
use crate::layout::Domain;
use crate::{DType, Result};

/// Copies operand 1 of `domain` into operand 0, converting the dtype.
pub(crate) fn copy(recorder: &Recorder, dst: Place, src: Place, domain: Domain) -> Result<()> {
    let (dst, src, kind) = for_copying(dst, src);
    apply(recorder, &Formula::of_input(kind), dst, &[src], domain)
}

/// The places that a copying or casting kernel binds, and the kind of an element between its load and its store.
pub(crate) fn for_copying(mut dst: Place, mut src: Place) -> (Place, Place, DType) {
    if dst.dtype == src.dtype {
        // Moving the bits keeps NaN payloads, and dtypes of one width then share their pipelines.
        (dst, src) = (dst.as_bits(), src.as_bits());
    }
    (dst, src, src.dtype.cast_via(dst.dtype).accumulator())
}

pub(crate) fn copy_view(recorder: &Recorder, dst: &View, src: &View) -> Result<()> {
    copy(recorder, dst.place, src.place, Domain::of_views(dst.shape(), [dst, src]))
}

/// Has `record` write a temporary of `dtype`, and casts that into `dst`.
pub(crate) fn through_temporary(
    recorder: &Recorder,
    dst: &View,
    dtype: DType,
    record: impl FnOnce(&View) -> Result<()>,
) -> Result<()> {
    let temporary = recorder.scratch_view(dst.shape(), dtype)?;
    record(&temporary)?;
    copy_view(recorder, dst, &temporary)
}

/// Sets every element of `dst`, which is not empty, to these bits of its dtype.
pub(crate) fn fill(recorder: &Recorder, dst: &View, bits: u64) -> Result<()> {
    let (mut formula, place) = (Formula::default(), dst.place.as_bits());
    formula.scalar(bits, place.dtype.accumulator());
    apply(recorder, &formula, place, &[], Domain::of_views(dst.shape(), [dst]))
}
