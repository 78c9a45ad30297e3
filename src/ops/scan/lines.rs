//! A scan as plain data.

use crate::DType;
use crate::device::thresholds::scan::MAX_SMALL_STATE_BYTES;
use crate::kernel::Place;
use crate::ops::reduce::{Monoid, Rule};

/// A scan along the last axis of a domain whose operands are the output's and the inputs'.
#[derive(Clone, Copy)]
pub(super) struct Lines<'a> {
    pub monoid: Monoid,
    pub exclusive: bool,
    /// Whether the axis has been flipped, which puts each segment's head flag on its last element.
    pub reverse: bool,
    /// Whether it scans the states of chunks in place, and not elements.
    pub merges: bool,
    pub dst: Place,
    /// The monoid's arguments, and then any head flags.
    pub inputs: &'a [Place],
}

impl Lines<'_> {
    /// The bytes of one result.
    pub fn result_bytes(&self) -> u64 {
        if self.merges { self.monoid.stored_bytes() } else { self.dst.dtype.bytes() }
    }

    /// The bytes of a state in workgroup memory, with WGSL's padding.
    pub fn state_bytes(&self) -> u64 {
        let unbounded = if self.merges { 16 } else { 8 };
        let (own, alignment) = match self.monoid.rule {
            Rule::Linear => (2 * unbounded, unbounded / 2),
            Rule::Product if self.monoid.kind == DType::F32 => (unbounded, unbounded / 2),
            _ => (self.monoid.kind.bytes(), self.monoid.kind.bytes()),
        };
        own + if self.monoid.has_segments { alignment } else { 0 }
    }

    pub fn has_large_states(&self) -> bool {
        self.state_bytes() > MAX_SMALL_STATE_BYTES
    }
}
