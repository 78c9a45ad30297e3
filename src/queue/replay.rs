//! A program's calls with their memory and their bind groups, ready to be queued again and again.
//!
//! wgpu's command buffers are used up by one submission, so each run must encode its dispatches anew. They enter the
//! queue as any others do, and so have the same batches, completion marks and spreading of faults.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::batch::{Dispatch, Queued, Work};
use super::call::Call;
use super::capture::{Capture, CapturedCall, Value};
use super::effect::{Effect, Report, Written};
use crate::Result;
use crate::lock::lock;
use crate::memory::{BindGroups, Contents, Storage};
use crate::plan::{Lifetime, Operand, ScratchSlots};

/// The most dispatches in the last batch of a long run. Whoever waits for the run waits for the whole of that batch after
/// it has been encoded.
const LAST_BATCH: u64 = 48;

pub(crate) struct Replay {
    pub calls: Vec<CapturedCall>,
    values: Vec<Value>,
    /// For each call, and each command of its recording.
    launches: Vec<Vec<Launch>>,
    /// How many dispatches a run has.
    dispatches: u64,
    /// For each value that is a temporary. Those that share a slot do not share this.
    temporaries: Mutex<Vec<Contents>>,
    /// The values that are not temporaries.
    kept: Vec<Arc<Storage>>,
    /// Those of them that a run reads before it has written them whole.
    inputs: Vec<Arc<Storage>>,
    /// Those of them that it writes.
    written: Vec<Arc<Storage>>,
    /// The slots that the temporaries share.
    scratch: Vec<Arc<Storage>>,
}

/// One command, bound to memory. Each index is into the program's values.
#[derive(Default)]
struct Launch {
    dispatches: SmallVec<[BoundDispatch; 1]>,
    reads: SmallVec<[usize; 4]>,
    writes: SmallVec<[usize; 2]>,
}

struct BoundDispatch {
    dispatch: Arc<Dispatch>,
    params: Box<[u32]>,
    cost: u64,
}

/// What is known of each value's contents during one run.
struct RunContents<'a> {
    values: &'a [Value],
    temporaries: &'a mut [Contents],
}

impl RunContents<'_> {
    fn get(&self, value: usize) -> Contents {
        match self.values[value].kept() {
            Some(storage) => storage.health.contents(),
            None => self.temporaries[value].clone(),
        }
    }

    fn renew(&mut self, value: usize) {
        match self.values[value].kept() {
            Some(storage) => drop(storage.health.replace(Contents::default())),
            None => self.temporaries[value].renew(),
        }
    }

    fn effect(&self, captured: &CapturedCall, launch: &Launch) -> Effect {
        let mut effect = Effect::new();
        for &value in &launch.reads {
            effect.reads.push(self.get(value));
        }
        for value in &launch.writes {
            effect
                .writes
                .push(Written { contents: self.get(*value), is_target: captured.targets.contains(value) });
        }
        effect
    }
}

impl Replay {
    /// Captures `calls`, and takes all the memory that a run needs.
    pub fn record<T>(call: &Call, calls: impl FnOnce() -> Result<T>) -> Result<(Self, T)> {
        let (Capture { calls, mut values, .. }, result) = call.capture(calls)?;
        for value in &mut values {
            if let Value::Temporary { storage, .. } = value
                && let Some(output) = storage.upgrade()
            {
                output.materialise(|| call.allocate(output.bytes, false))?;
                *value = Value::Kept(output);
            }
        }
        let slots = ScratchSlots::assign(&lifetimes(&calls, &values));
        let scratch = slots.sizes.iter().map(|&bytes| call.storage(bytes)).collect::<Result<Vec<_>>>()?;
        let storage_of = |value: usize| match &values[value] {
            Value::Kept(storage) => Some(&**storage),
            Value::Temporary { .. } => slots.of_buffer(value).map(|slot| &*scratch[slot]),
        };
        // The device's own cache may be cleared at any time, so the program has one to itself.
        let groups = BindGroups::default();
        let bind_all = || calls.iter().map(|captured| bind(call, captured, storage_of, &groups)).collect();
        let launches: Result<Vec<_>> =
            call.engine.device.guarded(bind_all).map_err(|fault| fault.during(call.op))?;
        let launches = launches?;

        let [inputs, written] = inputs_and_written(&calls, &launches, values.len());
        let kept_where = |is_wanted: &[bool]| {
            let wanted = values.iter().zip(is_wanted).filter(|(_, is_wanted)| **is_wanted);
            Vec::from_iter(wanted.filter_map(|(value, _)| value.kept().cloned()))
        };
        let (inputs, written) = (kept_where(&inputs), kept_where(&written));
        let kept = values.iter().filter_map(Value::kept).cloned().collect();
        let temporaries = Mutex::new(values.iter().map(|_| Contents::default()).collect());
        let count = |(captured, launches): (&CapturedCall, &Vec<Launch>)| {
            let each_run = |(run, times): (Range<usize>, u64)| {
                times * launches[run].iter().map(|launch| launch.dispatches.len() as u64).sum::<u64>()
            };
            captured.recording.runs().map(each_run).sum::<u64>()
        };
        let dispatches = calls.iter().zip(&launches).map(count).sum();
        Ok((
            Self { calls, values, launches, dispatches, temporaries, kept, inputs, written, scratch },
            result,
        ))
    }

    pub fn scratch_bytes(&self) -> u64 {
        self.scratch.iter().map(|slot| slot.bytes).sum()
    }

