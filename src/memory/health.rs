//! Whether a storage's contents are valid.
//!
//! Failed work spoils what it wrote, and a bad index spoils the new results that depend on it. A tensor that the
//! caller already had is not lost to a bad index: it is an error only until that error has been returned.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::device::{BadIndex, Fault, Moment};
use crate::lock::lock;

/// The state of some memory, which all storages in that memory share.
#[derive(Clone)]
pub(crate) struct Health(Arc<HealthState>);

struct HealthState {
    bytes: u64,
    contents: Mutex<Contents>,
}

/// What is known of a storage's contents since it was made, or last written whole. Queued work holds this and not
/// the storage, so a dropped tensor's pages go back to the pool at once, and an old fault cannot reach new contents.
#[derive(Clone, Default)]
pub(crate) struct Contents(Arc<ContentsState>);

#[derive(Default)]
struct ContentsState {
    fault: OnceLock<Fault>,
    /// A bad index that a call met while it wrote into these existing contents.
    /// It is rare, and every dispatch asks, so the lock is taken only once there has been one.
    bad_index: OnceLock<Mutex<Arc<BadIndex>>>,
    writes: AtomicU64,
}

impl Health {
    pub fn new(bytes: u64) -> Self {
        Self(Arc::new(HealthState { bytes, contents: Mutex::default() }))
    }

    /// The size of the memory. A storage that is one page of another has less.
    pub fn bytes(&self) -> u64 {
        self.0.bytes
    }

    pub fn contents(&self) -> Contents {
        lock(&self.0.contents).clone()
    }

    /// Returns the previous contents.
    pub fn replace(&self, contents: Contents) -> Contents {
        std::mem::replace(&mut lock(&self.0.contents), contents)
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Contents {
    /// Makes these new and sound. Queued work that holds the old ones keeps them, and otherwise they are used again.
    pub fn renew(&mut self) {
        match Arc::get_mut(&mut self.0) {
            Some(state) => *state = ContentsState::default(),
            None => *self = Self::default(),
        }
    }

    /// The fault that has spoiled these contents permanently, if any.
    pub fn lasting_fault(&self) -> Option<&Fault> {
        self.0.fault.get()
    }

    /// The fault that makes these contents invalid for a call that was made at `moment`, if any.
    pub fn fault_at(&self, moment: Moment) -> Option<Fault> {
        self.lasting_fault().cloned().or_else(|| {
            Some(lock(self.0.bad_index.get()?).clone())
                .filter(|bad| !bad.was_returned_by(moment))
                .map(Fault::Index)
        })
    }

    /// Marks these contents as permanently invalid. Only the first fault is kept.
    pub fn spoil(&self, fault: &Fault) {
        self.0.fault.get_or_init(|| fault.clone());
    }

    /// As [`Self::spoil`], for contents that the caller had before the work at fault wrote into them.
    pub fn spoil_target(&self, fault: &Fault) {
        let Fault::Index(new) = fault else { return self.spoil(fault) };
        let kept = &mut *lock(self.0.bad_index.get_or_init(|| new.clone().into()));
        *kept = kept.together_with(new);
    }

    /// How many uploads and dispatches that write these contents have been queued.
    pub fn writes(&self) -> u64 {
        self.0.writes.load(Ordering::Relaxed)
    }

    pub fn count_write(&self) {
        self.0.writes.fetch_add(1, Ordering::Relaxed);
    }
}
