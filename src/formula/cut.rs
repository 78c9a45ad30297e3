//! Kernel fission: cuts a formula that is too large for one kernel into parts.
//!
//! Each part is a run of the formula's steps. The values that are live at a cut are spilled to slots, as a register
//! allocator would spill them. All the slots lie in one binding of scratch, so a part may take and leave dozens.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::part::{Feed, Part, PartBuilder, Sink, SpillSlot};
use super::room::{Footprint, MAX_INSTRUCTIONS, MAX_THREAD_WORK, Room};
use super::steps::Formula;
use crate::DType;
use crate::kernel::{Source, Step};

/// The parts in the order that they must run, and how many slots they use of 4 bytes and of 8.
/// Each step is computed in just one. Inputs that have the same number in `bindings` can share a binding.
pub(super) fn cut(whole: &Formula, room: Room, bindings: &[usize]) -> (Vec<Part>, [u32; 2]) {
    let mut cutter = Cutter::new(whole, room, bindings);
    let (units, mut next) = (cutter.units(), 0);
    while let Some(unit) = units.get(next) {
        let taken = if let Unit::LongLoop { steps, limit } = unit {
            cutter.add_long_loop(steps.clone(), *limit);
            1
        } else {
            let taken = cutter.best_cut(&units[next..]);
            cutter.add_part(&units[next..next + taken]);
            taken
        };
        next += taken;
    }
    (cutter.parts, cutter.slot_counts)
}

/// What cannot be cut.
enum Unit {
    /// One step, or a loop with its variables.
    Steps { steps: Range<usize>, loop_work: u64 },
    /// A loop that no kernel can finish. Its variables are units of their own.
    LongLoop { steps: Range<usize>, limit: u64 },
}

impl Unit {
    fn steps(&self) -> Range<usize> {
        let (Self::Steps { steps, .. } | Self::LongLoop { steps, .. }) = self;
        steps.clone()
    }
}

pub(super) struct Cutter<'a> {
    pub whole: &'a Formula,
    room: Room,
    bindings: &'a [usize],
    /// For each input and each scalar, its number among its own kind.
    pub numbers: Vec<usize>,
    is_used: Vec<bool>,
    /// For each step, the last that uses it.
    last_use: Vec<usize>,
    /// The slot of each value that is spilled now.
    pub slots: HashMap<usize, SpillSlot>,
    free_slots: Vec<SpillSlot>,
    /// How many slots there are of 4 bytes, and of 8.
    slot_counts: [u32; 2],
    parts: Vec<Part>,
}

/// A part that is being sized.
#[derive(Default)]
struct Tally {
    footprint: Footprint,
    /// The steps that it computes, and those that it reads.
    own: HashSet<usize>,
    read: HashSet<usize>,
    input_bindings: HashSet<usize>,
    reads_slots: bool,
    /// How many of its own values later steps need, and how many results it has.
    spills: usize,
    results: usize,
    /// How many more values are live at its end than at its start.
    growth: isize,
}

impl Tally {
    /// What it takes, if it spills so many values.
    fn footprint(&self, spills: usize) -> Footprint {
        let bindings = self.input_bindings.len() + self.results + usize::from(self.reads_slots || spills > 0);
        let mut footprint = self.footprint;
        // The first output is not counted.
        footprint.operands = (footprint.operands + self.results + spills).saturating_sub(1);
        footprint.bindings = bindings.saturating_sub(1);
        footprint
    }
}

impl<'a> Cutter<'a> {
    fn new(whole: &'a Formula, room: Room, bindings: &'a [usize]) -> Self {
        let (is_used, mut counts) = (whole.used_steps().to_vec(), [0, 0]);
        let number = |step: &Step| {
            let count = &mut counts[usize::from(step.source == Source::Scalar)];
            std::mem::replace(count, *count + usize::from(step.is_leaf()))
        };
        let mut last_use = Vec::from_iter(0..whole.steps.len());
        for (user, step) in whole.steps.iter().enumerate().filter(|&(user, _)| is_used[user]) {
            step.arguments().iter().for_each(|&argument| last_use[argument as usize] = user);
        }
        let (numbers, (slots, free_slots, slot_counts, parts)) =
            (whole.steps.iter().map(number).collect(), Default::default());
        Self { whole, room, bindings, numbers, is_used, last_use, slots, free_slots, slot_counts, parts }
    }

    /// Those of `steps` that a part computes.
    pub fn computed(&self, steps: Range<usize>) -> impl Iterator<Item = usize> {
        steps.filter(|&step| self.is_used[step] && !self.whole.steps[step].is_leaf())
    }

