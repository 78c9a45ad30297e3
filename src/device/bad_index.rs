//! An index that the device found out of range, and when its error reached the caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Error;

/// Counts the errors of bad indices that have been returned.
static CLOCK: AtomicU64 = AtomicU64::new(0);
const NEVER: u64 = u64::MAX;

/// A point in the order of calls. The device runs behind the host, so work notes when it was queued: a result that
/// was asked for before an error was returned must not come out sound because it finished afterwards.
#[derive(Clone, Copy)]
pub(crate) struct Moment(u64);

impl Moment {
    pub fn now() -> Self {
        Self(CLOCK.load(Ordering::Relaxed))
    }
}

/// `op` was given `index` for an axis of `len`. Every tensor that one call's bad indices affect shares one of these.
#[derive(Debug)]
pub(crate) struct BadIndex {
    op: &'static str,
    index: i128,
    len: u64,
    returned_at: AtomicU64,
}

impl BadIndex {
    pub fn new(op: &'static str, index: i128, len: u64) -> Arc<Self> {
        Arc::new(Self { op, index, len, returned_at: NEVER.into() })
    }

    /// The error, for a call that is about to return it.
    pub fn report(&self) -> Error {
        self.returned_at.fetch_min(CLOCK.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        Error::Index { op: self.op, index: self.index, len: self.len }
    }

    pub fn was_returned_by(&self, moment: Moment) -> bool {
        self.returned_at.load(Ordering::Relaxed) <= moment.0
    }

    /// The error to keep for a tensor that has both this one and a `later` one. If they differ and neither has been
    /// returned, it is a new error, so that the tensor gives one error and returning either of the two cannot silence
    /// it.
    pub fn together_with(self: &Arc<Self>, later: &Arc<Self>) -> Arc<Self> {
        match [self, later].map(|bad| bad.returned_at.load(Ordering::Relaxed)) {
            [NEVER, NEVER] if (self.op, self.index, self.len) != (later.op, later.index, later.len) => {
                Self::new(later.op, later.index, later.len)
            }
            [own, other] if own >= other => self.clone(),
            _ => later.clone(),
        }
    }
}
