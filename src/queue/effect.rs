//! What one dispatch or copy reads and writes, and so how faults spread through it.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::device::{BadIndex, Fault, Moment};
use crate::memory::Contents;

pub(crate) struct Effect {
    pub reads: SmallVec<[Contents; 3]>,
    pub writes: SmallVec<[Written; 1]>,
    /// How it reports bad indices, if it does.
    pub report: Option<Report>,
    queued: Moment,
}

pub(crate) struct Written {
    pub contents: Contents,
    /// Whether the caller had these contents before this call. Otherwise they are a new result, or scratch.
    pub is_target: bool,
}

#[derive(Clone)]
pub(crate) struct Report {
    pub op: &'static str,
    /// The first bad index of any of the call's dispatches.
    pub first: Arc<OnceLock<Arc<BadIndex>>>,
}

impl Effect {
    pub fn new() -> Self {
        Self { reads: SmallVec::new(), writes: SmallVec::new(), report: None, queued: Moment::now() }
    }

    pub fn spoil_writes(&self, fault: &Fault) {
        for Written { contents, is_target } in &self.writes {
            if *is_target { contents.spoil_target(fault) } else { contents.spoil(fault) }
        }
    }

    /// Spreads the faults of completed work's inputs to its outputs. `found` is the index that it found out of range,
    /// if any, and the length of its axis. That fault is returned if it is the call's first, and no input was already
    /// spoiled.
    pub fn finish(&self, found: Option<(i128, u64)>) -> Option<Fault> {
        let mut is_first_cause = true;
        for fault in self.reads.iter().filter_map(|contents| contents.fault_at(self.queued)) {
            self.spoil_writes(&fault);
            is_first_cause = false;
        }
        let (Report { op, first }, (index, len)) = self.report.as_ref().zip(found)?;
        is_first_cause &= first.get().is_none();
        let fault = Fault::Index(first.get_or_init(|| BadIndex::new(op, index, len)).clone());
        self.spoil_writes(&fault);
        is_first_cause.then_some(fault)
    }
}
