//! Chooses how threads are mapped to a scan's lines, and how long its chunks are.

use super::passes::Lines;
use crate::DType;
use crate::device::thresholds::scan::*;
use crate::kernel::Recorder;
use crate::layout::{Access, Domain, elements};

/// How threads are mapped to the lines.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    /// Whether a workgroup takes a chunk, in `scan/rows`. Otherwise a thread does, in `scan/columns`.
    pub is_rows: bool,
    pub is_general: bool,
    /// How many neighbouring lines a workgroup takes together. Above 1, they run across memory.
    pub group_lines: u32,
    /// Whether lines start or end inside the output's aligned vectors, and are stored in those all the same.
    pub has_tails: bool,
    has_large_states: bool,
}

pub(super) fn line_len(domain: &Domain) -> u64 {
    domain.shape[domain.rank() - 1] as u64
}

pub(super) fn line_count(domain: &Domain) -> u64 {
    domain.elements() / line_len(domain)
}

/// The same lines, in the order of the output's memory.
pub(super) fn forwards(domain: &Domain) -> Domain {
    let (mut forwards, axis) = (domain.clone(), domain.rank() - 1);
    if domain.stride(0, axis) < 0 {
        forwards.flip(axis);
    }
    forwards
}

impl Policy {
    /// The elements of a line that one step covers at most.
    pub fn step(self) -> u64 {
        match (self.is_rows, self.is_general) {
            (true, true) => u64::from(256 * GENERAL_THREAD_ELEMENTS),
            (true, false) => u64::from(256 * THREAD_ELEMENTS / self.group_lines),
            (false, _) if self.has_large_states => 2 * COLUMN_ELEMENTS,
            (false, _) => COLUMN_ELEMENTS,
        }
    }

    pub fn line_groups(self, domain: &Domain) -> u64 {
        line_count(domain).div_ceil(self.group_lines.into())
    }

    /// A dense access over lines and their totals, which coalesces as the lines do, unless they are few and long.
    pub fn totals_access(self, shape: &[usize]) -> Access {
        let axis = shape.len() - 1;
        let are_few_and_long = shape[axis] > MAX_TOTALS_ACROSS && elements(shape) <= MAX_ALL_TOTALS_ALONG;
        let is_along = (self.is_rows && self.group_lines == 1) || are_few_and_long;
        let mut access = Access::dense(shape, |other| is_along || other != axis);
        if !is_along {
            access.strides[axis] = shape[..axis].iter().product::<usize>() as i64;
        }
        access
    }
}

