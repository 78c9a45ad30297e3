//! Builds the pipelines of a first call side by side.
//!
//! A call would otherwise wait for its self-tests and then for each pipeline in turn. Those take up to
//! a second each, so the call is rehearsed, on the guess that the tests will pass, to learn them all.

use super::{Call, Mode};
use crate::{DType, Result};

/// Calls that agree on the op, the result's dtype and the size's power of two mostly share their kernels.
pub(super) type Likeness = (&'static str, DType, u32);

impl Call<'_> {
    /// Calls `record` with `self`. `elements` is the size of the op's largest tensor.
    pub fn with_head_start(
        &self,
        result: DType,
        elements: u64,
        record: impl Fn(&Call) -> Result<()>,
    ) -> Result<()> {
        let builds = matches!(self.mode, Mode::Run | Mode::Compile) && !self.trusting;
        // Small work takes one general kernel, and a browser has no threads to spare.
        if !builds
            || self.profile.is_small(elements)
            || cfg!(target_family = "wasm")
            || !self.gpu.0.pipelines.is_first_of((self.op, result, elements.ilog2()))
        {
            return record(self);
        }
        let mut rehearsal = Call::new(self.gpu, self.op, Mode::Explain);
        (rehearsal.profile, rehearsal.trusting) = (self.profile, true);
        // Any failure, here or in a build, comes up again when the call is recorded.
        drop(record(&rehearsal));
        self.while_building(&rehearsal, || record(self))
    }

    #[cfg(not(target_family = "wasm"))]
    fn while_building(&self, rehearsal: &Call, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (steps, pipelines, op) = (rehearsal.steps.take(), &self.gpu.0.pipelines, self.op);
        std::thread::scope(|scope| {
            let mut builders = Vec::new();
            for step in steps.iter().filter(|step| !pipelines.has(&step.variant)) {
                let build = move || drop(pipelines.get(&step.variant, &step.params, op));
                // Without a thread, the pipeline is built when its turn comes.
                builders.extend(std::thread::Builder::new().spawn_scoped(scope, build).ok());
            }
            let outcome = work();
            // A scope does not wait for its threads to end. `off_thread` says why that matters.
            builders.into_iter().for_each(|builder| drop(builder.join()));
            outcome
        })
    }

    #[cfg(target_family = "wasm")]
    fn while_building(&self, _rehearsal: &Call, work: impl FnOnce() -> Result<()>) -> Result<()> {
        work()
    }
}
