//! What an op is, and what all ops share: checking the outputs, and keeping them apart from the inputs.

use std::iter::once;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::formula::Input;
use crate::kernel::{Place, Recorder, View};
use crate::layout::{Domain, Shape};
use crate::{DType, Error, Gpu, Result, Tensor};

/// Whether an op may read an input from the very elements that it writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InPlace {
    Safe,
    Unsafe,
}

/// Each result's shape and dtype, or what is wrong with the arguments.
pub(crate) type Results<const N: usize = 1> = Result<[(Shape, DType); N]>;

/// Plans an op's work. Some output is not empty, and each overlaps an input only in place.
pub(crate) trait Record<const N: usize = 1>: Fn(&Recorder, &[View; N]) -> Result<()> {}
impl<const N: usize, F: Fn(&Recorder, &[View; N]) -> Result<()>> Record<N> for F {}

/// An op with `N` outputs. A reference to one coerces to `&Op<N>`, whatever its closure.
pub(crate) struct Op<'a, const N: usize = 1, R: ?Sized = dyn Record<N> + 'a> {
    pub(super) name: &'static str,
    pub(super) gpu: &'a Gpu,
    pub(super) inputs: SmallVec<[(&'a Tensor, InPlace); 4]>,
    chosen_dtype: Option<DType>,
    /// An error here is returned only once the device and the inputs are known to be usable.
    pub(super) results: Results<N>,
    /// Whether it leaves part of an output as it was.
    pub keeps_part_of_output: bool,
    record: R,
}

impl<'a, const N: usize, R: Fn(&Recorder, &[View; N]) -> Result<()>> Op<'a, N, R> {
    pub fn new(name: &'static str, gpu: &'a Gpu, results: Results<N>, record: R) -> Self {
        let inputs = SmallVec::new();
        Self { name, gpu, inputs, chosen_dtype: None, results, keeps_part_of_output: false, record }
    }

    /// Adds to the tensors that it reads.
    pub fn reading(mut self, inputs: impl IntoIterator<Item = &'a Tensor>, in_place: InPlace) -> Self {
        self.inputs.extend(inputs.into_iter().map(|input| (input, in_place)));
        self
    }

    /// [`Self::reading`], for a formula's inputs. A table is never read in place.
    pub fn reading_inputs(mut self, inputs: &[Input<'a>], in_place: InPlace) -> Self {
        let read =
            |input: &Input<'a>| (input.tensor, if input.is_table() { InPlace::Unsafe } else { in_place });
        self.inputs.extend(inputs.iter().map(read));
        self
    }

    /// Sets the dtype that the caller asked for, for the first output.
    pub fn choosing(self, chosen_dtype: Option<DType>) -> Self {
        Self { chosen_dtype, ..self }
    }
}

/// The domain of an op that reads `inputs` broadcast to the shape of `out`, and the place of each of its operands.
pub(crate) fn operands(recorder: &Recorder, out: &View, inputs: &[Input]) -> (Domain, SmallVec<[Place; 4]>) {
    let accesses = inputs.iter().map(|input| input.access(out.shape()));
    let places = inputs.iter().map(|input| input.place(recorder));
    let domain = Domain::new(out.shape(), once(out.access(out.shape())).chain(accesses));
    (domain, once(out.place).chain(places).collect())
}

/// The views that an op is to write into, or `None` for new tensors.
pub(crate) type Targets<'a, const N: usize> = Option<[&'a Tensor; N]>;

/// Plans `op`, and returns where its results will lie. New ones are scratch until they are given storage.
pub(crate) fn record<const N: usize>(
    op: &Op<N>,
    recorder: &Recorder,
    targets: Targets<N>,
) -> Result<[View; N]> {
    op.gpu.engine.device.check_usable(recorder.op)?;
    // An input that is known to be spoiled is refused here, since the result might next be read by the
    // caller's own shader, which would hear of no error. A program checks its inputs at each run instead.
    let runs_now = !op.gpu.engine.is_recording();
    for (input, _) in &op.inputs {
        check_device(op, input)?;
        if runs_now {
            input.storage.check_unspoiled(recorder.op)?;
        }
    }
    match targets {
        Some(targets) => record_into(op, recorder, targets),
        None => {
            let outputs =
                try_map(op.results.clone()?, |(shape, dtype)| new_view(op, recorder, &shape, dtype))?;
            record_unless_empty(op, recorder, &outputs).map(|()| outputs)
        }
    }
}

fn record_into<const N: usize>(op: &Op<N>, recorder: &Recorder, targets: [&Tensor; N]) -> Result<[View; N]> {
    let (name, copy_view) = (recorder.op, op.gpu.copy);
    targets.iter().try_for_each(|target| check_device(op, target))?;
    targets[0].check_dtype(op.chosen_dtype.unwrap_or(targets[0].dtype), name)?;
    for (target, (shape, dtype)) in targets.iter().zip(op.results.clone()?) {
        if *shape != *target.shape() {
            return Err(Error::shapes(
                name,
                &shape,
                target.shape(),
                "the output must have the result's shape",
            ));
        }
        target.check_dtype(dtype, name)?;
        target.check_writable(name)?;
    }
    let overlap = |a: &Tensor, b: &Tensor| {
        Arc::ptr_eq(&a.storage, &b.storage)
            && a.layout.may_meet(&b.layout, [a.dtype.bytes(), b.dtype.bytes()])
    };
    if (1..N).any(|later| targets[..later].iter().any(|earlier| overlap(earlier, targets[later]))) {
        return Err(Error::OutputsOverlap { op: name });
    }
    let views = targets.map(|target| target.view(recorder));
    let outputs = try_map(std::array::from_fn(|index| index), |index| {
        let (target, earlier) =
            (targets[index], targets[..index].iter().map(|&other| (other, InPlace::Unsafe)));
        let mut others = op.inputs.iter().copied().chain(earlier);
        if others.any(|(other, in_place)| clashes(recorder, target, other, in_place)) {
            let temporary = new_view(op, recorder, target.shape(), target.dtype)?;
            if op.keeps_part_of_output {
                copy_view(recorder, &temporary, &views[index])?;
            }
            Ok(temporary)
        } else {
            Ok(views[index].clone())
        }
    })?;
    record_unless_empty(op, recorder, &outputs)?;
    for (view, output) in views.iter().zip(&outputs) {
        if view.place.buffer != output.place.buffer {
            copy_view(recorder, view, output)?;
        }
    }
    Ok(views)
}

fn record_unless_empty<const N: usize>(op: &Op<N>, recorder: &Recorder, outputs: &[View; N]) -> Result<()> {
    if outputs.iter().all(|output| output.layout.elements() == 0) {
        Ok(())
    } else {
        (op.record)(recorder, outputs)
    }
}

fn new_view<const N: usize>(op: &Op<N>, recorder: &Recorder, shape: &[usize], dtype: DType) -> Result<View> {
    let view = recorder.scratch_view(shape, dtype)?;
    op.gpu.engine.check_possible(view.place.bytes, recorder.op).map(|()| view)
}

fn check_device<const N: usize>(op: &Op<N>, tensor: &Tensor) -> Result<()> {
    if tensor.gpu().is(op.gpu) { Ok(()) } else { Err(Error::DifferentGpus { op: op.name }) }
}

/// `array::try_map`, which is not yet stable.
pub(super) fn try_map<T, U, const N: usize>(
    items: [T; N],
    convert: impl FnMut(T) -> Result<U>,
) -> Result<[U; N]> {
    let converted = items.map(convert);
    if let Some(Err(error)) = converted.iter().find(|outcome| outcome.is_err()) {
        return Err(error.clone());
    }
    Ok(converted.map(|outcome| outcome.unwrap_or_else(|_| unreachable!("none is an error"))))
}

/// Whether writing `out` could change what is read from `input`.
fn clashes(recorder: &Recorder, out: &Tensor, input: &Tensor, in_place: InPlace) -> bool {
    if !out.storage.shares_memory_with(&input.storage) || input.elements() == 0 || out.elements() == 0 {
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
    !recorder.profile.may_bind_twice || (written.start < read.end && read.start < written.end)
}
