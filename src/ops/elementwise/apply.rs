//! Applies a formula to every element: in one kernel if it fits, and otherwise in parts.

use smallvec::SmallVec;

use super::map::Map;
use super::staged_transpose::staged_pieces;
use crate::formula::{Feed, Formula, Part, Parts, Room};
use crate::kernel::{Place, Recorder};
use crate::layout::{Access, Domain};
use crate::plan::{Space, fits, split};
use crate::{DType, Result};

/// `domain` has the access of `dst`, and then one for each of `inputs`.
pub(crate) fn apply(
    recorder: &Recorder,
    formula: &Formula,
    dst: Place,
    inputs: &[Place],
    mut domain: Domain,
) -> Result<()> {
    domain.simplify(0);
    let places = std::iter::once(&dst).chain(inputs);
    let spaces: SmallVec<[Space; 4]> = places.map(|place| place.space(&recorder.profile)).collect();
    let (map, is_one_piece) = (Map::new(formula, dst, inputs), fits(&domain, &spaces));
    if !is_one_piece {
        if let Some(pieces) = staged_pieces(&domain, &spaces) {
            recorder.admit_count(pieces)?;
            return map.record_staged(recorder, domain, &spaces);
        }
        recorder.admit(split(domain.clone(), &spaces))?;
    }

    let is_in_place = |(place, access): &(&Place, &Access)| {
        (place.buffer, place.dtype.size(), *access) == (dst.buffer, dst.dtype.size(), &domain.accesses[0])
    };
    let room = Room::new(&recorder.profile, domain.rank());
    // An input that is the output is read through the output's binding.
    let unbound = inputs.iter().zip(&domain.accesses[1..]).filter(is_in_place).count();
    if room.with_more_inputs(unbound).holds(formula.steps.iter()) {
        return match map.row_groups(recorder, &domain) {
            Some(groups) => map.record_replicated(recorder, &groups),
            None => map.record(recorder, domain, (!is_one_piece).then_some(&spaces)),
        };
    }
    Parts::of(formula, room, inputs, &domain).record(recorder, dst, inputs, &domain)
}

impl Parts {
    fn record(&self, recorder: &Recorder, dst: Place, inputs: &[Place], domain: &Domain) -> Result<()> {
        let pieces =
            domain.elements().saturating_mul(self.scratch_bytes).div_ceil(recorder.profile.scratch());
        recorder.admit_count(pieces.saturating_mul(self.parts.len() as u64))?;
        self.record_piece(recorder, dst, inputs, domain)
    }

    /// Runs all the parts on one piece before the next, so that scratch is needed for just one.
    fn record_piece(&self, recorder: &Recorder, dst: Place, inputs: &[Place], domain: &Domain) -> Result<()> {
        let outermost = (0..domain.rank()).find(|&axis| domain.shape[axis] > 1);
        if !recorder.has_scratch_for(domain.elements().saturating_mul(self.scratch_bytes), DType::U8)
            && let Some(halves) = domain.halves(outermost.into_iter())
        {
            return halves.iter().try_for_each(|half| self.record_piece(recorder, dst, inputs, half));
        }
        let dense = Access::dense(&domain.shape, |_| true);
        let mut stored = Vec::<Place>::new();
        for (index, Part { formula, feeds }) in self.parts.iter().enumerate() {
            let (dst, access) = match index + 1 == self.parts.len() {
                true => (dst, &domain.accesses[0]),
                false => (recorder.scratch(domain.elements(), formula.result_kind()), &dense),
            };
            let source = |feed: &Feed| match *feed {
                Feed::Input(input) => (inputs[input], domain.accesses[input + 1].clone()),
                Feed::Part(part) => (stored[part], dense.clone()),
            };
            let (inputs, accesses): (Vec<_>, Vec<_>) = feeds.iter().map(source).unzip();
            let own = Domain::new(&domain.shape, std::iter::once(access.clone()).chain(accesses));
            apply(recorder, formula, dst, &inputs, own)?;
            stored.push(dst);
        }
        Ok(())
    }
}
