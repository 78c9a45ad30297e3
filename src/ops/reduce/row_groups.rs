//! Vectorises the reduction of a few interleaved lines, such as an image's channels, by reading several rows as one.

use super::fold::Fold;
use super::lines::Lines;
use crate::Result;
use crate::kernel::Recorder;
use crate::layout::Domain;

/// The rows in a group. Eight rows of any width have a multiple of eight elements, and so are whole vectors.
const GROUP_ROWS: usize = 8;

impl Fold<'_> {
    /// Whether long lines of 8- or 16-bit elements run across memory, in contiguous rows that are not whole vectors.
    pub(super) fn should_group_rows(&self, recorder: &Recorder, lines: &Lines) -> bool {
        let (domain, width) = (&lines.domain, lines.domain.shape[lines.kept - 1]);
        let strides = [lines.kept - 1, domain.rank() - 1].map(|axis| domain.stride(1, axis));
        matches!(self.inputs, [input] if input.dtype.size() <= 2)
            && !self.numbers_elements()
            && strides == [1, width as i64]
            && !width.is_multiple_of(GROUP_ROWS)
            && lines.row_len() >= 64 * GROUP_ROWS as u64
            && !recorder.profile.is_small(domain.elements() / 16)
            && self.has_scratch_for(recorder, lines, GROUP_ROWS as u64 + 1)
    }

    /// Each row of a group is reduced into a slot of its own. The rows after the last whole group share one more.
    pub(super) fn record_row_groups(&self, recorder: &Recorder, lines: &Lines) -> Result<()> {
        let (inner, len) = (lines.domain.rank() - 1, lines.row_len() as usize);
        let (whole, left) = (len / GROUP_ROWS, len % GROUP_ROWS);
        self.through_states(recorder, lines, (GROUP_ROWS + left.min(1)) as u64, |fold, access| {
            let mut domain = Domain::new(&lines.domain.shape, [access, lines.domain.accesses[1].clone()]);
            if left > 0 {
                let mut rest = domain.narrowed(inner, len - left..len);
                rest.accesses[0].offset = GROUP_ROWS as u64 * fold.slot_stride as u64;
                fold.record(recorder, rest, lines.reduced().collect())?;
            }
            let row = domain.stride(1, inner);
            (domain.shape[inner], domain.accesses[1].strides[inner]) = (whole, row * GROUP_ROWS as i64);
            domain.shape.push(GROUP_ROWS);
            domain.accesses[0].strides.push(fold.slot_stride);
            domain.accesses[1].strides.push(row);
            fold.record(recorder, domain, lines.reduced().collect())
        })
    }
}
