//! One formula over a domain, as plain data.

use std::sync::LazyLock;

use crate::DType;
use crate::formula::{Formula, MAX_INPUTS, MAX_INSTRUCTIONS};
use crate::kernel::{Binding, Input, Launch, Place, Source, Step, scalar_field};
use crate::layout::Domain;

/// Those that decode an element whose dtype is data.
const ANY_DTYPE_INSTRUCTIONS: u32 = 100;

/// Its domain has the output's access, and then one for each input.
#[derive(Clone, Copy)]
pub(crate) struct Map<'a> {
    pub formula: &'a Formula,
    pub dst: Place,
    pub inputs: &'a [Place],
    /// About how many instructions one result takes.
    instructions: u32,
}

impl<'a> Map<'a> {
    pub fn new(formula: &'a Formula, dst: Place, inputs: &'a [Place]) -> Self {
        Self { formula, dst, inputs, instructions: formula.instructions() }
    }

    fn dtypes(&self) -> impl Iterator<Item = DType> {
        self.inputs.iter().chain([&self.dst]).map(|place| place.dtype)
    }

    /// Whether these dtypes are on the short list that gets kernels of its own.
    pub fn is_common(&self) -> bool {
        let is_copy = self.formula.is_copy();
        // Masks and comparisons put bools beside every dtype.
        let mut integers =
            self.dtypes().filter(|&dtype| !dtype.is_float() && (is_copy || dtype != DType::Bool));
        let first = integers.next();
        integers.all(|dtype| Some(dtype) == first)
            || (is_copy && self.dtypes().any(|dtype| matches!(dtype, DType::I32 | DType::I64)))
    }

    /// How many results one thread may compute.
    pub fn most_results(&self) -> u32 {
        self.most_copies_of(self.instructions)
    }

    /// The same in a general kernel, where each input brings the code for every dtype.
    pub fn most_general_results(&self) -> u32 {
        self.most_copies_of(self.instructions + ANY_DTYPE_INSTRUCTIONS * self.inputs.len() as u32)
    }

    fn most_copies_of(&self, instructions: u32) -> u32 {
        (MAX_INSTRUCTIONS / instructions.max(1)).min(self.formula.most_copies.unwrap_or(u32::MAX)).max(1)
    }

    /// The elements in one access: 16 bytes of the output, as far as every input's vector stays within 32.
    /// A long formula takes fewer, and 1 where they would not fill a word.
    pub fn lanes(&self) -> u32 {
        let size = self.dst.dtype.size();
        let widest = self.dtypes().map(|dtype| 32 / dtype.size()).fold(16 / size, usize::min);
        let lanes = widest.min(1 << self.most_results().ilog2());
        if lanes * size >= 4 { lanes as u32 } else { 1 }
    }

    fn element_bytes(&self) -> u64 {
        self.dtypes().map(DType::bytes).sum()
    }

    /// Whether it takes more instructions than it moves bytes, apart from reading its inputs.
    pub fn is_arithmetic_bound(&self) -> bool {
        let computed = self.formula.steps.iter().filter(|step| step.source != Source::Input);
        u64::from(computed.map(Step::cost).sum::<u32>()) > self.element_bytes()
    }

    /// See `Profile::pass_cost`.
    pub fn element_cost(&self) -> u64 {
        self.element_bytes().max((self.instructions / 8).into())
    }

    pub fn cost(&self, domain: &Domain) -> u64 {
        domain.elements() * self.element_cost()
    }

    /// Binds `input`, which is this operand of `domain`, to be read in vectors along `axis`.
    pub fn bind(
        &self,
        name: &'static str,
        input: usize,
        (domain, operand): (&'a Domain, usize),
        axis: usize,
        lanes: u32,
    ) -> Binding<'a> {
        let kind = self.formula.input_kinds().nth(input).unwrap_or(self.formula.result_kind());
        Input::Memory(self.inputs[input]).bind(name, domain, operand, axis, lanes).of_kind(kind)
    }

    /// [`Self::bind`], under its own name and number.
    pub fn bind_input(&self, input: usize, domain: &'a Domain, axis: usize, lanes: u32) -> Binding<'a> {
        static NAMES: LazyLock<[String; MAX_INPUTS]> =
            LazyLock::new(|| std::array::from_fn(|input| format!("x{input}")));
        self.bind(&NAMES[input], input, (domain, input + 1), axis, lanes)
    }

    /// A launch of `template` with this formula, on vectors of `lanes`.
    pub fn new_launch(&self, template: &'static str, lanes: u32) -> Launch<'a> {
        let Formula { steps, scalars, .. } = self.formula;
        let mut launch = Launch::new(template, self.formula.name(), self.formula.result_kind());
        launch.kernel.variant.steps.extend_from_slice(steps);
        launch.define("LANES", lanes);
        let own = steps.iter().filter(|step| step.source == Source::Scalar).zip(scalars);
        let words =
            own.flat_map(|(step, &bits)| [bits & 0xffff_ffff, bits >> 32].into_iter().take(step.words()));
        words.enumerate().for_each(|(index, word)| launch.param(scalar_field(index), word));
        launch
    }
}
