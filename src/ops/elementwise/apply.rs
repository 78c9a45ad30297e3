//! Applies a formula to every element: in one kernel if it fits, and otherwise in parts.

use smallvec::SmallVec;

use super::crossed::Crossed;
use super::cut::{Feed, Part, Room, cut};
use super::formula::Formula;
use super::map::Map;
use crate::kernel::{Place, Recorder};
use crate::layout::{Access, Domain};
use crate::plan::{Space, fits, split};
use crate::{DType, Result};

/// How many tensors of scratch the parts' values may fill between them.
const SCRATCH_TENSORS: u64 = 4;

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
    let parts = Parts::new(cut(formula, room), dst, inputs);
    let pieces = domain.elements().saturating_mul(parts.scratch_bytes).div_ceil(recorder.profile.scratch());
    recorder.admit_count(pieces.saturating_mul(parts.parts.len() as u64))?;
    parts.record(recorder, &domain)
}

struct Parts<'a> {
    parts: Vec<Part>,
    dst: Place,
    inputs: &'a [Place],
    /// What each element counts for against the bound on one tensor of scratch.
    scratch_bytes: u64,
}

impl<'a> Parts<'a> {
    fn new(parts: Vec<Part>, dst: Place, inputs: &'a [Place]) -> Self {
        let mut last_read = vec![0; parts.len()];
        for (reader, feed) in
            parts.iter().enumerate().flat_map(|(at, part)| part.feeds.iter().map(move |feed| (at, feed)))
        {
            if let &Feed::Part(written) = feed {
                last_read[written] = reader;
            }
        }
        let held_at = |now| last_read[..=now].iter().filter(|&&last| last >= now).count() as u64;
        let most_held = (0..parts.len()).map(held_at).max().unwrap_or(1);
        let widest = parts.iter().map(|part| part.formula.result_kind().bytes()).max().unwrap_or(4);
        Self { parts, dst, inputs, scratch_bytes: widest * most_held.div_ceil(SCRATCH_TENSORS) }
    }

    /// Runs all the parts on one piece before the next, so that scratch is needed for just one.
    fn record(&self, recorder: &Recorder, domain: &Domain) -> Result<()> {
        let outermost = (0..domain.rank()).find(|&axis| domain.shape[axis] > 1);
        if !recorder.has_scratch_for(domain.elements().saturating_mul(self.scratch_bytes), DType::U8)
            && let Some(halves) = domain.halves(outermost.into_iter())
        {
            return halves.iter().try_for_each(|half| self.record(recorder, half));
        }
        let dense = Access::dense(&domain.shape, |_| true);
        let mut stored = Vec::<Place>::new();
        for (index, Part { formula, feeds }) in self.parts.iter().enumerate() {
            let (dst, access) = match index + 1 == self.parts.len() {
                true => (self.dst, &domain.accesses[0]),
                false => (recorder.scratch(domain.elements(), formula.result_kind()), &dense),
            };
            let source = |feed: &Feed| match *feed {
                Feed::Input(input) => (self.inputs[input], domain.accesses[input + 1].clone()),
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
