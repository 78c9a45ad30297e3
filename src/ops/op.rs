//! What all ops share: checking the output, and keeping it apart from the inputs.

use std::sync::Arc;

use super::elementwise::copy_tensor;
use crate::gpu::{Call, Mode};
use crate::layout::Shape;
use crate::{DType, Error, Gpu, Result, Tensor};

/// Whether an op may read an input from the very elements that it writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InPlace {
    Safe,
    Unsafe,
}

pub(crate) trait Op {
    const TAKES_SCRATCH: bool = false;

    fn name(&self) -> &'static str;

    fn gpu(&self) -> &Gpu;

    /// The tensors that it reads.
    fn inputs(&self) -> impl Iterator<Item = (&Tensor, InPlace)>;

    /// The dtype that the caller asked for.
    fn chosen_dtype(&self) -> Option<DType>;

    /// Checks every argument, and gives the result's shape and dtype.
    fn result(&self, chosen: Option<DType>) -> Result<(Shape, DType)>;

    /// Queues the work. `out` is not empty, and overlaps an input only in place.
    fn record(&self, call: &Call, out: &Tensor) -> Result<()>;
}

pub(super) fn run(op: &impl Op) -> Result<Tensor> {
    record_new(op, &Call::new(op.gpu(), op.name(), Mode::Run))
}

pub(super) fn run_into(op: &impl Op, out: &Tensor) -> Result<()> {
    record_into(op, &Call::new(op.gpu(), op.name(), Mode::Run), out)
}

/// Records `op` into `out`, or else into a new tensor, for a call that only plans.
pub(super) fn rehearse(op: &impl Op, call: &Call, out: Option<&Tensor>) -> Result<()> {
    out.map_or_else(|| record_new(op, call).map(drop), |out| record_into(op, call, out))
}

pub(super) fn record_new(op: &impl Op, call: &Call) -> Result<Tensor> {
    check_inputs(op, call)?;
    let (shape, dtype) = op.result(op.chosen_dtype())?;
    let out = Tensor::unwritten(call, &shape, dtype)?;
    if out.elements() > 0 {
        call.writing(&out.storage, || record(op, call, &out))?;
    }
    Ok(out)
}

pub(crate) fn record_into(op: &impl Op, call: &Call, out: &Tensor) -> Result<()> {
    check_inputs(op, call)?;
    check_device(call, out)?;
    out.check_dtype(op.chosen_dtype().unwrap_or(out.dtype), call.op)?;
    let (shape, _) = op.result(Some(out.dtype))?;
    if *shape != *out.shape() {
        return Err(Error::shapes(call.op, &shape, out.shape(), "the output must have the result's shape"));
    }
    out.check_writable(call.op)?;
    call.writing(&out.storage, || {
        if out.elements() == 0 {
            return Ok(());
        }
        if !op.inputs().any(|(input, in_place)| clashes(call, out, input, in_place)) {
            check_scratch(op, call, out)?;
            return record(op, call, out);
        }
        let temporary = Tensor::unwritten(call, &shape, out.dtype)?;
        record(op, call, &temporary)?;
        copy_tensor(call, out, &temporary)
    })
}

fn record(op: &impl Op, call: &Call, out: &Tensor) -> Result<()> {
    let largest = op.inputs().map(|(input, _)| input.elements()).fold(out.elements(), u64::max);
    call.with_head_start(out.dtype, largest, |call| op.record(call, out))
}

/// Scratch is taken piece by piece, so a refusal could come with the output half written. Near the
/// budget it is therefore tried first.
fn check_scratch<O: Op>(op: &O, call: &Call, out: &Tensor) -> Result<()> {
    let is_tight = || {
        let memory = call.gpu.memory();
        memory.budget.saturating_sub(memory.in_use) < call.profile.op_scratch()
    };
    if O::TAKES_SCRATCH && call.mode == Mode::Run && is_tight() {
        op.record(&Call::new(call.gpu, call.op, Mode::Reserve), out)?;
    }
    Ok(())
}

