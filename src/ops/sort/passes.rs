//! Plans a sort: its algorithm, how many lines it takes at a time, and which operands are staged in dense scratch.

use super::sorting::{SRC, Sorting};
use crate::kernel::{Recorder, View};
use crate::ops::elementwise::copy_view;
use crate::plan::{fits, split};
use crate::{DType, Result};

/// Up to this many elements, strided lines are read in place, since a workgroup's neighbouring lines share sectors.
const MAX_STRIDED_LEN: usize = 32;

impl Sorting {
    pub fn record(&self, recorder: &Recorder) -> Result<()> {
        if let Some(shift) = self.block_shift() {
            return self.record_top_k(recorder, shift);
        }
        if self.tile(&recorder.profile).is_none() {
            recorder
                .admit_count(self.lines().min(self.src.layout.elements() / recorder.profile.scratch()))?;
            return self.record_lines(recorder);
        }
        let (axis, spaces) = (self.axis(), self.spaces(&recorder.profile));
        if fits(&self.domain(), &spaces) {
            return self.record_lines(recorder);
        }
        let pieces = || split(self.domain(), &spaces).holding([axis, axis + 1]);
        recorder.admit(pieces())?;
        pieces().try_for_each(|piece| {
            let own = |axis: usize| piece.start[axis]..piece.start[axis] + piece.domain.shape[axis];
            (0..axis).fold(self.clone(), |part, axis| part.narrowed(axis, own(axis))).record_lines(recorder)
        })
    }

    fn record_lines(&self, recorder: &Recorder) -> Result<()> {
        let staged = self.operands().map(|view| view.is_some_and(|view| self.is_staged(recorder, view)));
        let tile = self.tile(&recorder.profile);
        let words = match tile {
            Some(_) if !staged.contains(&true) => 0,
            Some(_) => 2,
            None => self.record_words().max(2),
        };
        let outermost = (0..self.axis()).find(|&axis| self.src.shape()[axis] > 1);
        if let Some(axis) = outermost
            && !recorder.has_scratch_for(self.src.layout.elements() * u64::from(words), DType::U32)
        {
            let len = self.src.shape()[axis];
            return [0..len / 2, len / 2..len]
                .into_iter()
                .try_for_each(|half| self.narrowed(axis, half).record_lines(recorder));
        }

        let staging = |operand: usize| match self.operands()[operand] {
            Some(view) if staged[operand] => recorder.scratch_view(view.shape(), view.place.dtype).map(Some),
            view => Ok(view.cloned()),
        };
        let src = staging(SRC)?.unwrap_or_else(|| self.src.clone());
        let dense = Self { order: self.order, src, values: staging(0)?, indices: staging(1)? };
        if staged[SRC] {
            copy_view(recorder, &dense.src, &self.src)?;
        }
        match tile {
            Some(tile) => dense.launch_merge_sort(recorder, tile)?,
            None => dense.record_radix(recorder)?,
        }
        (0..SRC).try_for_each(|output| match (self.operands()[output], dense.operands()[output]) {
            (Some(own), Some(written)) if staged[output] => copy_view(recorder, own, written),
            _ => Ok(()),
        })
    }

    /// Whether an operand goes through a dense copy, because its lines are strided or it spans windows. The radix sort
    /// of a single line needs no copy for the latter, since it goes window by window.
    fn is_staged(&self, recorder: &Recorder, view: &View) -> bool {
        let (profile, axis) = (&recorder.profile, self.axis());
        let is_strided = view.layout.strides[axis].abs() > 1 && view.shape()[axis] > MAX_STRIDED_LEN;
        let spans_windows = view.place.space(profile).window_of(view.layout.reach()).is_none();
        (is_strided && !profile.is_small(view.layout.elements()))
            || (spans_windows && (self.tile(profile).is_some() || self.lines() > 1))
    }
}