    fn units(&self) -> Vec<Unit> {
        let single = |step: usize| Unit::Steps { steps: step..step + 1, loop_work: 0 };
        let (mut units, mut next) = (Vec::new(), 0);
        for (steps, limit) in self.whole.loops() {
            let is_variable = |&step: &usize| self.whole.steps[step].source == Source::Variable;
            let first = (0..steps.start).rev().take_while(is_variable).last().unwrap_or(steps.start);
            let whole = Unit::Steps {
                steps: first..steps.end,
                loop_work: limit * self.whole.iteration_work(steps.clone()),
            };
            let mut alone = Tally::default();
            self.add(&mut alone, &whole);
            let fits = self.room.with_instructions(MAX_INSTRUCTIONS).admits(&alone.footprint(alone.spills));
            units.extend(self.computed(next..if fits { first } else { steps.start }).map(single));
            next = steps.end;
            units.push(if fits { whole } else { Unit::LongLoop { steps, limit } });
        }
        units.extend(self.computed(next..self.whole.steps.len()).map(single));
        units
    }

    fn add(&self, tally: &mut Tally, unit: &Unit) {
        let Unit::Steps { steps, loop_work } = unit else { return };
        tally.footprint.loop_work += loop_work;
        for index in self.computed(steps.clone()) {
            let step = &self.whole.steps[index];
            for (nth, argument) in step.arguments().iter().map(|&argument| argument as usize).enumerate() {
                let used = &self.whole.steps[argument];
                if !used.is_leaf()
                    && self.last_use[argument] == index
                    && !step.arguments()[..nth].contains(&(argument as u32))
                {
                    tally.growth -= 1;
                    tally.spills -= usize::from(tally.own.contains(&argument));
                }
                if !tally.own.contains(&argument) && tally.read.insert(argument) {
                    tally.footprint.add(&if used.is_leaf() {
                        *used
                    } else {
                        Step::new(Source::Input, &[], used.kind)
                    });
                    tally.input_bindings.extend(
                        (used.source == Source::Input).then(|| self.bindings[self.numbers[argument]]),
                    );
                    tally.reads_slots |= !used.is_leaf();
                }
            }
            tally.footprint.add(step);
            tally.own.insert(index);
            tally.results += usize::from(index >= self.whole.first_result());
            tally.spills += usize::from(self.last_use[index] > index);
            tally.growth += isize::from(self.last_use[index] > index);
        }
    }

    /// How many of `units` the next part takes. Of the longer runs that fit, it is the one that leaves the fewest
    /// values live. In a formula that repeats itself, that is the same point each time, and so the parts share a
    /// kernel.
    fn best_cut(&self, units: &[Unit]) -> usize {
        let (mut tally, mut cuts) = (Tally::default(), Vec::new());
        for (count, unit) in (1..).zip(units).take_while(|(_, unit)| matches!(unit, Unit::Steps { .. })) {
            self.add(&mut tally, unit);
            if !self.room.admits(&tally.footprint(0)) {
                break;
            }
            if self.room.admits(&tally.footprint(tally.spills)) {
                cuts.push((count, tally.growth));
            }
        }
        let longest = cuts.last().map_or(1, |&(count, _)| count);
        if !matches!(units.get(longest), Some(Unit::Steps { .. })) {
            return longest;
        }
        let longer = cuts.into_iter().filter(|&(count, _)| 2 * count > longest);
        longer.min_by_key(|&(count, growth)| (growth, Reverse(count))).map_or(1, |(count, _)| count)
    }

    fn add_part(&mut self, units: &[Unit]) {
        let end = units[units.len() - 1].steps().end;
        let steps = Vec::from_iter(units.iter().flat_map(|unit| self.computed(unit.steps())));
        let mut builder = PartBuilder::new(self);
        steps.iter().for_each(|&step| builder.compute(step));
        let first_result = self.whole.first_result();
        let kept = Vec::from_iter(
            steps.into_iter().filter(|&step| step >= first_result || self.last_use[step] >= end),
        );
        let values = Vec::from_iter(kept.iter().map(|&step| builder.value(step)));
        let mut part = builder.finish(&values);
        // A thread reads all its slots before it writes any, so a part may write those that it was the last to read.
        self.free_slots_before(end);
        for step in kept {
            part.sinks.push(match step.checked_sub(first_result) {
                Some(result) => Sink::Result(result),
                None => Sink::Slot(self.spill(step)),
            });
        }
        self.parts.push(part);
    }

    /// A part that updates the loop's variables in their slots, and runs many times. Each run is as many iterations as
    /// a thread may make, or a single iteration if one kernel cannot hold even that. An element that has stopped stays
    /// as it is.
    fn add_long_loop(&mut self, steps: Range<usize>, limit: u64) {
        let most = (MAX_THREAD_WORK / self.whole.iteration_work(steps.clone())).max(1);
        let fits = |part: &Part| {
            let binding =
                |feed: &Feed| if let Feed::Input(input) = *feed { Some(self.bindings[input]) } else { None };
            let input_bindings = HashSet::from_iter(part.feeds.iter().filter_map(binding)).len();
            self.room.with_instructions(MAX_INSTRUCTIONS).holds_elementwise(&part.formula, input_bindings)
        };
        let resumed = |iterations: u64, runs: u64| Part {
            runs,
            ..PartBuilder::new(self).resumed_loop(steps.clone(), iterations)
        };
        let parts = match resumed(most, limit / most) {
            whole if fits(&whole) => vec![whole, resumed(limit % most, (limit % most).min(1))],
            _ => vec![Part { runs: limit, ..PartBuilder::new(self).single_iteration(steps.clone()) }],
        };
        self.parts.extend(parts.into_iter().filter(|part| part.runs > 0));
        self.free_slots_before(steps.end);
    }