/// An input that is known to be spoiled is refused here, since the result might next be read by the
/// caller's own shader, which would hear of no error.
fn check_inputs(op: &impl Op, call: &Call) -> Result<()> {
    op.inputs().try_for_each(|(input, _)| {
        check_device(call, input).and_then(|()| input.storage.check_unspoiled(call.op))
    })
}

fn check_device(call: &Call, tensor: &Tensor) -> Result<()> {
    if tensor.gpu().is(call.gpu) { Ok(()) } else { Err(Error::DifferentGpus { op: call.op }) }
}

/// Whether writing `out` could change what is read from `input`.
fn clashes(call: &Call, out: &Tensor, input: &Tensor, in_place: InPlace) -> bool {
    if !out.storage.shares_memory_with(&input.storage) || input.elements() == 0 {
        return false;
    }
    if !Arc::ptr_eq(&out.storage, &input.storage) {
        return true;
    }
    if in_place == InPlace::Safe
        && out.dtype.size() == input.dtype.size()
        && out.layout.coincides_with(&input.layout)
    {
        return false;
    }
    let [written, read] = [out, input].map(|tensor| {
        let reach = tensor.layout.reach();
        reach.start * tensor.dtype.bytes()..reach.end * tensor.dtype.bytes()
    });
    !call.profile.may_bind_twice || (written.start < read.end && read.start < written.end)
}

/// The methods that every builder has. It needs a field `dtype: Option<DType>`, and [`Op`].
macro_rules! builder_methods {
    () => {
        /// Picks the result's dtype. Integers are exact and then wrap to it; floats are computed in
        /// f32 and rounded once to it.
        pub fn dtype(mut self, dtype: $crate::DType) -> Self {
            self.dtype = Some(dtype);
            self
        }

        /// Queues the op, and returns its result as a new row-major tensor.
        ///
        /// # Errors
        /// Those of the op, and [`OutOfMemory`](crate::Error::OutOfMemory).
        pub fn run(&self) -> $crate::Result<$crate::Tensor> {
            $crate::ops::op::run(self)
        }

        /// Queues the op to write into `out`, any view of the result's shape. Its dtype is the
        /// result's. It may share storage with the inputs: they count as read first.
        ///
        /// # Errors
        /// Those of the op, [`ShapeMismatch`](crate::Error::ShapeMismatch) for another shape, and
        /// [`SelfOverlap`](crate::Error::SelfOverlap) for a broadcast view.
        pub fn run_into(&self, out: &$crate::Tensor) -> $crate::Result<()> {
            $crate::ops::op::run_into(self, out)
        }

        /// Says which kernels [`run`](Self::run) would use, and in how many pieces.
        ///
        /// # Errors
        /// As [`run`](Self::run).
        pub fn explain(&self) -> $crate::Result<$crate::ops::Explanation> {
            $crate::ops::explain::explain(self, None)
        }

        /// Says which kernels [`run_into`](Self::run_into) would use, and in how many pieces.
        ///
        /// # Errors
        /// As [`run_into`](Self::run_into).
        pub fn explain_into(&self, out: &$crate::Tensor) -> $crate::Result<$crate::ops::Explanation> {
            $crate::ops::explain::explain(self, Some(out))
        }

        /// Builds exactly the pipelines that [`run`](Self::run) would use, and does not run it.
        ///
        /// # Errors
        /// As [`run`](Self::run).
        pub fn warm_up(&self) -> $crate::Result<()> {
            $crate::ops::warm_up::compile(self, None)
        }

        /// Builds exactly the pipelines that [`run_into`](Self::run_into) would use, and does not run it.
        ///
        /// # Errors
        /// As [`run_into`](Self::run_into).
        pub fn warm_up_into(&self, out: &$crate::Tensor) -> $crate::Result<()> {
            $crate::ops::warm_up::compile(self, Some(out))
        }
    };
}
pub(super) use builder_methods;
