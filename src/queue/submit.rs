//! The one way into the device's queue, and the bookkeeping of what failed.
//!
//! Work gathers in a batch, as plain data. Batches are numbered, and retire in order. When one
//! retires, its failure spoils all that it wrote, and a spoiled input spoils what was made from it.
//! A bad index spoils only what its own dispatch wrote.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::batch::{Batch, Queued, Work};
use super::effect::Effect;
use super::encode::Encoder;
use super::receipt::Receipt;
use crate::device::{Device, Fault, Profile};
use crate::kernel::Pipelines;
use crate::lock::lock;
use crate::memory::{BindGroups, Page, Span, StagingPool};

/// With this many submissions in flight, an op waits for the oldest before it queues more.
const MAX_IN_FLIGHT: u64 = 8;
/// The least that a dispatch or a copy costs, for its launch alone, in the units of `Profile::pass_cost`.
const MIN_COST: u64 = 1 << 22;
/// The first batch after a wait is submitted at this cost, to get an idle device started.
const FIRST_THRESHOLD: u64 = 24 * MIN_COST;
/// From this cost on, each batch is twice the last. Six batches of small work reach it.
const DOUBLING_THRESHOLD: u64 = 44 * MIN_COST;
/// Work on a caller's buffer is submitted when its call or its run ends. Up to this many dispatches wait for that.
const MAX_HELD_DISPATCHES: usize = 128;
/// While the device waits for them, a program's batches hold at most this many dispatches, since its host is hardly faster.
const MAX_REPLAYED_DISPATCHES: usize = 128;

/// Stands for one call or run that has its batches to itself. It is given the fault of the first that wgpu rejects.
pub(super) type Owner = Arc<OnceLock<Fault>>;

/// Where work comes from, which decides the batch that it may join and when that is submitted.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin<'a> {
    pub owner: Option<&'a Owner>,
    /// Whether it is from a program's run, and so needs no planning.
    pub is_replayed: bool,
}

impl Origin<'_> {
    /// The cost at which to submit the batch that follows one of `cost`. Batches grow, since each submission costs some
    /// 30 µs. Those of plain calls grow slowly at first, because a device that keeps up is idle while each batch is
    /// gathered, and a step of a few hundred small ops would then have to wait for the whole of a large last batch.
    fn next_threshold(self, cost: u64) -> u64 {
        if self.is_replayed {
            return cost.saturating_mul(3);
        }
        cost.saturating_add(if cost < DOUBLING_THRESHOLD { cost / 8 } else { cost })
    }
}

/// A batch that is in flight. Its receipt is an error if it could not be submitted.
struct Submission {
    receipt: Result<Receipt, Fault>,
    effects: Vec<Effect>,
}

pub(crate) struct Queue {
    device: Device,
    pub reports: Span,
    /// The most bytes to fill at once: within one pass's cost, and a range that can be bound.
    fill_step: u64,
    state: Mutex<State>,
    /// Set by each submission. Only that can cause back-pressure, so most ops need not take the lock to check.
    may_be_full: AtomicBool,
    bind_groups: Arc<BindGroups>,
}

struct State {
    encoder: Encoder,
    batch: Batch,
    /// The call that has the open batch to itself.
    owner: Option<Owner>,
    effects: Vec<Effect>,
    /// Empty lists, from batches that have retired.
    spare_effects: Vec<Vec<Effect>>,
    cost: u64,
    /// The `cost` at which the open batch is submitted.
    threshold: u64,
    /// Whether the open batch is queued behind a program's run, so that the device is not waiting for it.
    is_behind_a_run: bool,
    pass_cost: u64,
    /// Batches `retired + 1` to `submitted`.
    in_flight: VecDeque<Submission>,
    submitted: u64,
    retired: u64,
    /// The failure that the next `sync` returns.
    unreported: Option<Fault>,
}

impl Queue {
    pub fn new(
        device: &Device,
        staging: &Arc<StagingPool>,
        bind_groups: &Arc<BindGroups>,
        pipelines: &Pipelines,
        profile: &Profile,
    ) -> Result<Self, Fault> {
        let state = State {
            encoder: Encoder::new(device.clone(), staging.clone(), bind_groups.clone(), pipelines)?,
            batch: Batch::default(),
            owner: None,
            effects: Vec::new(),
            spare_effects: Vec::new(),
            cost: 0,
            threshold: FIRST_THRESHOLD,
            is_behind_a_run: false,
            pass_cost: profile.pass_cost,
            in_flight: VecDeque::new(),
            submitted: 0,
            retired: 0,
            unreported: None,
        };
        let pages = state.encoder.pages();
        let queue = Self {
            device: device.clone(),
            reports: state.encoder.reports(),
            fill_step: 1 << profile.pass_cost.min(profile.window).ilog2(),
            state: Mutex::new(state),
            may_be_full: false.into(),
            bind_groups: bind_groups.clone(),
        };
        pages.iter().for_each(|page| queue.fill_whole(page));
        Ok(queue)
    }