impl Lines<'_> {
    pub(super) fn policy(&self, recorder: &Recorder, domain: &Domain) -> Policy {
        let (src, dst, axis) = (self.inputs[0].dtype, self.dst.dtype, domain.rank() - 1);
        let is_common =
            src == dst || dst == src.widened() || (src.is_float() && dst.is_float()) || dst == DType::I32;
        let is_along = domain.finest_axis(0).is_none_or(|finest| finest == axis);
        let has_large_states = self.has_large_states();
        if recorder.profile.is_general(domain.elements(), is_common) {
            let rows = Policy {
                is_rows: true,
                is_general: true,
                group_lines: 1,
                has_tails: false,
                has_large_states,
            };
            let interleaved = domain.stride(0, axis).unsigned_abs() * dst.bytes() / self.result_bytes();
            let are_few = interleaved <= MAX_GENERAL_INTERLEAVED_LINES && line_len(domain) >= rows.step();
            return Policy { is_rows: is_along || are_few, ..rows };
        }
        let group_lines = if is_along { 1 } else { self.group_lines(recorder, domain) };
        let (forwards, lanes) = (forwards(domain), self.most_lanes());
        let has_tails = is_along
            && line_len(domain) >= MIN_VECTORS_WITH_TAILS * u64::from(lanes)
            && !self.dst.stores_whole_vectors(&forwards, axis, lanes)
            && self.dst.can_store_with_tails(&recorder.profile, &forwards, axis, lanes)
            && self.inputs.len() + 3 <= recorder.profile.storage_bindings as usize;
        Policy {
            is_rows: is_along || group_lines > 1,
            is_general: false,
            group_lines,
            has_tails,
            has_large_states,
        }
    }

    /// The length of a chunk, where no section of a line is longer than `longest`.
    pub(super) fn chunk_len(&self, policy: Policy, cores: u64, domain: &Domain, longest: u64) -> u64 {
        let (groups, steps) = (policy.line_groups(domain), longest.div_ceil(policy.step()));
        let [enough, mut plenty, least_steps] = match policy.is_rows {
            true => ROW_CHUNKS,
            false if policy.has_large_states => LARGE_STATE_COLUMN_CHUNKS,
            false => COLUMN_CHUNKS,
        };
        if self.monoid.is_monotone && !policy.is_rows {
            plenty = FLOAT_SUM_COLUMN_CHUNKS_PER_BYTE * self.inputs[0].dtype.bytes();
        }
        // Head flags halve a tile, and so double the tiles in a step.
        let most_steps =
            if self.monoid.is_monotone && self.monoid.has_segments { MAX_STEPS / 2 } else { MAX_STEPS };
        if steps <= STEPS_A_REDUCE_THEN_SCAN || (groups >= enough * cores && steps <= most_steps) {
            return steps * policy.step();
        }
        let chunk_steps = (groups * steps / (plenty * cores)).clamp(least_steps, most_steps);
        // A chunk that starts inside a vector would otherwise take one more tile.
        chunk_steps * policy.step() - if policy.has_tails { 16 } else { 0 }
    }

    /// How many lines that run across memory a workgroup should take together. 1 leaves each to a thread,
    /// which is quicker for short lines, and for small elements that it can take in vectors.
    fn group_lines(&self, recorder: &Recorder, domain: &Domain) -> u32 {
        let (inner, len, lines) = (domain.rank() - 2, line_len(domain), line_count(domain));
        let (width, size, are_small) =
            (domain.shape[inner] as u64, self.result_bytes(), !self.has_large_states());
        let are_few = width * size < MIN_COALESCED_BYTES
            || (width <= COALESCED_LINES && !self.dst.stores_whole_vectors(domain, inner, self.most_lanes()));
        // The most lines that leave enough workgroups for one pass.
        let [enough, ..] = ROW_CHUNKS;
        let most = 1 << (lines / (enough * recorder.profile.cores())).max(1).ilog2();
        let least = MIN_ONE_PASS_LINES * if len <= LONG_LINE { 1 } else { 2 };
        let takes_one_pass = are_small && size >= 4 && len >= MIN_ONE_PASS_LEN && most >= least;
        if len < MIN_GROUPED_LEN || !(are_few || takes_one_pass) {
            return 1;
        }
        let most_for_tile = u64::from(LARGE_STATE_RAKERS) * if len <= TINY_LINE && are_small { 2 } else { 1 };
        let for_tile = (GROUPED_ELEMENTS / len).next_power_of_two().min(most_for_tile);
        let wanted =
            width.next_power_of_two().min(COALESCED_LINES).max(for_tile).min(lines.next_power_of_two());
        (if takes_one_pass { wanted.min(most) } else { wanted }) as u32
    }

    /// The elements in one access: up to 16 bytes of the output, and at least four if states are large.
    fn most_lanes(&self) -> u32 {
        let least = if self.has_large_states() { 4 } else { 1 };
        if self.merges { 1 } else { (16 / self.dst.dtype.size() as u32).clamp(least, MAX_LANES) }
    }

    /// The elements in one access along `axis`.
    pub(super) fn lanes(&self, policy: Policy, domain: &Domain, axis: usize) -> u32 {
        let lanes = self.most_lanes();
        let is_whole = !policy.is_general
            && policy.group_lines == 1
            && self.dst.stores_whole_vectors(domain, axis, lanes);
        if is_whole || policy.has_tails { lanes } else { 1 }
    }
}
