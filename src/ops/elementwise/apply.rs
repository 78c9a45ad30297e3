//! Applies a formula to every element: in one kernel if it fits, and otherwise in parts.

use foldhash::HashSet;
use smallvec::SmallVec;

use super::map::Map;
use super::staged_transpose::staged_pieces;
use crate::Result;
use crate::formula::{Formula, Parts, Room};
use crate::kernel::{Place, Recorder, SharedBindings};
use crate::layout::Domain;
use crate::plan::{Space, fits, split};

/// A part is cut again if it is one iteration of a loop, or if its views share bindings in another way. That ends
/// well before this depth.
const MAX_CUTS: u8 = 16;

/// `domain` has the access of `dst`, and then one for each of `inputs`.
pub(crate) fn apply(
    recorder: &Recorder,
    formula: &Formula,
    dst: Place,
    inputs: &[Place],
    domain: Domain,
) -> Result<()> {
    Map::new(formula, dst, inputs).apply(recorder, domain)
}

impl Map<'_> {
    pub fn apply(&self, recorder: &Recorder, mut domain: Domain) -> Result<()> {
        domain.simplify(0);
        let (formula, profile) = (self.fused.formula, &recorder.profile);
        let spaces: SmallVec<[Space; 4]> = self.places().map(|place| place.space(profile)).collect();
        let is_one_piece = fits(&domain, &spaces);
        if !is_one_piece {
            if let (Some(pieces), []) = (staged_pieces(&domain, &spaces), self.more_outputs) {
                recorder.admit_count(pieces)?;
                return self.record_staged(recorder, domain, &spaces);
            }
            recorder.admit(split(domain.clone(), &spaces))?;
        }

        let room = Room::new(profile, domain.rank());
        let bound_inputs =
            (1..=self.fused.inputs.len()).filter(|&operand| !self.is_in_place(&domain, operand));
        if room.holds_elementwise(formula, bound_inputs.count() + self.more_outputs.len()) {
            if is_one_piece && profile.is_small(domain.elements()) {
                return self.launch_piece(recorder, domain);
            }
            return match self.row_groups(recorder, &domain) {
                Some(groups) => self.record_replicated(recorder, &groups),
                None => self.record(recorder, domain, (!is_one_piece).then_some(&spaces)),
            };
        }

        // Views of one tensor can share a binding, but only a single piece shows which lie close enough.
        let sharing =
            Vec::from_iter(self.fused.inputs.iter().map(|&place| Place { shares_binding: true, ..place }));
        let mut buffers = HashSet::default();
        if !is_one_piece && !self.places().all(|place| buffers.insert(place.buffer)) {
            return split(domain, &spaces).try_for_each(|piece| self.apply(recorder, piece.domain));
        }
        let shared = Map { more_outputs: self.more_outputs, ..Map::new(formula, self.dst, &sharing) };
        let (count, owners) = shared.bindings(recorder, &domain);
        if is_one_piece && room.holds_elementwise(formula, count - 1) {
            return shared.launch_piece(recorder, domain);
        }
        // The cutter counts by the same owners, and never fewer bindings, so each part is smaller than this formula.
        if formula.cuts > MAX_CUTS {
            return Err(recorder.broke("cutting a formula makes it smaller"));
        }
        self.record_parts(recorder, &Parts::of(formula, room, owners, self.fused.inputs, &domain), &domain)
    }

    /// Whether this input is an output too, and so is read through that output's own binding.
    fn is_in_place(&self, domain: &Domain, operand: usize) -> bool {
        let (input, access) = (self.fused.inputs[operand - 1], &domain.accesses[operand]);
        self.outputs().any(|(output, place)| input.is_in_place(access, &place, &domain.accesses[output]))
    }

    /// How many bindings its operands take in a single piece, and for each input the operand whose binding it shares.
    fn bindings(&self, recorder: &Recorder, domain: &Domain) -> (usize, Vec<usize>) {
        let (mut shared, mut count) = (SharedBindings::default(), 0);
        let mut owner_of = |operand: usize, place: Place| {
            let owner = shared.plan(&recorder.profile, place, domain, operand);
            count += usize::from(owner == operand);
            owner
        };
        self.outputs().for_each(|(operand, place)| _ = owner_of(operand, place));
        let inputs = (1..).zip(self.fused.inputs);
        let owners = inputs
            .map(
                |(operand, &place)| {
                    if self.is_in_place(domain, operand) { operand } else { owner_of(operand, place) }
                },
            )
            .collect();
        (count, owners)
    }
}