    pub fn set_pass_cost(&self, pass_cost: u64) {
        lock(&self.state).pass_cost = pass_cost;
    }

    /// Queues `work`, and returns the number of its batch.
    pub(super) fn enqueue(&self, work: Work, cost: u64, effect: Effect, origin: Origin) -> u64 {
        self.enqueue_locked(&mut lock(&self.state), work, cost, effect, origin)
    }

    /// Queues the next step, of at most `fill_step` bytes, in zero-filling `page` up to byte `end`.
    pub(super) fn fill(&self, page: &Arc<Page>, end: u64, origin: Origin) {
        let mut state = lock(&self.state);
        let filled = page.filled();
        if filled >= end {
            return;
        }
        let step = filled / self.fill_step * self.fill_step;
        // Only wgpu knows which bytes of a caller's buffer were never written, so it must do the filling.
        let (offset, end) = if page.is_foreign { (step, page.size / 4 * 4) } else { (filled, end) };
        let span = Span { page: page.clone(), offset, size: end.min(step + self.fill_step) - offset };
        span.note_filled();
        let cost = span.size;
        let work = if page.is_foreign {
            Work::Dispatch(Queued::Own(state.encoder.touch(span)), &[])
        } else {
            Work::Clear(span)
        };
        self.enqueue_locked(&mut state, work, cost, Effect::new(), origin);
    }

    /// Queues all that is left to fill of a page of our own.
    pub fn fill_whole(&self, page: &Arc<Page>) {
        while !page.is_foreign && page.filled() < page.size {
            self.fill(page, page.size, Origin::default());
        }
    }

    fn enqueue_locked(
        &self,
        state: &mut State,
        work: Work,
        cost: u64,
        effect: Effect,
        origin: Origin,
    ) -> u64 {
        let (cost, owner) = (cost.max(MIN_COST), origin.owner);
        if state.owner.as_ref().map(Arc::as_ptr) != owner.map(Arc::as_ptr)
            || !state.batch.has_room_for(&work, state.encoder.alignment)
            || state.cost.saturating_add(cost) > state.pass_cost
        {
            self.submit_locked(state);
        }
        state.owner = owner.cloned();
        state.batch.push(work, state.encoder.alignment);
        state.effects.push(effect);
        state.cost = state.cost.saturating_add(cost);
        let serial = state.submitted + 1;
        let dispatches = state.batch.dispatches.len();
        let is_awaited = origin.is_replayed && !state.is_behind_a_run;
        let is_due = state.cost >= state.threshold || (is_awaited && dispatches >= MAX_REPLAYED_DISPATCHES);
        if is_due && (owner.is_none() || dispatches > MAX_HELD_DISPATCHES) {
            state.threshold = origin.next_threshold(state.cost).min(state.pass_cost);
            self.submit_locked(state);
        }
        serial
    }

    /// Submits the open batch, and returns the number of the last one submitted.
    pub fn submit(&self) -> u64 {
        let mut state = lock(&self.state);
        self.submit_locked(&mut state);
        (state.threshold, state.is_behind_a_run) = (FIRST_THRESHOLD, false);
        state.submitted
    }

    /// Whether so many pieces of work are still in flight. If so, the device is not waiting for the next batch, and that is
    /// allowed its full size.
    pub(super) fn skip_ramp_behind(&self, pieces: usize) -> bool {
        let mut state = lock(&self.state);
        state.retire(self.device.check_alive());
        let is_busy =
            state.in_flight.iter().map(|submission| submission.effects.len()).sum::<usize>() >= pieces;
        state.is_behind_a_run = is_busy;
        if is_busy {
            state.threshold = state.pass_cost;
        }
        is_busy
    }

    /// Submits the open batch, in the middle of work that goes on.
    pub(super) fn submit_early(&self) {
        self.submit_locked(&mut lock(&self.state));
    }

    /// The batch to wait for before more is queued, if too many are in flight.
    pub fn back_pressure(&self) -> Option<u64> {
        if !self.may_be_full.load(Ordering::Relaxed) {
            return None;
        }
        let state = lock(&self.state);
        let is_full = state.submitted - state.retired >= MAX_IN_FLIGHT;
        self.may_be_full.store(is_full, Ordering::Relaxed);
        is_full.then_some(state.retired + 1)
    }

