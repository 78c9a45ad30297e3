//! One formula over a box of indices: the engine behind arithmetic, copies and fills.

use crate::DType;
use crate::kernel::{Input, Launch, Place};
use crate::layout::Domain;

/// A branch of `wgsl/elementwise/formulas.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Formula {
    Copy,
    /// The sum of two inputs, each times its factor, given as the accumulator's bits.
    Add([u64; 2]),
    Mul,
    Lerp,
}

/// Its domain has the output's access, and then one for each input.
#[derive(Clone, Copy)]
pub(crate) struct Map<'a> {
    pub formula: Formula,
    pub accumulator: DType,
    pub dst: Place,
    pub inputs: &'a [Input],
}

impl<'a> Map<'a> {
    fn dtypes(&self) -> impl Iterator<Item = DType> {
        self.inputs.iter().filter_map(|input| input.place()).chain([self.dst]).map(|place| place.dtype)
    }

    /// Whether these dtypes are on the short list that gets kernels of its own.
    pub(super) fn is_common(&self) -> bool {
        let mut integers = self.dtypes().filter(|dtype| !dtype.is_float());
        let first = integers.next();
        integers.all(|dtype| Some(dtype) == first)
            || (self.formula == Formula::Copy
                && self.dtypes().any(|dtype| matches!(dtype, DType::I32 | DType::I64)))
    }

    /// The elements in one access: 16 bytes of the output, as far as every input's vector stays within 32.
    pub(super) fn lanes(&self) -> u32 {
        self.dtypes().map(|dtype| 32 / dtype.size()).fold(16 / self.dst.dtype.size(), usize::min) as u32
    }

    pub(super) fn cost(&self, domain: &Domain) -> u64 {
        domain.elements() * self.dtypes().map(DType::bytes).sum::<u64>()
    }

    /// A launch of `template` with this formula, on vectors of `lanes`.
    pub(super) fn new_launch(&self, template: &'static str, lanes: u32) -> Launch<'a> {
        let name = match self.formula {
            Formula::Copy => "copy",
            Formula::Add(_) => "add",
            Formula::Mul => "mul",
            Formula::Lerp => "lerp",
        };
        let mut launch = Launch::new(template, name, self.accumulator);
        launch.define("LANES", lanes);
        launch.define("INPUTS", self.inputs.len() as u32);
        if let Formula::Add(factors) = self.formula {
            launch.factors(factors);
        }
        launch
    }
}
