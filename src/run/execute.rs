//! Planning an op for its device, and running or warming up what was planned.

use std::mem::take;
use std::sync::Arc;

use smallvec::SmallVec;

use super::op::{self, Op, Targets, try_map};
use crate::device::{CAN_BLOCK, Fault, Known};
use crate::kernel::{Pipeline, Recorder, Recording, View};
use crate::plan::Buffer;
use crate::queue::{Call, Output};
use crate::{Gpu, Result, Tensor};

/// A recording, and a pipeline for each of its kernels if those were asked for.
pub(crate) struct Planned<const N: usize> {
    pub recording: Recording,
    pipelines: SmallVec<[Arc<Pipeline>; 2]>,
    pub outputs: [View; N],
}

/// Whether planning goes on to build the pipelines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pipelines {
    Build,
    Skip,
}

pub(crate) fn run<const N: usize>(op: &Op<N>) -> Result<[Tensor; N]> {
    plan(op, None, Pipelines::Build)?.run_new(op.gpu, &op.gpu.call(op.name))
}

/// [`run`], for an op with a single result.
pub(crate) fn run_one(op: &Op) -> Result<Tensor> {
    run(op).map(|[result]| result)
}

/// [`run_one`], for a result that takes no more memory than its bytes.
pub(crate) fn run_exactly(op: &Op) -> Result<Tensor> {
    let call = op.gpu.call(op.name).allocating_exactly();
    plan(op, None, Pipelines::Build)?.run_new(op.gpu, &call).map(|[result]| result)
}

pub(crate) fn run_into<const N: usize>(op: &Op<N>, targets: [&Tensor; N]) -> Result<()> {
    let mut planned = plan(op, Some(targets), Pipelines::Build)?;
    planned.run_on(&op.gpu.call(op.name), targets.map(|target| as_target(op, target)))
}

/// [`run_into`], where the second output is a result that this call has just made.
pub(crate) fn run_into_first(op: &Op<2>, target: &Tensor, result: &Tensor) -> Result<()> {
    let mut planned = plan(op, Some([target, result]), Pipelines::Build)?;
    planned.run_on(&op.gpu.call(op.name), [as_target(op, target), Output::New(&result.storage)])
}

fn as_target<'a, const N: usize>(op: &Op<N>, target: &'a Tensor) -> Output<'a> {
    let is_read = op.inputs.iter().any(|(input, _)| input.storage.shares_memory_with(&target.storage));
    let fresh_bytes = if is_read || op.keeps_part_of_output { 0 } else { target.bytes() };
    Output::Target { storage: &target.storage, fresh_bytes }
}

pub(super) fn plan<const N: usize>(op: &Op<N>, targets: Targets<N>, wanted: Pipelines) -> Result<Planned<N>> {
    plan_within(op, targets, wanted, u64::MAX)
}