    fn free_slots_before(&mut self, end: usize) {
        self.free_slots
            .extend(self.slots.extract_if(|&step, _| self.last_use[step] < end).map(|(_, slot)| slot));
        self.free_slots.sort_unstable();
    }

    fn spill(&mut self, step: usize) -> SpillSlot {
        let is_wide = self.whole.steps[step].kind == DType::U64;
        let slot = match self.free_slots.iter().position(|slot| slot.is_wide == is_wide) {
            Some(free) => self.free_slots.remove(free),
            None => {
                let count = &mut self.slot_counts[usize::from(is_wide)];
                SpillSlot { is_wide, index: std::mem::replace(count, *count + 1) }
            }
        };
        self.slots.insert(step, slot);
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType::U32;

    /// Stands for any function: each result tells each argument and its place.
    fn evaluate(formula: &Formula, inputs: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let (mut inputs, mut scalars, mut values) =
            (inputs.into_iter(), formula.scalars.iter(), Vec::<u64>::new());
        for step in &formula.steps {
            let mix = |all: u64, &argument: &u32| {
                (all ^ values[argument as usize]).wrapping_mul(0x9e37_79b9).rotate_left(23)
            };
            values.push(match step.source {
                Source::Input => inputs.next().unwrap(),
                Source::Scalar => *scalars.next().unwrap(),
                Source::Copy => values[step.arguments()[0] as usize],
                _ => step.arguments().iter().fold(1, mix),
            });
        }
        values.split_off(formula.first_result())
    }

    #[test]
    fn parts_fit_and_compute_each_step_once() {
        let calls = |formula: &Formula| {
            formula.steps.iter().filter(|step| matches!(step.source, Source::Call { .. })).count()
        };
        for seed in 0..300 {
            let (mut random, mut whole) = (fastrand::Rng::with_seed(seed), Formula::default());
            let mut unused = vec![whole.input(U32)];
            let (len, costliest, results) =
                (random.usize(2..400), 1 << random.u32(1..12), random.usize(1..6));
            while whole.steps.len() < len || unused.len() > results {
                let is_ending = whole.steps.len() >= len;
                let argument = |_| match random.u32(..5) {
                    _ if is_ending => unused.pop().unwrap_or(0),
                    0 => whole.input(U32),
                    1 => whole.scalar(random.u64(..), U32),
                    2 => random.u32(..whole.steps.len() as u32),
                    _ => unused.pop().unwrap_or(0),
                };
                let arguments = Vec::from_iter((0..2 + seed % 2).map(argument));
                let call = Source::Call { name: "", class: U32, cost: random.u16(..costliest) };
                unused.push(whole.push(call, &arguments, U32));
            }
            whole.end_with(&unused);

            let room = Room {
                bindings: random.usize(3..10),
                rank: random.usize(3..=32),
                instructions: 8192,
                own_fields: 4,
                own_strides: 1,
            };
            let bindings = Vec::from_iter(whole.input_kinds().map(|_| random.usize(..20)));
            let (parts, mut slots, mut results) =
                (cut(&whole, room, &bindings).0, HashMap::default(), vec![0; unused.len()]);
            for Part { formula, feeds, sinks, .. } in &parts {
                let read = feeds
                    .iter()
                    .map(|feed| if let Feed::Input(input) = *feed { bindings[input] } else { 20 });
                let written =
                    sinks.iter().map(|sink| if let Sink::Result(result) = *sink { 21 + result } else { 20 });
                assert!(
                    room.holds_elementwise(formula, HashSet::from_iter(read.chain(written)).len() - 1),
                    "seed {seed}"
                );
                let value = |feed: &Feed| match *feed {
                    Feed::Input(input) => input as u64,
                    Feed::Slot(slot) => slots[&slot],
                };
                for (sink, value) in sinks.iter().zip(evaluate(formula, feeds.iter().map(value))) {
                    match *sink {
                        Sink::Result(result) => results[result] = value,
                        Sink::Slot(slot) => _ = slots.insert(slot, value),
                    }
                }
            }
            assert_eq!(results, evaluate(&whole, 0..), "seed {seed}");
            assert_eq!(parts.iter().map(|part| calls(&part.formula)).sum::<usize>(), calls(&whole));
        }
    }
}
