//! One public call, on its way to the queue.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use smallvec::SmallVec;

use super::batch::Work;
use super::effect::{Effect, Written};
use super::engine::Engine;
use super::submit::{Origin, Owner};
use crate::Result;
use crate::device::{Fault, Profile};
use crate::memory::{Allocation, Contents, Fit, Storage};

/// A storage that a call writes, and that the caller can see.
#[derive(Clone, Copy)]
pub(crate) enum Output<'a> {
    New(&'a Arc<Storage>),
    /// A storage that the caller passed in. The call overwrites `fresh_bytes` of it without reading what they held.
    Target {
        storage: &'a Arc<Storage>,
        fresh_bytes: u64,
    },
}

impl Output<'_> {
    pub(super) fn storage(&self) -> &Arc<Storage> {
        let (Self::New(storage) | Self::Target { storage, .. }) = self;
        storage
    }

    /// Whether nothing is left of what the storage held before the call.
    pub(super) fn is_whole(&self) -> bool {
        match *self {
            Self::New(_) => true,
            Self::Target { storage, fresh_bytes } => fresh_bytes == storage.health.bytes(),
        }
    }
}

pub(crate) struct Call<'a> {
    pub engine: &'a Engine,
    /// The public name, for errors.
    pub op: &'static str,
    pub profile: Profile,
    /// Whether it may block for back-pressure.
    may_block: bool,
    /// Whether it is a program's run.
    is_replay: bool,
    fit: Fit,
    /// It is set once the call has queued work on a buffer that the caller holds too.
    owner: OnceCell<Owner>,
    /// The caller's storages that it writes into.
    targets: RefCell<SmallVec<[Arc<Storage>; 2]>>,
}

impl<'a> Call<'a> {
    pub fn new(engine: &'a Engine, op: &'static str) -> Self {
        let (owner, targets) = Default::default();
        Self {
            engine,
            op,
            profile: engine.profile(),
            may_block: true,
            is_replay: false,
            fit: Fit::SizeClass,
            owner,
            targets,
        }
    }

    /// The same call, but one that never blocks for back-pressure, as an async call needs.
    pub fn non_blocking(self) -> Self {
        Self { may_block: false, ..self }
    }

    /// The same call, for storage that will be held too long to gain from the pool's size classes.
    pub fn allocating_exactly(self) -> Self {
        Self { fit: Fit::Exact, ..self }
    }

    /// The same call, as the run of a program.
    pub fn replaying(self) -> Self {
        Self { is_replay: true, ..self }
    }

    /// New, uninitialised storage.
    pub fn storage(&self, bytes: u64) -> Result<Arc<Storage>> {
        if self.engine.is_recording() {
            return self.engine.check_possible(bytes, self.op).and_then(|()| self.deferred_storage(bytes));
        }
        Ok(Storage::new(&self.engine.memory, bytes, self.allocate(bytes, false)?))
    }

    pub(super) fn allocate(&self, bytes: u64, map: bool) -> Result<Allocation> {
        self.engine.device.check_usable(self.op)?;
        self.engine.memory.pool.allocate(bytes, self.fit, map, self.op, &|| self.engine.drain())
    }

    /// Runs `work`, which writes `outputs`. A spoiled target that it overwrites whole becomes valid again.
    ///
    /// An error after some of the work was queued leaves an output half written, so it is
    /// spoiled. Work on a caller's buffer is submitted before this returns.
    pub fn writing(&self, outputs: &[Output], work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.engine.device.check_usable(self.op)?;
        if outputs.iter().any(|output| output.storage().is_deferred()) {
            return Err(Fault::NotRun.during(self.op));
        }
        let prepare = |output: &Output| {
            let (health, mut replaced) = (&output.storage().health, None);
            if let Output::Target { storage, .. } = *output {
                self.targets.borrow_mut().push(storage.clone());
                replaced = output.is_whole().then(|| health.replace(Contents::default()));
            }
            let contents = health.contents();
            (contents.writes(), contents, replaced)
        };
        let before: SmallVec<[_; 2]> = outputs.iter().map(prepare).collect();
        let outcome = work();
        if let Err(error) = &outcome {
            for (output, (writes, contents, replaced)) in outputs.iter().zip(&before) {
                if contents.writes() != *writes {
                    contents.spoil(&Fault::other(format_args!("it was left half written by: {error}")));
                } else if let Some(replaced) = replaced {
                    output.storage().health.replace(replaced.clone());
                }
            }
        }
        outcome.and(self.submit_if_shared(before.iter().map(|(_, contents, _)| contents.clone())))
    }

    /// Submits the work if any of it is on a caller's buffer, and returns what that has spoiled of the `written`.
    pub(super) fn submit_if_shared(&self, written: impl Iterator<Item = Contents>) -> Result<()> {
        if self.owner.get().is_none() {
            return Ok(());
        }
        self.engine.queue.submit();
        self.check_not_failed(written).and_then(|()| self.check_accepted())
    }

    /// An error if wgpu has rejected a batch of this call's work on a caller's buffer. The work must stop there, or it
    /// would go on from stale scratch, and the caller's own shaders would hear of no error.
    pub(super) fn check_accepted(&self) -> Result<()> {
        self.owner.get().and_then(|owner| owner.get()).map_or(Ok(()), |fault| Err(fault.during(self.op)))
    }

    /// A bad index is left to a later call, since an error here would say that this one changed nothing.
    pub(super) fn check_not_failed(&self, written: impl Iterator<Item = Contents>) -> Result<()> {
        self.engine.device.check_usable(self.op)?;
        let mut faults = written.filter_map(|contents| contents.lasting_fault().cloned());
        faults
            .find(|fault| !matches!(fault, Fault::Index(_)))
            .map_or(Ok(()), |fault| Err(fault.during(self.op)))
    }

    /// The record of a write to `storage` by this call's work.
    pub(super) fn written(&self, storage: &Storage) -> Written {
        let is_target = self.targets.borrow().iter().any(|target| target.shares_memory_with(storage));
        Written { contents: storage.health.contents(), is_target }
    }

    /// Queues `work`, and returns the number of its batch.
    pub(super) fn enqueue(&self, work: Work, cost: u64, effect: Effect, touches_shared: bool) -> u64 {
        // A caller's buffer may be mapped, destroyed or from another device. That fails its whole
        // batch, so no other call's work may be in it.
        let owner =
            if touches_shared { Some(self.owner.get_or_init(Owner::default)) } else { self.owner.get() };
        let origin = Origin { owner, is_replayed: self.is_replay };
        loop {
            if self.may_block {
                self.engine.wait_for_capacity();
            }
            let Some((page, end)) = work.unfilled() else { break };
            self.engine.queue.fill(page, end, origin);
        }
        effect.writes.iter().for_each(|written| written.contents.count_write());
        self.engine.queue.enqueue(work, cost, effect, origin)
    }
}
