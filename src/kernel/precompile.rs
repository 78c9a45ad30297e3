//! Builds the pipelines of a first call side by side.
//!
//! The call would otherwise wait for its self-tests and then for each pipeline in turn, and each of
//! those takes up to a second.

use super::pipelines::Pipelines;
use super::variant::Kernel;

impl Pipelines {
    /// Builds what is missing of `kernels` while this thread does `tests`, if there are any, and then
    /// helps. A failure comes up again when that pipeline is asked for.
    #[cfg(not(target_family = "wasm"))]
    pub fn precompile(&self, kernels: &[Box<Kernel>], tests: Option<impl FnOnce()>) {
        const MAX_BUILDERS: usize = 8;
        let missing = Vec::from_iter(kernels.iter().filter(|kernel| self.ready(kernel).is_none()));
        let threads = missing.len().saturating_sub(tests.is_none().into()).min(MAX_BUILDERS);
        let missing = std::sync::Mutex::new(missing);
        let next = || crate::lock::lock(&missing).pop();
        let build = || std::iter::from_fn(next).for_each(|kernel| drop(self.get(kernel)));
        std::thread::scope(|scope| {
            // Where a thread cannot be started, the others take its share.
            let start = |_| std::thread::Builder::new().spawn_scoped(scope, build).ok();
            let builders = Vec::from_iter((0..threads).filter_map(start));
            tests.into_iter().for_each(|run| run());
            build();
            // A scope does not wait for its threads to end. `queue/helper.rs` says why that matters.
            builders.into_iter().for_each(|builder| drop(builder.join()));
        });
    }

    /// A browser builds them side by side by itself.
    #[cfg(target_family = "wasm")]
    pub fn precompile(&self, _kernels: &[Box<Kernel>], tests: Option<impl FnOnce()>) {
        tests.into_iter().for_each(|run| run());
    }
}
