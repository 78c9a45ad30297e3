//! Builds the pipelines of a first call side by side.
//!
//! The call would otherwise wait for its self-tests and then for each pipeline in turn, and each of
//! those takes up to a second.

use super::pipelines::Pipelines;
use super::variant::Kernel;
use crate::device::Feature;

impl Pipelines {
    /// Builds what is missing of `kernels`. A failure comes up again when that pipeline is asked for.
    pub fn precompile(&self, kernels: &[Box<Kernel>]) {
        self.precompile_beside(kernels, &[], |_| ());
    }

    /// [`Self::precompile`], while each of `features` has its `test`.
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

    /// A browser builds them side by side by itself.
    #[cfg(target_family = "wasm")]
    pub fn precompile_beside(&self, _: &[Box<Kernel>], features: &[Feature], test: impl Fn(Feature)) {
        features.iter().copied().for_each(test);
    }
}
