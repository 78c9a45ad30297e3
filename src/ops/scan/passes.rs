//! Plans a scan: one pass where there are enough lines, and otherwise reduce-then-scan.
//!
//! A line is cut into sections where it leaves a window, and those into chunks for parallelism. The upsweep takes each
//! chunk's total, those totals are scanned in the same way, and the downsweep scans each chunk from its prefix. There
//! is no look-back, so no workgroup waits for another, and the order of additions is fixed.

use smallvec::SmallVec;

use super::kernels::Sweep;
use crate::device::thresholds::scan::MAX_SMALL_STATE_BYTES;
use crate::kernel::{Place, Recorder, View};
use crate::layout::{Access, Domain, elements};
use crate::ops::elementwise::fill;
use crate::ops::reduce::{Monoid, Rule};
use crate::plan::{Piece, Space, split};
use crate::{DType, Result};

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

/// Scans `x` along its last axis, in its own dtype, as a step of another op.
pub(in crate::ops) fn scan_in_place(
    recorder: &Recorder,
    monoid: Monoid,
    x: &View,
    starts: Option<&View>,
    exclusive: bool,
) -> Result<()> {
    let monoid = monoid.running(starts.is_some());
    let inputs = Vec::from_iter([x].into_iter().chain(starts).map(|input| input.place));
    let domain = Domain::of_views(x.shape(), [x, x].into_iter().chain(starts));
    Lines { monoid, exclusive, reverse: false, merges: false, dst: x.place, inputs: &inputs }
        .record(recorder, domain)
}

/// Replaces each of `counts` by the sum of those before it along the last axis.
pub(in crate::ops) fn count_before(recorder: &Recorder, counts: &View) -> Result<()> {
    let dtype = counts.place.dtype;
    scan_in_place(recorder, Monoid::new(Rule::Sum, dtype, dtype.accumulator()), counts, None, true)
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

    pub fn record(&self, recorder: &Recorder, mut domain: Domain) -> Result<()> {
        domain.simplify(1);
        let axis = domain.rank() - 1;
        if domain.stride(0, axis) < 0 && domain.finest_axis(0) == Some(axis) {
            // The lines of a reversed scan then follow one another as its elements do.
            (0..axis).for_each(|other| domain.flip(other));
        }
        let spaces = self.spaces(recorder);
        recorder.admit_split(&domain, &spaces)?;
        split(domain, &spaces).holding([axis]).try_for_each(|piece| self.record_lines(recorder, piece.domain))
    }

    fn spaces(&self, recorder: &Recorder) -> SmallVec<[Space; 4]> {
        std::iter::once(&self.dst).chain(self.inputs).map(|place| place.space(&recorder.profile)).collect()
    }

    /// Records whole lines, which may cross windows.
    fn record_lines(&self, recorder: &Recorder, domain: Domain) -> Result<()> {
        let axis = domain.rank() - 1;
        let spaces = self.spaces(recorder);
        let pieces = || split(domain.clone(), &spaces);
        let mut cuts: Vec<usize> =
            pieces().map(|piece| piece.start[axis]).chain([domain.shape[axis]]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let longest = cuts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(1);
        let policy = self.policy(recorder, &domain);
        // One section's totals must lie in one window, even where a line's do not.
        let most_slots = recorder.profile.tiling_window() as u64 / self.monoid.stored_bytes();
        let chunk_len = self
            .chunk_len(policy, recorder.profile.cores(), &domain, longest as u64)
            .max((longest as u64).div_ceil(most_slots).next_multiple_of(policy.step()));
        let chunks = longest.div_ceil(chunk_len as usize);
        let sweep =
            |domain, totals, is_down| Sweep { scan: *self, policy, domain, chunk_len, totals, is_down };
        if cuts.len() == 2 && chunks == 1 {
            return pieces().try_for_each(|piece| sweep(piece.domain, None, true).record(recorder));
        }

        let slots = if cuts.len() == 2 { chunks } else { chunks.next_power_of_two() };
        let mut shape = domain.shape.clone();
        shape[axis] = slots * (cuts.len() - 1);
        let words = elements(&shape).saturating_mul(self.monoid.words().into());
        if !recorder.has_scratch_for(words, DType::U32)
            && let Some(halves) = domain.halves(0..axis)
        {
            return halves.into_iter().try_for_each(|half| self.record_lines(recorder, half));
        }
        let totals = recorder.scratch_view(&[words as usize], DType::U32)?;
        let slot_box = Domain::new(&shape, [policy.totals_access(&shape).scaled(self.monoid.words())]);
        if cuts.len() > 2 {
            // Short sections leave slots unused, which must hold the identity.
            fill(recorder, &totals, 0)?;
        }
        let sweep_all = |is_down| {
            pieces()
                .flat_map(|piece| sections(piece, &cuts, slots, slot_box.accesses[0].clone()))
                .try_for_each(|domain| sweep(domain, Some(totals.place), is_down).record(recorder))
        };
        sweep_all(false)?;
        let in_place =
            Lines { exclusive: true, merges: true, dst: totals.place, inputs: &[totals.place], ..*self };
        in_place.record(recorder, slot_box.with_operands(&[0, 0]))?;
        sweep_all(true)
    }
}

/// Cuts `piece` at every one of `cuts`. Each section gains a last access, to its first total.
fn sections(piece: Piece, cuts: &[usize], slots: usize, totals: Access) -> impl Iterator<Item = Domain> {
    let axis = piece.domain.rank() - 1;
    let start = piece.start[axis];
    let [first, end] =
        [start, start + piece.domain.shape[axis]].map(|at| cuts.partition_point(|&cut| cut < at));
    (first..end).map(move |section| {
        let mut domain = piece.domain.narrowed(axis, cuts[section] - start..cuts[section + 1] - start);
        let index = piece.start[..axis].iter().copied().chain([section * slots]);
        let offset = index.zip(&totals.strides).map(|(at, &stride)| at as u64 * stride as u64).sum();
        domain.accesses.push(Access { offset, strides: totals.strides.clone() });
        domain
    })
}
