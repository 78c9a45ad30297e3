//! Whether a storage can be believed.
//!
//! Failed work spoils what it wrote, and a bad index spoils the new results that depend on it. A tensor that the
//! caller already had is not lost to a bad index: it is an error only until that error has been returned.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::device::{BadIndex, Fault, Moment};
use crate::lock::lock;

/// The state of some memory, which all storages in that memory share.
#[derive(Clone)]
pub(crate) struct Health(Arc<Memory>);

struct Memory {
    bytes: u64,
    contents: Mutex<Contents>,
}

/// What is known of a storage's contents since it was made, or last written whole. Queued work holds this and not
/// the storage, so a dropped tensor's pages go back to the pool at once, and an old fault cannot reach new contents.
#[derive(Clone, Default)]
pub(crate) struct Contents(Arc<Record>);

#[derive(Default)]
struct Record {
    fault: OnceLock<Fault>,
    /// One that reached these contents when a call wrote into them.
    bad_index: Mutex<Option<Arc<BadIndex>>>,
    writes: AtomicU64,
}

impl Health {
    pub fn new(bytes: u64) -> Self {
        Self(Arc::new(Memory { bytes, contents: Mutex::default() }))
    }

    /// The size of the memory. A storage that is one page of another has less.
    pub fn bytes(&self) -> u64 {
        self.0.bytes
    }

    pub fn contents(&self) -> Contents {
        lock(&self.0.contents).clone()
    }

    /// Returns the contents that it had.
    pub fn replace(&self, contents: Contents) -> Contents {
        std::mem::replace(&mut lock(&self.0.contents), contents)
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Contents {
    /// What has spoiled them for good.
    pub fn lasting_fault(&self) -> Option<&Fault> {
        self.0.fault.get()
    }

    /// Why a call that was made at `moment` may not believe them.
    pub fn fault_at(&self, moment: Moment) -> Option<Fault> {
        self.lasting_fault().cloned().or_else(|| {
            lock(&self.0.bad_index).clone().filter(|bad| !bad.was_returned_by(moment)).map(Fault::Index)
        })
    }

    /// The first fault is the one kept.
    pub fn spoil(&self, fault: &Fault) {
        self.0.fault.get_or_init(|| fault.clone());
    }

    /// As [`Self::spoil`], for contents that the caller had before the work at fault wrote into them.
    pub fn spoil_target(&self, fault: &Fault) {
        let Fault::Index(new) = fault else { return self.spoil(fault) };
        let kept = &mut *lock(&self.0.bad_index);
        *kept = Some(kept.as_ref().map_or_else(|| new.clone(), |old| old.together_with(new)));
    }

    /// How many pieces of work that write them have been queued.
    pub fn writes(&self) -> u64 {
        self.0.writes.load(Ordering::Relaxed)
    }

    pub fn count_write(&self) {
        self.0.writes.fetch_add(1, Ordering::Relaxed);
    }
}
