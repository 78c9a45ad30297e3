//! Plans a reduction. A line is cut into sections where it leaves a window, and those into chunks for
//! parallelism. Each leaves its state in scratch, and those states are reduced in the same way. So the
//! order of all additions is fixed, and they form a shallow tree at any length.

use smallvec::SmallVec;

use super::fold::Fold;
use super::lines::Lines;
use super::teams::Teams;
use crate::formula::{Formula, Room};
use crate::kernel::Recorder;
use crate::layout::{Access, AxisSet, Domain};
use crate::ops::elementwise::apply;
use crate::plan::{Space, cut_for_windows, split};
use crate::{DType, Result};

/// The most elements of a line in one piece. Windows do not bound an axis that is broadcast.
const MAX_LEN: u64 = 1 << 30;
/// Where scratch is short, more sections than this are merged into this many. Taking fewer lines at a time instead
/// would launch every section again for each set of lines.
const FEW_SECTIONS: usize = 8;

impl Fold<'_> {
    /// `domain` has the accesses of `dst` and the inputs, and is not empty.
    pub fn record(&self, recorder: &Recorder, mut domain: Domain, reduced: AxisSet) -> Result<()> {
        // Many broadcast lines can share one piece, which would then never end.
        recorder.admit_count(domain.elements() / MAX_LEN)?;
        let numbers = Access::dense(&domain.shape, |axis| reduced.contains(axis));
        // Only argmax and argmin need row-major indices. The rest are numbered later, so that their axes can merge.
        let is_position = self.numbers_elements();
        domain.accesses.extend(is_position.then_some(numbers));
        let mut lines = Lines::new(domain, reduced, 1, self.inputs);
        if !is_position {
            lines.domain.accesses.push(Access::dense(&lines.domain.shape, |axis| axis >= lines.kept));
        }

        let places = std::iter::once(&self.dst).chain(self.inputs);
        let mut spaces: SmallVec<[Space; 4]> = places.map(|place| place.space(&recorder.profile)).collect();
        spaces.push(Space::at_most(MAX_LEN, 1));
        let room = Room::for_lines(&recorder.profile, lines.domain.rank());
        if self.formula.is_some_and(|formula| !room.holds(formula.steps.iter())) {
            // The formula's values will go through scratch, which this last operand stands for.
            lines.domain.accesses.push(lines.dense());
            spaces.push(Space::at_most(recorder.profile.scratch(), self.monoid.kind.bytes()));
        }
        recorder.admit_split(&lines.domain, &spaces)?;
        self.record_pieces(recorder, &lines, &spaces)
    }

    fn record_pieces(&self, recorder: &Recorder, lines: &Lines, spaces: &[Space]) -> Result<()> {
        split(lines.domain.clone(), spaces).holding(lines.reduced()).try_for_each(|piece| {
            let lines = lines.with(piece.domain);
            let Some((axis, _)) = cut_for_windows(&lines.domain, spaces) else {
                return self.record_piece(recorder, lines, spaces);
            };
            let others = (0..lines.domain.rank()).filter(|&other| other != axis);
            let sections = split(lines.domain.clone(), spaces).holding(others).map(|section| section.domain);
            let mut sections = Vec::from_iter(sections);
            if sections.len() > FEW_SECTIONS && !self.has_scratch_for(recorder, &lines, sections.len() as u64)
            {
                let (len, each) = (lines.domain.shape[axis], lines.domain.shape[axis].div_ceil(FEW_SECTIONS));
                let group = |first: usize| lines.domain.narrowed(axis, first..first + each.min(len - first));
                sections = (0..len).step_by(each).map(group).collect();
            }
            self.record_sections(recorder, &lines, sections, spaces)
        })
    }

    /// `sections` tile `lines`, and each has a part of every line.
    fn record_sections(
        &self,
        recorder: &Recorder,
        lines: &Lines,
        sections: Vec<Domain>,
        spaces: &[Space],
    ) -> Result<()> {
        if let Some(halves) = self.halves_for_scratch(recorder, lines, sections.len() as u64) {
            return halves.iter().try_for_each(|half| self.record_pieces(recorder, half, spaces));
        }
        self.through_states(recorder, lines, sections.len() as u64, |fold, access| {
            let mut spaces = SmallVec::<[Space; 4]>::from_slice(spaces);
            spaces[0] = fold.dst.space(&recorder.profile);
            sections.into_iter().zip(0..).try_for_each(|(mut section, slot)| {
                section.accesses[0] = Access { offset: slot * fold.slot_stride as u64, ..access.clone() };
                fold.record_pieces(recorder, &lines.with(section), &spaces)
            })
        })
    }

    fn record_piece(&self, recorder: &Recorder, mut lines: Lines, spaces: &[Space]) -> Result<()> {
        let numbers = self.inputs.len() + 1;
        if let (Some(formula), true) = (self.formula, spaces.len() > numbers + 1) {
            let stored = recorder.scratch(lines.domain.elements(), self.monoid.kind);
            lines.domain.accesses[numbers + 1] = lines.dense();
            let operands = Vec::from_iter([numbers + 1].into_iter().chain(1..numbers));
            apply(recorder, formula, stored, self.inputs, lines.domain.with_operands(&operands))?;
            let plain = Formula::of_input(self.monoid.kind);
            let spaces = [spaces[0], stored.space(&recorder.profile), spaces[numbers]];
            let lines = lines.with(lines.domain.with_operands(&[0, numbers + 1, numbers]));
            return Fold { formula: Some(&plain), inputs: &[stored], ..*self }
                .record_piece(recorder, lines, &spaces);
        }

        if self.should_group_rows(recorder, &lines) {
            return self.record_row_groups(recorder, &lines);
        }
        let teams = Teams::for_totals(self.reading(&recorder.profile, &lines), None);
        let chunks = teams.chunks(&lines);
        if chunks == 1 {
            return self.launch(recorder, &lines, teams);
        }
        if let Some(halves) = self.halves_for_scratch(recorder, &lines, chunks) {
            return halves.into_iter().try_for_each(|half| self.record_piece(recorder, half, spaces));
        }
        if !self.has_scratch_for(recorder, &lines, chunks)
            && let Some(halves) = lines.domain.halves(lines.reduced())
        {
            return self.record_sections(recorder, &lines, halves.into(), spaces);
        }
        self.through_states(recorder, &lines, chunks, |fold, access| {
            let mut lines = lines.clone();
            lines.domain.accesses[0] = access;
            fold.launch(recorder, &lines, teams)
        })
    }

    pub(super) fn has_scratch_for(&self, recorder: &Recorder, lines: &Lines, slots: u64) -> bool {
        recorder
            .has_scratch_for(lines.count().saturating_mul(slots * u64::from(self.monoid.words())), DType::U32)
    }

    /// The halves of `lines`, if `slots` states for each would take too much scratch.
    fn halves_for_scratch(&self, recorder: &Recorder, lines: &Lines, slots: u64) -> Option<[Lines; 2]> {
        if self.has_scratch_for(recorder, lines, slots) { None } else { lines.halves() }
    }

    /// Has `fill` write `slots` states for each line, and reduces those. It gets this reduction with the
    /// scratch as its output, and the access to each line's first slot.
    pub(super) fn through_states(
        &self,
        recorder: &Recorder,
        lines: &Lines,
        slots: u64,
        fill: impl FnOnce(Self, Access) -> Result<()>,
    ) -> Result<()> {
        let words = u64::from(self.monoid.words());
        let states = recorder.scratch(slots * lines.count() * words, DType::U32);
        let mut access =
            Access::dense(&lines.domain.shape, |axis| axis < lines.kept).scaled(self.monoid.words());
        // Each slot lies just outside the innermost axis of lines.
        access.strides[..lines.kept - 1].iter_mut().for_each(|stride| *stride *= slots as i64);
        let slot_stride = (lines.domain.shape[lines.kept - 1] as u64 * words) as i64;
        fill(Self { dst: states, keeps_states: true, slot_stride, ..*self }, access.clone())?;

        let domain = Domain::new(&lines.domain.shape, [lines.domain.accesses[0].clone(), access]);
        let mut domain = domain.with_axes(&Vec::from_iter(0..=lines.kept));
        (domain.shape[lines.kept], domain.accesses[1].strides[lines.kept]) = (slots as usize, slot_stride);
        let merge = Fold { formula: None, inputs: &[states], ..*self };
        merge.record(recorder, domain, AxisSet::from_iter([lines.kept]))
    }
}