    /// The batch to wait for before another readback, if too many in flight hold downloads that were dropped unread.
    pub fn readback_back_pressure(&self) -> Option<u64> {
        let mut state = lock(&self.state);
        // Finished batches are retired first, or each readback would scan all the earlier ones that are still held.
        state.retire(self.device.check_alive());
        let abandoned = state.receipts(usize::MAX).filter(|receipt| receipt.is_abandoned());
        (abandoned.count() as u64 >= MAX_IN_FLIGHT).then_some(state.retired + 1)
    }

    /// Retires the batches that have finished. If batch `serial` has not, this returns `pending` of the oldest
    /// unfinished receipt.
    pub fn progress<T>(&self, serial: u64, pending: impl FnOnce(&Receipt) -> T) -> Option<T> {
        let mut state = lock(&self.state);
        if serial > state.submitted {
            self.submit_locked(&mut state);
        }
        state.retire(self.device.check_alive());
        if state.in_flight.is_empty() {
            (state.threshold, state.is_behind_a_run) = (FIRST_THRESHOLD, false);
        }
        let unretired = serial.saturating_sub(state.retired) as usize;
        let outcome = state.receipts(unretired).find(|receipt| !receipt.is_signalled()).map(pending);
        if outcome.is_none() {
            // Any that are left finished just now, in another thread's poll.
            state.retire(self.device.check_alive());
        }
        outcome
    }

    /// The first failure since this was last called.
    pub fn take_failure(&self) -> Option<Fault> {
        lock(&self.state).unreported.take()
    }

    fn submit_locked(&self, state: &mut State) {
        state.submit();
        self.may_be_full.store(true, Ordering::Relaxed);
        self.bind_groups.after_submission();
    }

    #[cfg(test)]
    pub fn drop_next(&self, stage: super::encode::Stage) {
        lock(&self.state).encoder.dropped = Some(stage);
    }

    #[cfg(test)]
    pub fn take_log(&self) -> Vec<crate::tests::Touched> {
        mem::take(&mut lock(&self.state).encoder.log)
    }

    #[cfg(test)]
    pub fn in_flight(&self) -> usize {
        lock(&self.state).in_flight.len()
    }
}

impl State {
    /// The receipts of the oldest `count` batches in flight.
    fn receipts(&self, count: usize) -> impl Iterator<Item = &Receipt> {
        self.in_flight.iter().take(count).filter_map(|submission| submission.receipt.as_ref().ok())
    }

    fn submit(&mut self) {
        if self.effects.is_empty() {
            return;
        }
        self.submitted += 1;
        self.cost = 0;
        let effects = mem::replace(&mut self.effects, self.spare_effects.pop().unwrap_or_default());
        let receipt = self.encoder.submit(&mut self.batch, self.submitted);
        self.batch.clear();
        if let Err(fault) = &receipt {
            // The outputs are spoiled at once, so that a call which submits before it returns can report the failure.
            effects.iter().for_each(|effect| effect.spoil_writes(fault));
            self.owner.iter().for_each(|owner| _ = owner.set(fault.clone()));
        }
        self.in_flight.push_back(Submission { receipt, effects });
    }

    fn retire(&mut self, alive: Result<(), Fault>) {
        let is_over = |submission: &Submission| {
            alive.is_err() || submission.receipt.as_ref().map_or(true, Receipt::is_signalled)
        };
        while self.in_flight.front().is_some_and(is_over) {
            let Some(Submission { receipt, mut effects }) = self.in_flight.pop_front() else { break };
            self.retired += 1;
            let (mut reports, fault) = match alive.clone().and(receipt).and_then(Receipt::check) {
                Ok(reports) => (reports.into_iter(), None),
                Err(fault) => (Default::default(), Some(fault)),
            };
            for effect in effects.drain(..) {
                if let Some(fault) = &fault {
                    effect.spoil_writes(fault);
                } else {
                    let bad_index = effect.finish(effect.report.as_ref().and_then(|_| reports.next()?));
                    self.unreported = self.unreported.take().or(bad_index);
                }
            }
            if (self.spare_effects.len() as u64) < MAX_IN_FLIGHT {
                self.spare_effects.push(effects);
            }
            // A bad index must not hide that the device has failed.
            if fault.is_some() && matches!(self.unreported, None | Some(Fault::Index(_))) {
                self.unreported = fault;
            }
        }
    }
}
