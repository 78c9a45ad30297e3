//! Runs the parts of a formula that has been cut, with the values between them in one buffer of scratch.

use super::map::Map;
use crate::formula::{Feed, Part, Parts, Sink, SpillSlot};
use crate::kernel::{Place, Recorder};
use crate::layout::{Access, Domain};
use crate::{DType, Result};

/// A slot starts at a multiple of this many elements, which keeps its vectors aligned.
const SLOT_ALIGN: u64 = 8;

impl Map<'_> {
    pub(super) fn record_parts(&self, recorder: &Recorder, parts: &Parts, domain: &Domain) -> Result<()> {
        let pieces = scratch_bytes(parts, domain).div_ceil(recorder.profile.scratch());
        recorder.admit_count(pieces.saturating_mul(parts.parts.len() as u64))?;
        self.record_parts_of_piece(recorder, parts, domain)
    }

    /// Runs all the parts on one piece before the next, so that scratch is needed for just one.
    fn record_parts_of_piece(&self, recorder: &Recorder, parts: &Parts, domain: &Domain) -> Result<()> {
        let (bytes, outermost) =
            (scratch_bytes(parts, domain), (0..domain.rank()).find(|&axis| domain.shape[axis] > 1));
        if !recorder.has_scratch_for(bytes, DType::U8)
            && let Some(halves) = domain.halves(outermost.into_iter())
        {
            return halves.iter().try_for_each(|half| self.record_parts_of_piece(recorder, parts, half));
        }
        let (scratch, len) =
            (Place { shares_binding: true, ..recorder.scratch(bytes, DType::U8) }, slot_len(domain));
        let dense = Access::dense(&domain.shape, |_| true);
        let in_slot = |SpillSlot { is_wide, index }: SpillSlot, dtype: DType| {
            // The wide slots come first, and each takes the room of two others.
            let before = u64::from(index) + if is_wide { 0 } else { 2 * parts.slots[1] };
            (Place { dtype, ..scratch }, Access { offset: before * len, ..dense.clone() })
        };
        let operands = Vec::from_iter(self.places().zip(domain.accesses.iter().cloned()));
        let outputs = Vec::from_iter(self.outputs().map(|(operand, _)| operand));
        for Part { formula, feeds, sinks, runs } in &parts.parts {
            let mut written = sinks.iter().zip(formula.result_kinds()).map(|(sink, kind)| match *sink {
                Sink::Result(result) => operands[outputs[result]].clone(),
                Sink::Slot(slot) => in_slot(slot, kind),
            });
            let read = feeds.iter().zip(formula.input_kinds()).map(|(feed, kind)| match *feed {
                Feed::Input(input) => operands[1 + input].clone(),
                Feed::Slot(slot) => in_slot(slot, kind),
            });
            let (places, accesses): (Vec<_>, Vec<_>) =
                written.next().into_iter().chain(read).chain(written).unzip();
            let (map, own) = (Map::of_operands(formula, &places), Domain::new(&domain.shape, accesses));
            recorder.repeating(*runs, || map.apply(recorder, own))?;
        }
        Ok(())
    }
}

fn slot_len(domain: &Domain) -> u64 {
    let elements = domain.elements();
    if elements < SLOT_ALIGN { elements } else { elements.next_multiple_of(SLOT_ALIGN) }
}

fn scratch_bytes(parts: &Parts, domain: &Domain) -> u64 {
    slot_len(domain).saturating_mul(4 * parts.slots[0] + 8 * parts.slots[1])
}
