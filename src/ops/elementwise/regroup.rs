//! Rows that are not whole vectors, beside small inputs that repeat from row to row.
//!
//! The ragged kernel gathers such an input an element at a time. Some number of rows together are whole vectors.
//! Once the small inputs are written out to that length, the aligned kernel takes each group as one row.

use super::map::Map;
use crate::Result;
use crate::kernel::{Place, Recorder};
use crate::layout::{Access, Domain, elements};

/// What is written out must stay in the cache, and be a small part of the work.
const MAX_BYTES: u64 = 4 << 20;
const MIN_REUSE: u64 = 16;

pub(super) struct Regrouped {
    /// The whole groups. The axis after `axis` counts the rows in one.
    groups: Domain,
    axis: usize,
    /// The rows after the last whole group.
    rest: Option<Domain>,
    /// The operands to write out.
    repeated: Vec<usize>,
}

impl Map<'_> {
    /// The innermost way to group the rows of a simplified domain, if there is one and it pays.
    pub(super) fn regrouped(&self, recorder: &Recorder, domain: &Domain) -> Option<Regrouped> {
        let (profile, lanes) = (&recorder.profile, self.lanes());
        // It takes up to two more dispatches, and about halves the time.
        let least_bytes = (3.0 * f64::from(profile.speeds().dispatch) * profile.speeds().memory.get()) as u64;
        if lanes == 1
            || recorder.spare_bytes < self.dst.bytes.saturating_add(2 * MAX_BYTES)
            || domain.elements().saturating_mul(2 * self.dst.dtype.bytes()) < least_bytes
            || profile.is_general(domain.elements() / MIN_REUSE, self.is_common())
            || self.dst.stores_whole_vectors(domain, domain.rank() - 1, lanes)
        {
            return None;
        }
        let most_bytes = MAX_BYTES.min(profile.scratch());
        (0..domain.rank() - 1).rev().find_map(|axis| self.grouped_along(domain, axis, most_bytes))
    }

    fn grouped_along(&self, domain: &Domain, axis: usize, most_bytes: u64) -> Option<Regrouped> {
        let (lanes, len, inner) = (self.lanes(), domain.shape[axis], axis..domain.rank());
        let rows =
            (lanes >> elements(&domain.shape[axis + 1..]).trailing_zeros().min(lanes.ilog2())) as usize;
        let dense = Access::dense(&domain.shape, |_| true);
        let has = |operand: usize, strides: &[i64]| {
            domain.accesses[operand].strides[inner.clone()] == strides[inner.clone()]
        };
        let is_ready =
            |operand| has(operand, &dense.strides) || has(operand, &Access::still(inner.end).strides);
        let repeated = Vec::from_iter((1..=self.fused.inputs.len()).filter(|&operand| !is_ready(operand)));
        let starts_aligned = domain.accesses[0].offset.is_multiple_of(lanes.into())
            && (0..axis).all(|outer| domain.stride(0, outer) % i64::from(lanes) == 0);
        let can_group = has(0, &dense.strides) && starts_aligned && self.dst.is_padded && len >= rows;
        if !can_group
            || repeated.is_empty()
            || repeated.iter().any(|&operand| domain.stride(operand, axis) != 0)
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
        let regrouped = Regrouped { groups, axis, rest, repeated };
        let bytes = |&operand: &usize| {
            regrouped.written_out(operand).elements() * self.fused.inputs[operand - 1].dtype.bytes()
        };
        let most_bytes = most_bytes.min(domain.elements() / MIN_REUSE * self.dst.dtype.bytes());
        (regrouped.repeated.iter().map(bytes).fold(0, u64::saturating_add) <= most_bytes).then_some(regrouped)
    }
}

impl Regrouped {
    /// The box of one group of `operand`, for each outer index at which it differs: in scratch, and where it lies.
    fn written_out(&self, operand: usize) -> Domain {
        let mut domain = self.groups.with_operands(&[operand, operand]);
        for outer in (0..=self.axis).filter(|&outer| self.groups.stride(operand, outer) == 0) {
            domain.shape[outer] = 1;
        }
        domain.accesses[0] = Access::dense(&domain.shape, |axis| domain.shape[axis] > 1);
        domain
    }

    /// `copy` writes an input out, and `apply` runs the formula on some inputs.
    pub fn record(
        &self,
        recorder: &Recorder,
        inputs: &[Place],
        copy: &dyn Fn(Place, Place, Domain) -> Result<()>,
        apply: &dyn Fn(&[Place], Domain) -> Result<()>,
    ) -> Result<()> {
        let (mut places, mut groups) = (inputs.to_vec(), self.groups.clone());
        for &operand in &self.repeated {
            let (input, domain) = (inputs[operand - 1], self.written_out(operand));
            places[operand - 1] = recorder.scratch(domain.elements(), input.dtype);
            groups.accesses[operand] = domain.accesses[0].clone();
            copy(places[operand - 1], input, domain)?;
        }
        apply(&places, groups)?;
        self.rest.iter().try_for_each(|rest| apply(inputs, rest.clone()))
    }
}
