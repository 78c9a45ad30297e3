//! One formula over a box of indices: the engine behind arithmetic, copies and fills.

use smallvec::SmallVec;

use crate::gpu::{Binding, Call, Launch, Place};
use crate::layout::Domain;
use crate::plan::{Space, split};
use crate::{DType, Result};

/// A branch of `wgsl/elementwise/formulas.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::ops) enum Formula {
    Copy,
    /// The sum of two inputs, each times its factor, given as the accumulator's bits.
    Add([u64; 2]),
    Mul,
    Lerp,
}

#[derive(Clone, Copy)]
pub(in crate::ops) enum Input<'a> {
    Memory(Place<'a>),
    /// The accumulator's bits. Its access stands still.
    Constant(u64),
}

impl<'a> Input<'a> {
    pub fn place(self) -> Option<Place<'a>> {
        if let Self::Memory(place) = self { Some(place) } else { None }
    }

    pub fn space(self, call: &Call) -> Space {
        self.place().map_or(Space::at_most(1, 1), |place| place.space(call))
    }

    /// Binds it to be read in vectors along `axis`, as fast as its strides allow.
    pub fn bind(
        self,
        name: &'static str,
        domain: &'a Domain,
        operand: usize,
        axis: usize,
        lanes: u32,
    ) -> Binding<'a> {
        match self {
            Self::Memory(place) => Binding::input(name, place, domain, operand)
                .vectors(lanes, place.fetch(domain, operand, axis, lanes)),
            Self::Constant(bits) => Binding::constant(name, bits, lanes),
        }
    }
}

/// Its domain has the output's access, and then one for each input.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Map<'a> {
    pub formula: Formula,
    pub accumulator: DType,
    pub dst: Place<'a>,
    pub inputs: &'a [Input<'a>],
}

impl<'a> Map<'a> {
    pub fn record(&self, call: &Call, mut domain: Domain) -> Result<()> {
        domain.simplify(0);
        match self.shared_input(call, &domain) {
            Some(shared) => self.record_broadcast(call, &domain, shared),
            None => self.record_pieces(call, domain),
        }
    }

    pub(super) fn record_pieces(&self, call: &Call, domain: Domain) -> Result<()> {
        let mut spaces = SmallVec::<[Space; 4]>::from_slice(&[self.dst.space(call)]);
        spaces.extend(self.inputs.iter().map(|input| input.space(call)));
        split(domain, &spaces).try_for_each(|mut piece| {
            piece.domain.simplify(0);
            self.launch_piece(call, piece.domain)
        })
    }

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