    /// Queues one run, or adds it to the program that this thread is recording.
    pub fn run(&self, call: &Call) -> Result<()> {
        call.engine.device.check_usable(call.op)?;
        if call.engine.is_recording() {
            return call.add_all_to_program(&self.calls, &self.values);
        }
        self.run_with(call, |_, _, dispatch| Ok(Queued::Shared(dispatch.clone())))
    }

    /// Queues one run. `prepare` readies each dispatch for the queue, given the indices of its call and its kernel.
    pub(super) fn run_with(
        &self,
        call: &Call,
        prepare: impl FnMut(usize, usize, &Arc<Dispatch>) -> Result<Queued>,
    ) -> Result<()> {
        let _turn = lock(&call.engine.run_turn);
        self.inputs.iter().try_for_each(|input| input.check_unspoiled(call.op))?;
        let outcome = self.enqueue_all(call, prepare);
        outcome.and(call.submit_if_shared(self.written()))
    }

    fn enqueue_all(
        &self,
        call: &Call,
        mut prepare: impl FnMut(usize, usize, &Arc<Dispatch>) -> Result<Queued>,
    ) -> Result<()> {
        // The whole run counts as work on a caller's buffer, or it would be cut where it first meets one.
        let is_shared = self.kept.iter().any(|storage| storage.is_shared());
        let mut contents = RunContents { values: &self.values, temporaries: &mut lock(&self.temporaries) };
        // Small first and last batches save waiting, but not for a caller who keeps a run queued ahead.
        let is_long = !is_shared && self.dispatches >= 2 * LAST_BATCH;
        let tapers = is_long && !call.engine.queue.skip_ramp_behind(self.dispatches as usize / 2);
        let mut left = self.dispatches;
        for (index, (captured, launches)) in self.calls.iter().zip(&self.launches).enumerate() {
            // A run stops only between calls, so that no output is left half written and yet sound.
            call.check_accepted()?;
            captured.renewed.iter().for_each(|&value| contents.renew(value));
            let (recording, first_bad_index) = (&captured.recording, LazyCell::new(Arc::default));
            for (command, launch) in recording.order().map(|at| (&recording.commands[at], &launches[at])) {
                for BoundDispatch { dispatch, params, cost } in &launch.dispatches {
                    let dispatch = prepare(index, command.kernel, dispatch)?;
                    let mut effect = contents.effect(captured, launch);
                    effect.report = recording
                        .report(command)
                        .map(|(op, _)| Report { op, first: Arc::clone(&first_bad_index) });
                    call.enqueue(Work::Dispatch(dispatch, params), *cost, effect, is_shared);
                    left -= 1;
                    if tapers && left == LAST_BATCH {
                        call.engine.queue.submit_early();
                    }
                }
            }
        }
        Ok(())
    }

    /// The contents that the last run wrote, apart from its temporaries.
    pub(super) fn written(&self) -> impl Iterator<Item = Contents> {
        self.written.iter().map(|storage| storage.health.contents())
    }
}

/// The first and the last call that needs each temporary.
fn lifetimes(calls: &[CapturedCall], values: &[Value]) -> Vec<Option<Lifetime>> {
    let mut lifetimes = vec![None; values.len()];
    for (at, captured) in calls.iter().enumerate() {
        for &value in captured.values.iter().flatten() {
            if let Value::Temporary { bytes, .. } = values[value] {
                lifetimes[value].get_or_insert(Lifetime { bytes, first: at, last: at }).last = at;
            }
        }
    }
    lifetimes
}

fn bind<'s>(
    call: &Call,
    captured: &'s CapturedCall,
    storage_of: impl Fn(usize) -> Option<&'s Storage>,
    groups: &BindGroups,
) -> Result<Vec<Launch>> {
    let (recording, mut groups) = (&*captured.recording, groups.for_pass());
    let with_value = |operand: &'s Operand| Some((operand, captured.values[operand.buffer as usize]?));
    let mut launches = Vec::new();
    for command in &recording.commands {
        let (operands, mut launch) =
            (recording.operands(command).iter().filter_map(with_value), Launch::default());
        for (operand, value) in operands.clone() {
            if operand.is_output { launch.writes.push(value) } else { launch.reads.push(value) }
        }
        let operands = operands.filter_map(|(operand, value)| Some((operand, storage_of(value)?)));
        call.bind(recording, command, &captured.pipelines, operands, |mut dispatch, params, cost| {
            let Dispatch { pipeline, spans, .. } = &dispatch;
            dispatch.group =
                Some(groups.get(&call.engine.device, &pipeline.layout, pipeline.writable, spans).clone());
            launch.dispatches.push(BoundDispatch { dispatch: dispatch.into(), params: params.into(), cost });
        })?;
        launches.push(launch);
    }
    Ok(launches)
}

/// For each of `count` values: whether it is read before it has been written whole, and whether it is written.
fn inputs_and_written(calls: &[CapturedCall], launches: &[Vec<Launch>], count: usize) -> [Vec<bool>; 2] {
    let [mut is_input, mut is_written, mut is_renewed] = [(); 3].map(|()| vec![false; count]);
    for (captured, launches) in calls.iter().zip(launches) {
        captured.renewed.iter().for_each(|&value| is_renewed[value] = true);
        for launch in launches {
            launch.reads.iter().for_each(|&value| is_input[value] |= !is_renewed[value]);
            launch.writes.iter().for_each(|&value| is_written[value] = true);
        }
    }
    [is_input, is_written]
}
