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
        use std::sync::Mutex;

        use crate::lock::lock;

        const MAX_HELPERS: usize = 8;
        let missing = Vec::from_iter(kernels.iter().filter(|kernel| self.ready(kernel).is_none()));
        let threads = (missing.len() + features.len()).saturating_sub(1).min(MAX_HELPERS);
        let (missing, untested) = (Mutex::new(missing), Mutex::new(features.to_vec()));
        let work = || {
            std::iter::from_fn(|| lock(&untested).pop()).for_each(&test);
            std::iter::from_fn(|| lock(&missing).pop()).for_each(|kernel| drop(self.get(kernel)));
        };
        std::thread::scope(|scope| {
            // Where a thread cannot be started, the others take its share.
            let start = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let helpers = Vec::from_iter((0..threads).filter_map(start));
            work();
            // A scope does not wait for its threads to end. `queue/helper.rs` says why that matters.
            helpers.into_iter().for_each(|helper| drop(helper.join()));
        });
    }

    /// A browser builds them side by side by itself.
    #[cfg(target_family = "wasm")]
    pub fn precompile_beside(&self, _: &[Box<Kernel>], features: &[Feature], test: impl Fn(Feature)) {
        features.iter().copied().for_each(test);
    }
}
