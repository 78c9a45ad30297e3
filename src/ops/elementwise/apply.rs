//! Applies a formula to every element: in one kernel if it fits, and otherwise in parts.

use smallvec::SmallVec;

use super::map::Map;
use super::staged_transpose::staged_pieces;
use crate::Result;
use crate::formula::{Formula, Parts, Room};
use crate::kernel::{Place, Recorder};
use crate::layout::{Access, Domain};
use crate::plan::{Space, fits, split};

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
