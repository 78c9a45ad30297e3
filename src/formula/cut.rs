//! Kernel fission: cuts a formula that is too large for one kernel into parts, each of which stores one value.

use smallvec::SmallVec;

use super::room::Room;
use super::steps::Formula;
use crate::kernel::{Source, Step};

/// Where an input of a part comes from.
#[derive(Clone, Copy)]
pub(crate) enum Feed {
    /// This input of the whole formula.
    Input(usize),
    /// The result of this earlier part.
    Part(usize),
}

pub(crate) struct Part {
    pub formula: Formula,
    pub feeds: SmallVec<[Feed; 4]>,
}

/// The parts in the order that they must run. Each step is computed in just one, and the last gives the result.
pub(super) fn cut(whole: &Formula, room: Room) -> Vec<Part> {
    let mut cutter = Cutter::new(whole, room);
    for step in 0..whole.steps.len() {
        while let Some(argument) = cutter.argument_to_spill(&cutter.cone(step)) {
            cutter.store(argument);
        }
    }
    cutter.store(whole.steps.len() - 1);
    cutter.parts
}

struct Cutter {
    room: Room,
    /// A step that has been stored is an input from then on.
    steps: Vec<Step>,
    /// For each step, what it stands for if it is an input, and its bits if it is a scalar.
    feeds: Vec<Option<Feed>>,
    scalars: Vec<u64>,
    /// How often each step is an argument.
    uses: Vec<u32>,
    parts: Vec<Part>,
}

impl Cutter {
    fn new(whole: &Formula, room: Room) -> Self {
        let (mut inputs, mut bits) = ((0..).map(Feed::Input), whole.scalars.iter().copied());
        let feed = |step: &Step| if step.source == Source::Input { inputs.next() } else { None };
        let scalar = |step: &Step| if step.source == Source::Scalar { bits.next().unwrap_or(0) } else { 0 };
        let mut uses = vec![0; whole.steps.len()];
        whole.steps.iter().flat_map(Step::arguments).for_each(|&used| uses[used as usize] += 1);
        Self {
            room,
            steps: whole.steps.to_vec(),
            feeds: whole.steps.iter().map(feed).collect(),
            scalars: whole.steps.iter().map(scalar).collect(),
            uses,
            parts: Vec::new(),
        }
    }

    fn arguments(&self, step: usize) -> impl Iterator<Item = usize> {
        self.steps[step].arguments().iter().map(|&argument| argument as usize)
    }

    fn is_computed(&self, step: usize) -> bool {
        !self.steps[step].arguments().is_empty()
    }

    /// The fan-in cone of `root`: itself, and then every step that it depends on, back to inputs and scalars.
    fn cone(&self, root: usize) -> Vec<usize> {
        let (mut cone, mut seen, mut next) = (vec![root], vec![false; root], 0);
        while let Some(&step) = cone.get(next) {
            let is_new = |&argument: &usize| !std::mem::replace(&mut seen[argument], true);
            cone.extend(self.arguments(step).filter(is_new));
            next += 1;
        }
        cone
    }

    /// If `cone` is too large for one kernel, the argument of its root that has the largest cone, to be stored first.
    fn argument_to_spill(&self, cone: &[usize]) -> Option<usize> {
        if self.room.holds(cone.iter().map(|&step| &self.steps[step])) {
            return None;
        }
        let computed = self.arguments(cone[0]).filter(|&argument| self.is_computed(argument));
        computed.max_by_key(|&argument| self.cone(argument).len())
    }

    /// A computed step of `cone`, other than its root, that is also used outside it and so must be stored first.
    fn used_outside(&self, cone: &[usize]) -> Option<usize> {
        let mut inside = vec![0; cone[0]];
        cone.iter().flat_map(|&step| self.arguments(step)).for_each(|argument| inside[argument] += 1);
        let escapes = |&step: &usize| self.is_computed(step) && inside[step] < self.uses[step];
        cone[1..].iter().copied().filter(escapes).max()
    }

    /// Makes a part of `root`, after those that must be made first.
    fn store(&mut self, root: usize) {
        let mut waiting = vec![root];
        while let Some(&step) = waiting.last() {
            let cone = self.cone(step);
            match self.used_outside(&cone).or_else(|| self.argument_to_spill(&cone)) {
                Some(first) => waiting.push(first),
                None => {
                    self.add_part(cone);
                    waiting.pop();
                }
            }
        }
    }

    fn add_part(&mut self, mut cone: Vec<usize>) {
        let root = cone[0];
        cone.sort_unstable();
        let mut part = Part { formula: Formula::default(), feeds: SmallVec::new() };
        for &index in &cone {
            let Step { source, kind, .. } = self.steps[index];
            let renumbered = |argument| cone.partition_point(|&step| step < argument) as u32;
            part.formula.push(source, &Vec::from_iter(self.arguments(index).map(renumbered)), kind);
            part.formula.scalars.extend((source == Source::Scalar).then_some(self.scalars[index]));
            part.feeds.extend(self.feeds[index]);
        }
        self.steps[root] = Step::new(Source::Input, &[], self.steps[root].kind);
        self.feeds[root] = Some(Feed::Part(self.parts.len()));
        self.parts.push(part);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType::U32;

    /// Stands for any function: the result tells each argument and its place.
    fn evaluate(formula: &Formula, inputs: impl IntoIterator<Item = u64>) -> u64 {
        let (mut inputs, mut scalars, mut values) =
            (inputs.into_iter(), formula.scalars.iter(), Vec::<u64>::new());
        for step in &formula.steps {
            let mix = |all: u64, &argument: &u32| {
                (all ^ values[argument as usize]).wrapping_mul(0x9e37_79b9).rotate_left(23)
            };
            values.push(match step.source {
                Source::Input => inputs.next().unwrap(),
                Source::Scalar => *scalars.next().unwrap(),
                _ => step.arguments().iter().fold(1, mix),
            });
        }
        values[values.len() - 1]
    }

    #[test]
    fn parts_fit_and_compute_each_step_once() {
        let computed =
            |formula: &Formula| formula.steps.iter().filter(|step| !step.arguments().is_empty()).count();
        for seed in 0..300 {
            let (mut random, mut whole) = (fastrand::Rng::with_seed(seed), Formula::default());
            let mut unused = vec![whole.input(U32)];
            let (len, costliest) = (random.usize(2..400), 1 << random.u32(1..12));
            while whole.steps.len() < len || unused.len() > 1 {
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

            let room = Room {
                inputs: random.usize(3..10),
                rank: random.usize(3..=32),
                instructions: 8192,
                own_fields: 4,
                own_strides: 1,
            };
            let (parts, mut results) = (cut(&whole, room), Vec::new());
            for Part { formula, feeds } in &parts {
                assert!(room.holds(formula.steps.iter()), "seed {seed}");
                let value = |feed: &Feed| match *feed {
                    Feed::Input(input) => input as u64,
                    Feed::Part(part) => results[part],
                };
                results.push(evaluate(formula, feeds.iter().map(value)));
            }
            assert_eq!(results.last(), Some(&evaluate(&whole, 0..)), "seed {seed}");
            assert_eq!(parts.iter().map(|part| computed(&part.formula)).sum::<usize>(), computed(&whole));
        }
    }
}
