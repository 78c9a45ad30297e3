//! Where to cut a formula that is too much for one kernel, so that its parts are quick to build.

use std::rc::Rc;

use foldhash::HashSet;

use super::cut::{Feed, Part, cut};
use super::room::{MAX_INSTRUCTIONS, Room};
use super::steps::Formula;
use crate::kernel::Place;
use crate::layout::Domain;

/// The lengths of part to try, in instructions. Long parts move the least memory, and short ones are the likeliest to
/// repeat, and so to share a kernel. At the last, each step is a part, and builds as it would have alone.
const PART_LENGTHS: [u32; 5] = [MAX_INSTRUCTIONS, 1024, 256, 64, 0];
/// What all the different kernels of one formula may take to build, in instructions. On lavapipe, which is the slowest
/// at it, each takes about half a millisecond.
const BUILD_BUDGET: u32 = 5000;
/// What a kernel takes to build apart from its formula, and what each of its inputs adds, in the same unit.
const KERNEL_OVERHEAD: u32 = 60;
const INPUT_OVERHEAD: u32 = 30;
/// How many tensors of scratch the parts' values may fill between them.
const SCRATCH_TENSORS: u64 = 4;

pub(crate) struct Parts {
    pub parts: Vec<Part>,
    /// The limits that the parts were cut to fit.
    room: Room,
    /// The bytes of scratch for each element, as counted against the bound on one tensor of scratch.
    pub scratch_bytes: u64,
}

impl Parts {
    /// The longest parts of `formula` that keep to the budget. `domain` has the output's access, and one for each input.
    pub fn of(formula: &Formula, room: Room, inputs: &[Place], domain: &Domain) -> Rc<Self> {
        if let Some(known) = formula.parts.borrow().as_ref().filter(|known| known.room == room) {
            return known.clone();
        }
        let (mut parts, mut build_cost) = (Vec::new(), u32::MAX);
        for length in PART_LENGTHS {
            if build_cost > BUILD_BUDGET {
                parts = cut(formula, room.with_instructions(length));
                build_cost = cost_to_build(&parts, inputs, domain);
            }
        }
        parts.iter_mut().for_each(|part| part.formula.most_copies = Some(BUILD_BUDGET / build_cost));
        let own = Rc::new(Self { scratch_bytes: scratch_bytes(&parts), parts, room });
        formula.parts.replace(Some(own.clone()));
        own
    }
}

/// Parts share a kernel if they have the same steps, and read their inputs in the same way.
fn cost_to_build(parts: &[Part], inputs: &[Place], domain: &Domain) -> u32 {
    let reading = |feed: &Feed| {
        let &Feed::Input(input) = feed else { return None };
        let (place, lanes) = (inputs[input], 16 / inputs[input].dtype.size() as u32);
        Some((place.dtype, place.fetch(domain, input + 1, domain.rank() - 1, lanes) as u8))
    };
    let mut seen = HashSet::default();
    let different = parts
        .iter()
        .filter(|part| seen.insert((&part.formula.steps, Vec::from_iter(part.feeds.iter().map(reading)))));
    different
        .map(|part| KERNEL_OVERHEAD + INPUT_OVERHEAD * part.feeds.len() as u32 + part.formula.instructions())
        .sum()
}

fn scratch_bytes(parts: &[Part]) -> u64 {
    let mut last_read = vec![0; parts.len()];
    for (reader, part) in parts.iter().enumerate() {
        for feed in &part.feeds {
            if let &Feed::Part(written) = feed {
                last_read[written] = reader;
            }
        }
    }
    let live_at = |now| last_read[..=now].iter().filter(|&&last| last >= now).count() as u64;
    let most_live = (0..parts.len()).map(live_at).max().unwrap_or(1);
    let widest = parts.iter().map(|part| part.formula.result_kind().bytes()).max().unwrap_or(4);
    widest * most_live.div_ceil(SCRATCH_TENSORS)
}
