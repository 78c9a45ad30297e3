//! A box of indices, seen as lines that are each reduced to one value.

use std::cmp::Reverse;
use std::ops::Range;

use crate::device::thresholds::reduce::SECTOR_BYTES;
use crate::kernel::Place;
use crate::layout::{Access, AxisSet, Domain, Shape, elements};

/// The first `kept` axes count the lines, and the rest are reduced. There is at least one of each.
#[derive(Clone)]
pub(in crate::ops) struct Lines {
    pub domain: Domain,
    pub kept: usize,
    /// Whether neighbours in memory belong to neighbouring lines, and not to the same one.
    pub is_across: bool,
}

impl Lines {
    /// Orders and merges the axes to follow the memory of `places`, which are the operands from `first` on.
    pub fn new(mut domain: Domain, reduced: AxisSet, first: usize, places: &[Place]) -> Self {
        for axis in 0..domain.rank() {
            let mut strides = (first..first + places.len()).map(|operand| domain.stride(operand, axis));
            if strides.find(|&stride| stride != 0).is_some_and(i64::is_negative) {
                domain.flip(axis);
            }
        }
        let bytes = |axis: usize, most: u64| {
            let step = |(operand, place): (usize, &Place)| {
                (domain.stride(operand, axis).unsigned_abs() * place.dtype.bytes()).min(most)
            };
            (first..).zip(places).map(step).fold(0, u64::saturating_add)
        };
        let mut order: Shape = (0..domain.rank()).filter(|&axis| domain.shape[axis] > 1).collect();
        let moving = order.iter().copied().filter(|&axis| bytes(axis, 1) > 0);
        let finest = moving.min_by_key(|&axis| {
            (bytes(axis, SECTOR_BYTES), bytes(axis, u64::MAX), Reverse(domain.shape[axis]))
        });
        order.sort_by_key(|&axis| {
            let coarseness = (bytes(axis, u64::MAX), domain.stride(0, axis).abs());
            (reduced.contains(axis), Some(axis) == finest, Reverse(coarseness))
        });

        let mut kept = order.iter().filter(|&&axis| !reduced.contains(axis)).count();
        let mut domain = domain.with_axes(&order);
        for inner in (1..domain.rank()).rev() {
            if inner != kept && domain.merge(inner - 1, inner) && inner < kept {
                kept -= 1;
            }
        }
        if kept == domain.rank() {
            domain.insert(kept);
        }
        if kept == 0 {
            domain.insert(0);
        }
        Self { domain, kept: kept.max(1), is_across: finest.is_some_and(|axis| !reduced.contains(axis)) }
    }

    /// Another box with the same axes.
    pub fn with(&self, domain: Domain) -> Self {
        Self { domain, kept: self.kept, is_across: self.is_across }
    }

    pub fn reduced(&self) -> Range<usize> {
        self.kept..self.domain.rank()
    }

    /// The access to a new tensor of this box, whose memory runs the way that the inputs' does.
    pub fn dense(&self) -> Access {
        let shape = &self.domain.shape;
        if !self.is_across {
            return Access::dense(shape, |_| true);
        }
        let mut access = Access::dense(shape, |axis| axis < self.kept);
        let within = Access::dense(shape, |axis| axis >= self.kept);
        self.reduced().for_each(|axis| access.strides[axis] = within.strides[axis] * self.count() as i64);
        access
    }

    pub fn count(&self) -> u64 {
        elements(&self.domain.shape[..self.kept])
    }

    pub fn len(&self) -> u64 {
        elements(&self.domain.shape[self.kept..])
    }

    /// The length of the innermost reduced axis.
    pub fn row_len(&self) -> u64 {
        self.domain.shape[self.domain.rank() - 1] as u64
    }

    /// The axis that vectors lie along.
    pub fn lane_axis(&self) -> usize {
        if self.is_across { self.kept - 1 } else { self.domain.rank() - 1 }
    }

    /// Two halves that each have whole lines, if there are several.
    pub fn halves(&self) -> Option<[Self; 2]> {
        Some(self.domain.halves(0..self.kept)?.map(|half| self.with(half)))
    }
}
