//! How much of a formula one kernel can take.

use crate::device::Profile;
use crate::kernel::{MAX_INPUTS, MAX_SCALAR_WORDS, Source, Step, most_axes};

/// The most instructions in a kernel, counting each copy of its formula. Past this, the time to build one grows far
/// faster than its length.
pub(super) const MAX_INSTRUCTIONS: u32 = 3072;

/// What one kernel has room for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Room {
    /// The inputs that it can bind: at least 3, which is as many as any function takes.
    pub(super) inputs: usize,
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
            inputs: profile.storage_bindings as usize - 1,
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
            inputs: profile.storage_bindings as usize - others,
            own_fields: 16,
            ..Self::new(profile, rank)
        }
    }

    pub fn with_more_inputs(self, more: usize) -> Self {
        Self { inputs: self.inputs + more, ..self }
    }

    /// A function that is longer by itself still gets a kernel.
    pub(super) fn with_instructions(self, instructions: u32) -> Self {
        Self { instructions, ..self }
    }

    pub fn holds<'a>(&self, steps: impl Iterator<Item = &'a Step>) -> bool {
        let (mut inputs, mut words, mut cost) = (0, 0, 0);
        for step in steps {
            inputs += usize::from(step.source == Source::Input);
            (words, cost) = (words + step.words(), cost + step.cost());
        }
        inputs <= self.inputs.min(MAX_INPUTS)
            && words <= MAX_SCALAR_WORDS
            && cost <= self.instructions
            && most_axes(inputs + 2, words + self.own_fields, inputs + self.own_strides) >= self.rank
    }
}
