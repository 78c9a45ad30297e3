//! The one way in which a kernel takes a formula: as a prologue on what it reads, or an epilogue on what it writes.
//!
//! A formula that does not fit its kernel's [`Room`](super::Room) is not fused. A prologue is then stored in scratch
//! first, and an epilogue runs afterwards on unrounded results in scratch. Both go a piece at a time.

use super::room::MAX_INSTRUCTIONS;
use super::steps::Formula;
use crate::DType;
use crate::kernel::{Binding, Fusion, Launch, Place, Source, Step, input_name};
use crate::layout::Domain;

/// The instructions that decode one element whose dtype is data.
const ANY_DTYPE_INSTRUCTIONS: u32 = 100;

/// A formula, with the memory that its last arguments are read from. The kernel supplies any before those, such as
/// a product's sum.
#[derive(Clone, Copy)]
pub(crate) struct Fused<'a> {
    pub formula: &'a Formula,
    pub inputs: &'a [Place],
}

impl<'a> Fused<'a> {
    pub fn new(formula: &'a Formula, inputs: &'a [Place]) -> Self {
        Self { formula, inputs }
    }

    /// Puts it in `launch` under `name`, on vectors of `lanes`. `read` says how each input is fetched.
    ///
    /// `domain` has the output's access, and then those of the inputs of each of the kernel's formulas in turn.
    pub fn attach<'d>(
        &self,
        launch: &mut Launch<'d>,
        name: &'static str,
        lanes: u32,
        domain: &'d Domain,
        read: impl Fn(Binding<'d>) -> Binding<'d>,
    ) {
        let Formula { steps, scalars, more_results, .. } = self.formula;
        let fusion =
            Fusion { name, steps: steps.len(), inputs: self.inputs.len(), results: 1 + more_results, lanes };
        let first = launch.fuse(fusion, steps, scalars);
        let kinds = self.formula.input_kinds().skip(self.formula.input_kinds().count() - self.inputs.len());
        for ((input, &place), kind) in (first..).zip(self.inputs).zip(kinds) {
            launch.bind(read(Binding::input(input_name(input), place, domain, input + 1).of_kind(kind)));
        }
    }

    /// How many times a kernel may write it out. In a general kernel each input brings the code for every dtype.
    pub fn most_copies(&self, is_general: bool) -> u32 {
        // One element's loops may take all the work that a thread is allowed.
        if self.formula.has_loops {
            return 1;
        }
        let decoding = if is_general { ANY_DTYPE_INSTRUCTIONS * self.inputs.len() as u32 } else { 0 };
        let most = MAX_INSTRUCTIONS / (self.formula.instructions + decoding).max(1);
        most.min(self.formula.most_copies.unwrap_or(u32::MAX)).max(1)
    }

    /// Its instructions for one result, apart from reading the inputs.
    pub fn arithmetic(&self) -> u64 {
        self.formula
            .steps
            .iter()
            .filter(|step| step.source != Source::Input)
            .map(Step::cost)
            .sum::<u32>()
            .into()
    }

    /// The dtypes of the inputs, and then `output`.
    pub fn dtypes(&self, output: DType) -> impl Iterator<Item = DType> {
        self.inputs.iter().map(|place| place.dtype).chain([output])
    }

    /// Whether its dtypes are on the short list that gets kernels of its own.
    pub fn is_common(&self, output: DType) -> bool {
        let is_copy = self.formula.is_copy();
        // Masks and comparisons put bools beside every dtype.
        let mut integers =
            self.dtypes(output).filter(|&dtype| !dtype.is_float() && (is_copy || dtype != DType::Bool));
        let first = integers.next();
        integers.all(|dtype| Some(dtype) == first)
            || (is_copy && self.dtypes(output).any(|dtype| matches!(dtype, DType::I32 | DType::I64)))
    }

    /// The cost of one result; see `Profile::pass_cost`.
    pub fn element_cost(&self, output: DType) -> u64 {
        self.dtypes(output).map(DType::bytes).sum::<u64>().max(self.formula.work() / 8)
    }
}