/// Plans `op` on the assumption that untested features work. It is planned again only if a self-test fails, or a
/// kernel that has a fallback does not build. Either rules a feature out, so the loop ends.
pub(super) fn plan_within<const N: usize>(
    op: &Op<N>,
    targets: Targets<N>,
    wanted: Pipelines,
    most_launches: u64,
) -> Result<Planned<N>> {
    let (gpu, name) = (op.gpu, op.name);
    let mut known = known(gpu);
    loop {
        let mut recorder = Recorder::new(name, gpu.engine.profile(), known);
        recorder.most_launches = recorder.most_launches.min(most_launches);
        let memory = gpu.memory();
        recorder.spare_bytes = memory.budget.saturating_sub(memory.in_use);
        let outputs = op::record(op, &recorder, targets)?;
        let (assumed, recording) = (recorder.assumed(), recorder.finish());
        let kernels = if wanted == Pipelines::Build { &recording.kernels[..] } else { &[] };
        let ready = kernels.iter().map(|kernel| gpu.engine.pipelines.ready(kernel));
        if assumed.is_empty()
            && let Some(pipelines) = ready.collect()
        {
            return Ok(Planned { recording, pipelines, outputs });
        }

        if !assumed.is_empty() {
            // The tests submit work, perhaps from other threads, which would not know of a callback on this one.
            gpu.engine.device.check_usable(name)?;
        }
        let self_test = |feature| _ = (gpu.self_test)(gpu, feature);
        gpu.engine.pipelines.precompile_beside(kernels, &assumed, self_test);
        let has_passed = |feature| gpu.engine.verdicts.of(feature).get() == Some(&true);
        assumed.iter().for_each(|&feature| known.set(feature, has_passed(feature)));
        if assumed.iter().any(|&feature| known.get(feature) == Some(false)) {
            continue;
        }
        let built =
            kernels.iter().map(|kernel| gpu.engine.pipelines.get(kernel).map_err(|fault| (kernel, fault)));
        match built.collect() {
            Ok(pipelines) => return Ok(Planned { recording, pipelines, outputs }),
            Err((kernel, Fault::Compile { cause, .. })) if kernel.has_fallback => {
                log::warn!("{} did not build, so the portable kernel is used: {cause}", kernel.variant);
                gpu.engine.verdicts.give_up_matrices();
                known.rule_out_matrices();
            }
            Err((_, fault)) => return Err(fault.during(name)),
        }
    }
}

/// What is known of the device's features. A browser cannot wait for a test, so it tries none.
pub(crate) fn known(gpu: &Gpu) -> Known {
    let mut known = gpu.engine.verdicts.known();
    if !CAN_BLOCK {
        known.rule_out_untested();
    }
    known
}

/// Runs `op` as `recorder` plans it, on its profile and with no self-test. This is how a device is probed.
pub(crate) fn run_untested(op: &Op, recorder: Recorder) -> Result<Tensor> {
    let (outputs, mut call) = (op::record(op, &recorder, None)?, op.gpu.call(recorder.op));
    call.profile = recorder.profile.clone();
    let recording = recorder.finish();
    let pipelines = build(&call, &recording)?;
    Planned { recording, pipelines, outputs }.run_new(op.gpu, &call).map(|[result]| result)
}

/// Plans and runs work that uses no optional feature, as a part of `call`.
pub(crate) fn run_plain(call: &Call, record: impl FnOnce(&Recorder) -> Result<()>) -> Result<()> {
    let mut known = Known::default();
    known.rule_out_untested();
    let recorder = Recorder::new(call.op, call.profile.clone(), known);
    record(&recorder)?;
    let recording = recorder.finish();
    call.run(&recording, &build(call, &recording)?)
}

fn build(call: &Call, recording: &Recording) -> Result<SmallVec<[Arc<Pipeline>; 2]>> {
    if recording.kernels.len() > 1 {
        call.engine.pipelines.precompile(&recording.kernels);
    }
    let built = recording.kernels.iter().map(|kernel| call.engine.pipelines.get(kernel));
    built.collect::<Result<_, _>>().map_err(|fault| fault.during(call.op))
}

impl<const N: usize> Planned<N> {
    fn run_new(&mut self, gpu: &Gpu, call: &Call) -> Result<[Tensor; N]> {
        let results = try_map(self.outputs.each_ref(), |View { place, layout }| {
            let storage = call.storage(place.bytes)?;
            self.recording.buffers[place.buffer as usize] = Buffer::Given(storage.clone());
            Ok(Tensor { storage, gpu: gpu.clone(), layout: layout.clone(), dtype: place.dtype })
        })?;
        self.run_on(call, results.each_ref().map(|result| Output::New(&result.storage)))?;
        Ok(results)
    }

    fn run_on(&mut self, call: &Call, outputs: [Output; N]) -> Result<()> {
        if call.engine.is_recording() {
            return call.add_to_program(take(&mut self.recording), take(&mut self.pipelines), &outputs);
        }
        call.writing(&outputs, || call.run(&self.recording, &self.pipelines))
    }
}
