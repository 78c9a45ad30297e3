//! Ops that have no input.

use crate::kernel::{Binding, Fetch, Launch, Options, Recorder, View};
use crate::layout::{Access, Domain};
use crate::run::{Op, run_one};
use crate::{DType, Gpu, Result, Tensor};

/// A new tensor, which `record` writes.
pub(super) fn generate(
    gpu: &Gpu,
    op: &'static str,
    shape: &[usize],
    dtype: DType,
    record: impl Fn(&Recorder, &View) -> Result<()>,
) -> Result<Tensor> {
    run_one(&Op::new(op, gpu, Ok([(shape.into(), dtype)]), |recorder, [out]| record(recorder, out)))
}

/// Writes `out`, a new tensor, with a kernel whose threads each compute one vector of 16 bytes. `kernel_for` gets the
/// index of a piece's first element, which starts a vector, and the number of vectors in the piece.
pub(super) fn record_in_order<O: Options>(
    recorder: &Recorder,
    out: &View,
    accumulator: DType,
    kernel_for: impl Fn(u64, u64) -> (O, O::Params),
) -> Result<()> {
    /// About the instructions for one element, in the units of `Profile::pass_cost`.
    const COST: u64 = 8;
    let (place, len) = (out.place, out.layout.elements());
    let most = recorder.profile.tiling_window() as u64 / place.dtype.bytes();
    recorder.admit_count(len.div_ceil(most))?;
    let kind = if place.dtype.is_float() { DType::F32 } else { DType::U64 };
    (0..len).step_by(most as usize).try_for_each(|first| {
        let (count, lanes) = (most.min(len - first), 16 / place.dtype.size() as u32);
        let domain =
            Domain::new(&[count as usize], [Access { offset: first, strides: [1].as_slice().into() }]);
        let items = count.div_ceil(lanes.into());
        let (options, params) = kernel_for(first, items);
        let mut launch = Launch::new(options, params, accumulator);
        // Our own last page is padded, so the last vector has room.
        launch.bind(Binding::output("dst", place, &domain, 0).vectors(lanes, Fetch::Aligned).of_kind(kind));
        launch.size(items.div_ceil(256), count * COST);
        recorder.launch(launch)
    })
}
