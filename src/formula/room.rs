//! How much of a formula one kernel can take.

use std::ops::Range;

use super::steps::Formula;
use crate::device::Profile;
use crate::kernel::{MAX_INPUTS, MAX_SCALAR_WORDS, Source, Step, most_axes};

/// The most instructions in a kernel, counting each copy of its formula. Past this, the time to build one grows far
/// faster than its length.
pub(super) const MAX_INSTRUCTIONS: u32 = 3072;
/// The most work that one thread does, in instructions. A workgroup then takes a sixteenth of the shortest GPU pass.
pub(super) const MAX_THREAD_WORK: u64 = 1 << 22;
/// What each iteration of a loop counts as at least. lavapipe 22.3 silently ends a thread's loops once they have made
/// 65,535 iterations between them, and this keeps them under 53,000.
const ITERATION_WORK: u64 = 80;
/// Each function that has a loop of its own costs at least this, and makes at most one iteration for every 4
/// instructions.
const MIN_LOOPING_COST: u32 = 140;
/// A table of up to this many bytes stays in the cache.
pub(crate) const CACHED_TABLE_BYTES: u64 = 1 << 20;

/// What a lookup in a table of so many `bytes` counts as, in instructions. Outside the cache it moves a whole sector.
pub(super) fn lookup_work(bytes: u64) -> u64 {
    if bytes <= CACHED_TABLE_BYTES { 32 } else { 512 }
}

impl Formula {
    /// The most instructions that one element can take to run. A loop counts at its limit.
    pub(super) fn work(&self) -> u64 {
        if !self.has_loops && self.lookup_work == 0 {
            return self.instructions.into();
        }
        let looped = self.loops().map(|(steps, limit)| limit * self.work_of(steps));
        self.work_of(0..self.steps.len()) + looped.sum::<u64>()
    }

    fn work_of(&self, steps: Range<usize>) -> u64 {
        let work = |step: &Step| match step.source {
            Source::Lookup => self.lookup_work,
            Source::Input => 0,
            _ => step.cost().into(),
        };
        self.steps[steps].iter().map(work).sum()
    }

    /// What one iteration through the loop that has these `steps` counts as against `MAX_THREAD_WORK`.
    pub(super) fn iteration_work(&self, steps: Range<usize>) -> u64 {
        let looping =
            self.steps[steps.clone()].iter().map(Step::cost).filter(|&cost| cost >= MIN_LOOPING_COST);
        self.work_of(steps).max(ITERATION_WORK * u64::from(1 + looping.sum::<u32>() / 4))
    }
}

/// What some steps take of a kernel.
#[derive(Clone, Copy, Default)]
pub(super) struct Footprint {
    /// Inputs, and outputs after the first.
    pub operands: usize,
    /// The bindings that those take.
    pub bindings: usize,
    words: usize,
    instructions: u32,
    /// Whether they need a binding to report a bad index.
    has_checks: bool,
    /// What their loops count as against `MAX_THREAD_WORK`.
    pub loop_work: u64,
}

impl Footprint {
    /// Counts all of `step` but its binding and its loop's work.
    pub fn add(&mut self, step: &Step) {
        self.operands += usize::from(step.source == Source::Input);
        self.words += step.words();
        self.instructions += step.cost();
        self.has_checks |= step.is_check();
    }
}

/// What one kernel has room for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Room {
    /// Its bindings beside the first output: at least 3, which is as many as any step needs.
    pub(super) bindings: usize,
    pub(super) rank: usize,
    pub(super) instructions: u32,
    /// The most parameters that it has beside the scalars, and operands with strides beside the inputs.
    pub(super) own_fields: usize,
    pub(super) own_strides: usize,
}

impl Room {
    /// In an elementwise kernel. Those that transpose have at least three axes.
    pub fn new(profile: &Profile, rank: usize) -> Self {
        Self {
            bindings: profile.storage_bindings as usize - 1,
            rank: rank.max(3),
            instructions: MAX_INSTRUCTIONS,
            own_fields: 4,
            own_strides: 1,
        }
    }

    /// In a kernel that reduces or normalises.
    pub fn for_lines(profile: &Profile, rank: usize) -> Self {
        Self { own_fields: 21, own_strides: 2, ..Self::new(profile, rank) }
    }

    /// In a matmul kernel that binds `others` beside its output. The sum is an input that takes no binding.
    pub fn for_products(profile: &Profile, rank: usize, others: usize) -> Self {
        Self {
            bindings: profile.storage_bindings as usize - others,
            own_fields: 16,
            ..Self::new(profile, rank)
        }
    }

    /// In an attention kernel that binds `others` beside its output. The dot product is an input that takes no binding.
    pub fn for_attention(profile: &Profile, rank: usize, others: usize) -> Self {
        Self { own_fields: 26, own_strides: 6, ..Self::for_products(profile, rank, others) }
    }

    /// In a convolution's kernel that binds `others` beside its output. The sum is an input that takes no binding.
    pub fn for_convolutions(profile: &Profile, rank: usize, others: usize) -> Self {
        Self { own_fields: 48, own_strides: 6, ..Self::for_products(profile, rank, others) }
    }

    pub fn with_more_inputs(self, more: usize) -> Self {
        Self { bindings: self.bindings + more, ..self }
    }

    /// A function or a loop that is longer by itself still gets a kernel.
    pub(super) fn with_instructions(self, instructions: u32) -> Self {
        Self { instructions, ..self }
    }

    /// For a prologue or an epilogue, each of whose inputs has a binding. A thread computes those many times over, so
    /// they may not loop.
    pub fn holds<'a>(&self, steps: impl Iterator<Item = &'a Step>) -> bool {
        let (mut footprint, mut has_loops) = (Footprint::default(), false);
        for step in steps {
            footprint.add(step);
            has_loops |= step.source == Source::Loop;
        }
        !has_loops && self.admits(&Footprint { bindings: footprint.operands, ..footprint })
    }

    /// For a whole elementwise `formula`, whose operands take `bindings` beside the first output's.
    pub fn holds_elementwise(&self, formula: &Formula, bindings: usize) -> bool {
        let mut footprint = Footprint::default();
        formula.steps.iter().for_each(|step| footprint.add(step));
        footprint.operands += formula.more_results;
        footprint.loop_work =
            formula.loops().map(|(steps, limit)| limit * formula.iteration_work(steps)).sum();
        self.admits(&Footprint { bindings, ..footprint })
    }

    pub(super) fn admits(&self, footprint: &Footprint) -> bool {
        let &Footprint { operands, bindings, words, instructions, has_checks, loop_work } = footprint;
        let reports = usize::from(has_checks);
        bindings + reports <= self.bindings
            && operands <= MAX_INPUTS
            && words <= MAX_SCALAR_WORDS
            && instructions <= self.instructions
            && loop_work <= MAX_THREAD_WORK
            && most_axes(operands + reports + 2, words + self.own_fields, operands + self.own_strides)
                >= self.rank
    }
}
