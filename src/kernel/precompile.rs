//! Builds the pipelines of a first call in parallel.
//!
//! The call would otherwise wait for its self-tests and then for each pipeline in turn, at up to a second each.

use super::pipelines::Pipelines;
use super::variant::Kernel;
use crate::device::Feature;

impl Pipelines {
    /// Builds those of `kernels` that are not cached. A failure is reported when that pipeline is next asked for.
    pub fn precompile(&self, kernels: &[Box<Kernel>]) {
        self.precompile_beside(kernels, &[], |_| ());
    }

    /// [`Self::precompile`], which also runs `test` on each of `features` in parallel with the builds.
    #[cfg(not(target_family = "wasm"))]
    pub fn precompile_beside(
        &self,
        kernels: &[Box<Kernel>],
        features: &[Feature],
        test: impl Fn(Feature) + Sync,
    ) {
        use crate::parallel::{Until, in_parallel};

        enum Job<'a> {
            Build(&'a Kernel),
            Test(Feature),
        }
        let builds =
            kernels.iter().filter(|kernel| self.ready(kernel).is_none()).map(|kernel| Job::Build(kernel));
        let jobs = builds.chain(features.iter().copied().map(Job::Test));
        in_parallel(jobs, Until::HelpersHaveEnded, |job| match job {
            Job::Build(kernel) => drop(self.get(kernel)),
            Job::Test(feature) => test(feature),
        });
    }

    /// A browser already builds pipelines in parallel, so this only runs the tests.
    #[cfg(target_family = "wasm")]
    pub fn precompile_beside(&self, _: &[Box<Kernel>], features: &[Feature], test: impl Fn(Feature)) {
        features.iter().copied().for_each(test);
    }
}
