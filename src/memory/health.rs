//! Whether a storage can be believed.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::device::Fault;

/// Whether a storage's contents can be believed. The queue holds this, and not the storage, so
/// that a dropped tensor's pages go back to the pool at once.
#[derive(Clone, Default)]
pub(crate) struct Health(Arc<Record>);

#[derive(Default)]
struct Record {
    /// Set for good when work that the storage depends on has failed.
    fault: OnceLock<Fault>,
    writes: AtomicU64,
}

impl Health {
    pub fn fault(&self) -> Option<&Fault> {
        self.0.fault.get()
    }

    /// The first fault is the one kept.
    pub fn spoil(&self, fault: &Fault) {
        self.0.fault.get_or_init(|| fault.clone());
    }

    /// How many pieces of work that write the storage have been queued.
    pub fn writes(&self) -> u64 {
        self.0.writes.load(Ordering::Relaxed)
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn count_write(&self) {
        self.0.writes.fetch_add(1, Ordering::Relaxed);
    }
}
