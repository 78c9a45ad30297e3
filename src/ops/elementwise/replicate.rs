//! Replicates small broadcast inputs, so that rows that are not whole vectors can take the aligned kernel.
//!
//! The ragged kernel gathers such an input an element at a time. But a group of a few rows is whole vectors, so
//! once the input is replicated in scratch to the length of a group, the aligned kernel takes each group as one row.

use super::map::Map;
use super::{apply, copy};
use crate::Result;
use crate::kernel::Recorder;
use crate::layout::{Access, Domain, elements};

/// The replicas must stay in the cache, and be at most one part in `MIN_REUSE` of the output.
const MAX_REPLICA_BYTES: u64 = 4 << 20;
const MIN_REUSE: u64 = 16;

pub(super) struct RowGroups {
    /// The whole groups. The axis after `axis` counts the rows in one.
    groups: Domain,
    axis: usize,
    /// The rows after the last whole group.
    rest: Option<Domain>,
    /// The operands to replicate.
    replicated: Vec<usize>,
}

impl Map<'_> {
    /// The innermost way to group the rows of a simplified domain, if there is one and it pays.
    pub(super) fn row_groups(&self, recorder: &Recorder, domain: &Domain) -> Option<RowGroups> {
        let (profile, lanes) = (&recorder.profile, self.lanes());
        // Replicating takes up to two more dispatches, and about halves the time, so small work does not gain.
        let least_bytes = (3.0 * f64::from(profile.speeds().dispatch) * profile.speeds().memory.get()) as u64;
        if lanes == 1
            || !self.more_outputs.is_empty()
            || recorder.spare_bytes < self.dst.bytes.saturating_add(2 * MAX_REPLICA_BYTES)
            || domain.elements().saturating_mul(2 * self.dst.dtype.bytes()) < least_bytes
            || profile.is_general(domain.elements() / MIN_REUSE, self.is_common())
            || self.dst.stores_whole_vectors(domain, domain.rank() - 1, lanes)
        {
            return None;
        }
        let most_bytes = MAX_REPLICA_BYTES.min(profile.scratch());
        (0..domain.rank() - 1).rev().find_map(|axis| self.grouped_along(domain, axis, most_bytes))
    }

    pub fn record_replicated(&self, recorder: &Recorder, rows: &RowGroups) -> Result<()> {
        let (formula, inputs) = (self.fused.formula, self.fused.inputs);
        let (mut places, mut groups) = (inputs.to_vec(), rows.groups.clone());
        for &operand in &rows.replicated {
            let (input, domain) = (inputs[operand - 1], rows.replication(operand));
            places[operand - 1] = recorder.scratch(domain.elements(), input.dtype);
            groups.accesses[operand] = domain.accesses[0].clone();
            copy(recorder, places[operand - 1], input, domain)?;
        }
        apply(recorder, formula, self.dst, &places, groups)?;
        rows.rest.iter().try_for_each(|rest| apply(recorder, formula, self.dst, inputs, rest.clone()))
    }

    fn grouped_along(&self, domain: &Domain, axis: usize, most_bytes: u64) -> Option<RowGroups> {
        let (lanes, len, inner) = (self.lanes(), domain.shape[axis], axis..domain.rank());
        let rows =
            (lanes >> elements(&domain.shape[axis + 1..]).trailing_zeros().min(lanes.ilog2())) as usize;
        let dense = Access::dense(&domain.shape, |_| true);
        let has_strides = |operand: usize, strides: &[i64]| {
            domain.accesses[operand].strides[inner.clone()] == strides[inner.clone()]
        };
        let is_dense_or_constant = |operand| {
            has_strides(operand, &dense.strides) || has_strides(operand, &Access::still(inner.end).strides)
        };
        let replicated =
            Vec::from_iter((1..=self.fused.inputs.len()).filter(|&operand| !is_dense_or_constant(operand)));
        let starts_aligned = domain.accesses[0].offset.is_multiple_of(lanes.into())
            && (0..axis).all(|outer| domain.stride(0, outer) % i64::from(lanes) == 0);
        let can_group = has_strides(0, &dense.strides) && starts_aligned && self.dst.is_padded && len >= rows;
        if !can_group
            || replicated.is_empty()
            || replicated.iter().any(|&operand| domain.stride(operand, axis) != 0)
        {
            return None;
        }

        let mut groups = domain.clone();
        groups.insert(axis + 1);
        (groups.shape[axis], groups.shape[axis + 1]) = (len / rows, rows);
        for access in &mut groups.accesses {
            access.strides[axis + 1] = access.strides[axis];
            access.strides[axis] *= rows as i64;
        }
        let rest = (len % rows > 0).then(|| domain.narrowed(axis, len / rows * rows..len));
        let grouped = RowGroups { groups, axis, rest, replicated };
        let bytes = |&operand: &usize| {
            grouped.replication(operand).elements() * self.fused.inputs[operand - 1].dtype.bytes()
        };
        let most_bytes = most_bytes.min(domain.elements() / MIN_REUSE * self.dst.dtype.bytes());
        (grouped.replicated.iter().map(bytes).fold(0, u64::saturating_add) <= most_bytes).then_some(grouped)
    }
}

impl RowGroups {
    /// The copy that fills the replica of `operand`: one group, for each outer index at which the operand differs.
    fn replication(&self, operand: usize) -> Domain {
        let mut domain = self.groups.with_operands(&[operand, operand]);
        for outer in (0..=self.axis).filter(|&outer| self.groups.stride(operand, outer) == 0) {
            domain.shape[outer] = 1;
        }
        domain.accesses[0] = Access::dense(&domain.shape, |axis| domain.shape[axis] > 1);
        domain
    }
}
