//! Sharing out the host's work among short-lived threads.

use std::sync::{LazyLock, Mutex};
use std::thread;

use smallvec::SmallVec;

use crate::lock::lock;

const MAX_THREADS: usize = 8;

/// How many parts are worth doing at once.
pub(crate) fn most_threads() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    MAX_THREADS.min(*CORES)
}

/// What [`in_parallel`] waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    WorkIsDone,
    /// Also joins the threads. Work that calls the driver needs this, and `queue/helper.rs` says why.
    HelpersHaveEnded,
}

/// Does `work` on each part, from the last, on this thread and on helpers. Where a helper cannot be
/// started, the others take its share.
pub(crate) fn in_parallel<T: Send>(parts: impl Iterator<Item = T>, until: Until, work: impl Fn(T) + Sync) {
    let parts = Mutex::new(parts.collect::<SmallVec<[T; MAX_THREADS]>>());
    let next = || lock(&parts).pop();
    let drain = || std::iter::from_fn(next).for_each(&work);
    let helpers = lock(&parts).len().saturating_sub(1).min(MAX_THREADS);
    if helpers == 0 {
        return drain();
    }
    thread::scope(|scope| {
        let helpers = Vec::from_iter(
            (0..helpers).filter_map(|_| thread::Builder::new().spawn_scoped(scope, drain).ok()),
        );
        drain();
        // A scope waits for its threads' closures to return, but not for the threads to exit.
        if until == Until::HelpersHaveEnded {
            helpers.into_iter().for_each(|helper| drop(helper.join()));
        }
    });
}
