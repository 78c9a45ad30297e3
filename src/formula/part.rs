//! One part of a formula that has been cut, and how its own formula is built.

use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::cut::Cutter;
use super::steps::Formula;
use crate::DType;
use crate::kernel::Source;

/// A value in scratch for each element. Slots of 4 bytes and of 8 are numbered apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SpillSlot {
    pub is_wide: bool,
    pub index: u32,
}

/// Where an input of a part comes from.
#[derive(Clone, Copy)]
pub(crate) enum Feed {
    /// This input of the whole formula.
    Input(usize),
    Slot(SpillSlot),
}

/// Where a result of a part goes.
#[derive(Clone, Copy)]
pub(crate) enum Sink {
    /// This result of the whole formula.
    Result(usize),
    Slot(SpillSlot),
}

pub(crate) struct Part {
    pub formula: Formula,
    pub feeds: SmallVec<[Feed; 4]>,
    pub sinks: SmallVec<[Sink; 1]>,
    /// How many times in a row it runs.
    pub runs: u64,
}

pub(super) struct PartBuilder<'a> {
    cutter: &'a Cutter<'a>,
    part: Part,
    /// The part's step for each of the whole formula's.
    moved: HashMap<usize, u32>,
}

impl<'a> PartBuilder<'a> {
    pub fn new(cutter: &'a Cutter) -> Self {
        let (feeds, sinks, moved) = Default::default();
        let formula = Formula {
            lookup_work: cutter.whole.lookup_work,
            cuts: cutter.whole.cuts + 1,
            ..Formula::default()
        };
        Self { cutter, part: Part { formula, feeds, sinks, runs: 1 }, moved }
    }

    /// The part's step that has the value of `step`. Unless the part has computed it, it is read.
    pub fn value(&mut self, step: usize) -> u32 {
        let (cutter, Part { formula, feeds, .. }) = (self.cutter, &mut self.part);
        *self.moved.entry(step).or_insert_with(|| {
            let (original, number) = (cutter.whole.steps[step], cutter.numbers[step]);
            match original.source {
                Source::Scalar => return formula.scalar(cutter.whole.scalars[number], original.kind),
                Source::Input => feeds.push(Feed::Input(number)),
                _ => feeds.push(Feed::Slot(cutter.slots[&step])),
            }
            formula.input(original.kind)
        })
    }

    fn arguments(&mut self, step: usize) -> SmallVec<[u32; 3]> {
        self.cutter.whole.steps[step]
            .arguments()
            .iter()
            .map(|&argument| self.value(argument as usize))
            .collect()
    }

    pub fn compute(&mut self, step: usize) {
        let arguments = self.arguments(step);
        self.push(step, &arguments);
    }

    /// Adds `step`, with other `arguments`.
    fn push(&mut self, step: usize, arguments: &[u32]) {
        let original = self.cutter.whole.steps[step];
        self.moved.insert(step, self.part.formula.push(original.source, arguments, original.kind));
    }

    /// The part whose results are `values`. The caller adds their sinks.
    pub fn finish(mut self, values: &[u32]) -> Part {
        self.part.formula.end_with(values);
        self.part
    }

    /// The variables of the loop that has these `steps`, each with the step that it is assigned.
    fn assignments(&self, steps: Range<usize>) -> Vec<[usize; 2]> {
        let assigns = self.cutter.whole.steps[steps].iter().filter(|step| step.source == Source::Assign);
        assigns.map(|step| [0, 1].map(|nth| step.arguments()[nth] as usize)).collect()
    }

    /// The part that writes `values` over the variables of `assignments`.
    fn updating(self, assignments: &[[usize; 2]], values: &[u32]) -> Part {
        let sinks = assignments.iter().map(|[variable, _]| Sink::Slot(self.cutter.slots[variable])).collect();
        Part { sinks, ..self.finish(values) }
    }

    /// So many `iterations` of the loop that has these `steps`, from the state in its slots.
    pub fn resumed_loop(mut self, steps: Range<usize>, iterations: u64) -> Part {
        let assignments = self.assignments(steps.clone());
        let starts = Vec::from_iter(assignments.iter().map(|&[variable, _]| self.value(variable)));
        let limit = self.part.formula.scalar(iterations, DType::U32);
        assignments.iter().zip(starts).for_each(|(&[variable, _], start)| self.push(variable, &[start]));
        self.push(steps.start, &[limit]);
        self.cutter.computed(steps.start + 1..steps.end).for_each(|step| self.compute(step));
        let values = Vec::from_iter(assignments.iter().map(|&[variable, _]| self.value(variable)));
        self.updating(&assignments, &values)
    }

    /// One iteration of the loop that has these `steps`, predicated and with no loop, so that it can be cut in its turn.
    pub fn single_iteration(mut self, steps: Range<usize>) -> Part {
        let select = |builder: &mut Self, arguments: [u32; 3]| {
            let kind = builder.part.formula.steps[arguments[1] as usize].kind;
            builder.part.formula.push(
                Source::Call { name: "if_else", class: kind, cost: 2 },
                &arguments,
                kind,
            )
        };
        let (mut goes_on, mut values) = (None, Vec::new());
        for step in self.cutter.computed(steps.start + 1..steps.end - 1) {
            let mut arguments = self.arguments(step);
            match (self.cutter.whole.steps[step].source, goes_on) {
                (Source::While, _) => goes_on = Some(arguments[0]),
                (Source::Assign, Some(goes_on)) => {
                    values.push(select(&mut self, [goes_on, arguments[1], arguments[0]]))
                }
                (Source::Check { .. }, Some(goes_on)) => {
                    let passed = self.part.formula.scalar(1, DType::U32);
                    arguments[0] = select(&mut self, [goes_on, arguments[0], passed]);
                    self.push(step, &arguments);
                }
                _ => self.push(step, &arguments),
            }
        }
        let assignments = self.assignments(steps);
        self.updating(&assignments, &values)
    }
}
