//! One public call, on its way to the queue.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering;

use super::batch::Work;
use super::device::Fault;
use super::queue::Effect;
use super::storage::Health;
use super::{Gpu, Launch, Profile, Storage, Variant};
use crate::{Error, Result};

/// What a call does with the work that it plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Run,
    /// Builds the pipelines, and allocates and runs nothing.
    Compile,
    /// Only notes the kernels.
    Explain,
    /// Takes and frees the scratch, to learn whether it can be had, and runs nothing.
    Reserve,
}

/// A kernel that a planning call would have launched, and how often.
pub(crate) struct Step {
    pub variant: Variant,
    #[cfg_attr(target_family = "wasm", expect(dead_code, reason = "only a head start reads them"))]
    pub params: Vec<(&'static str, u32)>,
    pub pieces: u64,
    pub dispatches: u64,
}

pub(crate) struct Call<'a> {
    pub gpu: &'a Gpu,
    /// The public name, for errors.
    pub op: &'static str,
    pub profile: Profile,
    pub mode: Mode,
    /// Whether the profile's optional features are used before their self-test, as a self-test must.
    pub trusting: bool,
    /// Whether the call may block for back-pressure. Async calls may not.
    pub patient: bool,
    pub steps: RefCell<Vec<Step>>,
    touched_lent: Cell<bool>,
}

impl<'a> Call<'a> {
    pub fn new(gpu: &'a Gpu, op: &'static str, mode: Mode) -> Self {
        let portable = gpu.0.portable.load(Ordering::Relaxed);
        Self {
            gpu,
            op,
            profile: if portable { gpu.0.profile.portable() } else { gpu.0.profile },
            mode,
            trusting: false,
            patient: true,
            steps: RefCell::default(),
            touched_lent: Cell::new(false),
        }
    }

    /// Runs `work`, which writes into `output`, a storage that the caller can see.
    ///
    /// An error after some of the work was queued leaves the output half written, so it is
    /// spoiled. Work on a caller's buffer is submitted before this returns.
    pub fn writing(&self, output: &Storage, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.gpu.check_usable(self.op)?;
        let writes_before = output.health.writes();
        let outcome = work();
        if let (Err(error), true) = (&outcome, output.health.writes() != writes_before) {
            output.health.spoil(&Fault::other(format_args!("it was left half written by: {error}")));
        }
        if self.touched_lent.take() {
            self.gpu.0.queue.submit();
            return outcome.and_then(|()| output.check(self.op));
        }
        outcome
    }

    pub fn broke(&self, invariant: &'static str) -> Error {
        Error::Internal { op: self.op, invariant }
    }

    pub(super) fn note(&self, Launch { variant, params, .. }: &Launch, dispatches: u64) {
        let mut steps = self.steps.borrow_mut();
        match steps.iter_mut().find(|step| step.variant == *variant) {
            Some(step) => (step.pieces, step.dispatches) = (step.pieces + 1, step.dispatches + dispatches),
            None => {
                steps.push(Step { variant: variant.clone(), params: params.to_vec(), pieces: 1, dispatches })
            }
        }
    }

    /// Queues `work`, and returns the number of its batch.
    pub(super) fn enqueue(&self, work: Work, cost: u64, effect: Effect, touches_lent: bool) -> u64 {
        // A caller's buffer may be mapped, destroyed or from another device. That fails its whole
        // batch, so no other call's work may be in it.
        self.touched_lent.set(self.touched_lent.get() || touches_lent);
        let owner = self.touched_lent.get().then(|| std::thread::current().id());
        loop {
            if self.patient {
                self.gpu.make_room();
            }
            let Some((page, end)) = work.unfilled() else { break };
            self.gpu.0.queue.fill(page, end, owner);
        }
        effect.writes.iter().for_each(Health::count_write);
        self.gpu.0.queue.enqueue(work, cost, effect, owner)
    }
}
