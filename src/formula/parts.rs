//! Where to cut a formula that is too much for one kernel, so that its parts are quick to build.

use std::rc::Rc;

use foldhash::HashSet;

use super::cut::cut;
use super::part::{Feed, Part};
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
/// What a kernel takes to build apart from its formula, and what each operand adds, in the same unit.
const KERNEL_OVERHEAD: u32 = 60;
const INPUT_OVERHEAD: u32 = 30;

pub(crate) struct Parts {
    pub parts: Vec<Part>,
    /// The limits that the parts were cut to fit, and which inputs shared a binding.
    cut_for: (Room, Vec<usize>),
    /// How many slots they use of 4 bytes, and of 8.
    pub slots: [u64; 2],
}

impl Parts {
    /// The longest parts of `formula` that keep to the budget. `domain` has the first output's access, and then one for
    /// each input. Inputs that have the same number in `bindings` can share a binding.
    pub fn of(
        formula: &Formula,
        room: Room,
        bindings: Vec<usize>,
        inputs: &[Place],
        domain: &Domain,
    ) -> Rc<Self> {
        let cut_for = (room, bindings);
        if let Some(known) = formula.parts.borrow().as_ref().filter(|known| known.cut_for == cut_for) {
            return known.clone();
        }
        let (mut parts, mut slots, mut build_cost) = (Vec::new(), [0; 2], u32::MAX);
        for length in PART_LENGTHS {
            if build_cost > BUILD_BUDGET {
                (parts, slots) = cut(formula, room.with_instructions(length), &cut_for.1);
                build_cost = cost_to_build(&parts, inputs, domain);
            }
        }
        parts.iter_mut().for_each(|part| part.formula.most_copies = Some(BUILD_BUDGET / build_cost));
        let own = Rc::new(Self { parts, cut_for, slots: slots.map(u64::from) });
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
        .map(|part| {
            KERNEL_OVERHEAD
                + INPUT_OVERHEAD * (part.feeds.len() + part.formula.more_results) as u32
                + part.formula.instructions
        })
        .sum()
}
