//! Narrow lines that run across memory, such as an image's channels, read in whole vectors.

use super::fold::Fold;
use super::lines::Lines;
use crate::Result;
use crate::kernel::Recorder;
use crate::layout::Domain;

/// So many rows of any length are whole vectors.
const ROWS_ABREAST: usize = 8;

impl Fold<'_> {
    /// Whether narrow lines run across memory, in rows that follow one another but are no whole vectors.
    pub(super) fn has_thin_rows(&self, recorder: &Recorder, lines: &Lines) -> bool {
        let (domain, width) = (&lines.domain, lines.domain.shape[lines.kept - 1]);
        let strides = [lines.kept - 1, domain.rank() - 1].map(|axis| domain.stride(1, axis));
        matches!(self.inputs, [input] if input.dtype.size() <= 2)
            && !self.numbers_elements()
            && strides == [1, width as i64]
            && !width.is_multiple_of(ROWS_ABREAST)
            && lines.row_len() >= 64 * ROWS_ABREAST as u64
            && !recorder.profile.is_small(domain.elements() / 16)
            && self.has_scratch_for(recorder, lines, ROWS_ABREAST as u64 + 1)
    }

    /// Reads several thin rows as one, which is whole vectors. Each row of it has a slot, as do those left over.
    pub(super) fn record_rows_abreast(&self, recorder: &Recorder, lines: &Lines) -> Result<()> {
        let (inner, len) = (lines.domain.rank() - 1, lines.row_len() as usize);
        let (whole, left) = (len / ROWS_ABREAST, len % ROWS_ABREAST);
        self.through_states(recorder, lines, (ROWS_ABREAST + left.min(1)) as u64, |fold, access| {
            let mut domain = Domain::new(&lines.domain.shape, [access, lines.domain.accesses[1].clone()]);
            if left > 0 {
                let mut rest = domain.narrowed(inner, len - left..len);
                rest.accesses[0].offset = ROWS_ABREAST as u64 * fold.slot_stride as u64;
                fold.record(recorder, rest, lines.reduced().collect())?;
            }
            let row = domain.stride(1, inner);
            (domain.shape[inner], domain.accesses[1].strides[inner]) = (whole, row * ROWS_ABREAST as i64);
            domain.shape.push(ROWS_ABREAST);
            domain.accesses[0].strides.push(fold.slot_stride);
            domain.accesses[1].strides.push(row);
            fold.record(recorder, domain, lines.reduced().collect())
        })
    }
}
