//! One public call, on its way to the queue.

use std::cell::Cell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::batch::Work;
use super::engine::Engine;
use super::flights::Effect;
use crate::Result;
use crate::device::{Fault, Profile};
use crate::memory::{Allocation, Health, Storage};

pub(crate) struct Call<'a> {
    pub engine: &'a Engine,
    /// The public name, for errors.
    pub op: &'static str,
    pub profile: Profile,
    /// Whether it may block for back-pressure.
    may_block: bool,
    touched_lent: Cell<bool>,
}

impl<'a> Call<'a> {
    pub fn new(engine: &'a Engine, op: &'static str) -> Self {
        Self { engine, op, profile: engine.profile(), may_block: true, touched_lent: Cell::new(false) }
    }

    /// For an async call.
    pub fn non_blocking(self) -> Self {
        Self { may_block: false, ..self }
    }

    /// New storage with any contents.
    pub fn storage(&self, bytes: u64) -> Result<Arc<Storage>> {
        Ok(Storage::new(&self.engine.memory, bytes, self.allocate(bytes, false)?))
    }

    /// Refuses a storage that could never be had, just as making it would, so that it is never planned on.
    pub fn check_possible(&self, bytes: u64) -> Result<()> {
        if bytes > self.engine.memory.pool.largest_tensor() { self.storage(bytes).map(drop) } else { Ok(()) }
    }

    pub(super) fn allocate(&self, bytes: u64, map: bool) -> Result<Allocation> {
        self.engine.device.check_usable(self.op)?;
        self.engine.memory.pool.allocate(bytes, map, self.op, &|| self.engine.settle())
    }

    /// Runs `work`, which writes into `outputs`, storages that the caller can see.
    ///
    /// An error after some of the work was queued leaves an output half written, so it is
    /// spoiled. Work on a caller's buffer is submitted before this returns.
    pub fn writing(&self, outputs: &[&Storage], work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.engine.device.check_usable(self.op)?;
        let writes_before: SmallVec<[u64; 2]> = outputs.iter().map(|output| output.health.writes()).collect();
        let outcome = work();
        for (output, before) in outputs.iter().zip(writes_before) {
            if let (Err(error), true) = (&outcome, output.health.writes() != before) {
                output.health.spoil(&Fault::other(format_args!("it was left half written by: {error}")));
            }
        }
        if self.touched_lent.take() {
            self.engine.queue.submit();
            return outcome.and_then(|()| outputs.iter().try_for_each(|output| output.check(self.op)));
        }
        outcome
    }

    /// Queues `work`, and returns the number of its batch.
    pub(super) fn enqueue(&self, work: Work, cost: u64, effect: Effect, touches_lent: bool) -> u64 {
        // A caller's buffer may be mapped, destroyed or from another device. That fails its whole
        // batch, so no other call's work may be in it.
        self.touched_lent.set(self.touched_lent.get() || touches_lent);
        let owner = self.touched_lent.get().then(|| std::thread::current().id());
        loop {
            if self.may_block {
                self.engine.make_room();
            }
            let Some((page, end)) = work.unfilled() else { break };
            self.engine.queue.fill(page, end, owner);
        }
        effect.writes.iter().for_each(Health::count_write);
        self.engine.queue.enqueue(work, cost, effect, owner)
    }
}
