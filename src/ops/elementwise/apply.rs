//! Applies a formula to every element: in one kernel if it fits, and otherwise in parts.

use smallvec::SmallVec;

use super::crossed::Crossed;
use super::map::Map;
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
    let is_whole = fits(&domain, &spaces);
    let copy = |to: Place, from: Place, block| {
        let bits = Formula::of_input(to.as_bits().dtype.accumulator());
        apply(recorder, &bits, to.as_bits(), &[from.as_bits()], block)
    };
    let apply_to = |inputs: &[Place], part| apply(recorder, formula, dst, inputs, part);
    if !is_whole {
        let crossed = Crossed { inputs, spaces: &spaces };
        if let Some(pieces) = crossed.pieces_in_blocks(&domain) {
            recorder.admit_count(pieces)?;
            return crossed.record(recorder, domain, &copy, &apply_to);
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
        let map = Map::new(formula, dst, inputs);
        return match map.regrouped(recorder, &domain) {
            Some(regrouped) => regrouped.record(recorder, inputs, &copy, &apply_to),
            None => map.record(recorder, domain, (!is_whole).then_some(&spaces)),
        };
    }
    Parts::of(formula, room, inputs, &domain).record(recorder, dst, inputs, &domain)
}
