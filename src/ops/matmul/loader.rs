//! Where an operand's elements come from. This is the host's side of `wgsl/matmul/loader/`.

use std::ops::Range;

use super::patches::Patches;
use super::product::Product;
use crate::DType;
use crate::formula::{Formula, Fused};
use crate::kernel::{Binding, Fetch, Launch, Place};
use crate::ops::weights::Blocks;

/// The two operands of a product. Each is also the index of its lines among M, N and K.
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;

#[derive(Clone, Copy)]
pub(super) enum Loader<'a> {
    /// One tensor.
    Dense,
    /// A formula of so many tensors, which gives the accumulator's type. If no kernel takes it, it is stored
    /// as `dtype`, at most `most_stored` bytes at a time.
    Formula { formula: &'a Formula, inputs: usize, dtype: DType, most_stored: u64 },
    /// Block weights, which are always b. They may be rounded to `dtype`, and are stored as a formula is.
    /// Their access counts weights in row-major order, and so says where a piece starts. It addresses no memory.
    Blocks { blocks: &'a Blocks, dtype: DType, most_stored: u64 },
    /// The patches of a convolution's input. Their access moves only along the batch, and the loader finds the rest.
    Patches(&'a Patches),
}

impl Loader<'_> {
    /// Its file's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dense => "dense",
            Self::Formula { .. } => "formula",
            Self::Blocks { .. } => "blocks",
            Self::Patches(_) => "patches",
        }
    }

    pub fn inputs(self) -> usize {
        match self {
            Self::Dense | Self::Blocks { .. } | Self::Patches(_) => 1,
            Self::Formula { inputs, .. } => inputs,
        }
    }

    pub fn is_dense(self) -> bool {
        matches!(self, Self::Dense)
    }
}

impl Product<'_> {
    /// The domain's operands that `A` or `B` is loaded from.
    pub fn inputs(&self, side: usize) -> Range<usize> {
        let first = if side == A { 1 } else { 1 + self.loaders[A].inputs() };
        first..first + self.loaders[side].inputs()
    }

    /// The largest of those, whose layout the kernel follows.
    pub fn main_input(&self, side: usize) -> usize {
        let ([lines, k], inputs) = ([side, 2].map(|axis| self.axes()[axis]), self.inputs(side));
        let bytes = |&operand: &usize| {
            let len = |axis| {
                if self.domain.stride(operand, axis) == 0 { 1 } else { self.domain.shape[axis] as u64 }
            };
            len(lines).saturating_mul(len(k) * self.places[operand].dtype.bytes())
        };
        if inputs.len() <= 1 { inputs.start } else { inputs.rev().max_by_key(bytes).unwrap_or(0) }
    }

    pub fn main_place(&self, side: usize) -> Place {
        self.places[self.main_input(side)]
    }

    pub fn dtype(&self, side: usize) -> DType {
        match self.loaders[side] {
            Loader::Dense | Loader::Patches(_) => self.main_place(side).dtype,
            Loader::Formula { dtype, .. } | Loader::Blocks { dtype, .. } => dtype,
        }
    }

    /// Whether the operand changes along `axis`.
    pub fn moves(&self, side: usize, axis: usize) -> bool {
        self.inputs(side).any(|operand| self.domain.stride(operand, axis) != 0)
    }

    /// Whether neighbours along K lie closer in the operand's memory than neighbouring lines do.
    pub fn is_k_major(&self, side: usize) -> bool {
        if let Loader::Patches(patches) = self.loaders[side] {
            return patches.are_channels_last();
        }
        let [lines, depth] =
            [side, 2].map(|axis| self.domain.stride(self.main_input(side), self.axes()[axis]).abs());
        lines == 0 || (depth != 0 && depth < lines)
    }

    /// The axis along which the operand's elements lie closest.
    pub fn inner_axis(&self, side: usize) -> usize {
        self.axes()[if self.is_k_major(side) { 2 } else { side }]
    }

    /// The quickest way to read vectors of the operand's largest input.
    pub fn main_fetch(&self, side: usize, axis: usize, lanes: u32) -> Fetch {
        match self.loaders[side] {
            Loader::Patches(patches) => patches.fetch(lanes),
            _ => self.main_place(side).fetch(&self.domain, self.main_input(side), axis, lanes),
        }
    }

    pub fn formula(&self, side: usize) -> Option<Fused<'_>> {
        match self.loaders[side] {
            Loader::Dense | Loader::Blocks { .. } | Loader::Patches(_) => None,
            Loader::Formula { formula, .. } => Some(Fused::new(formula, &self.places[self.inputs(side)])),
        }
    }

    /// Binds what the loader of `A` or `B` reads, as `read` has it.
    pub fn attach_loader<'d>(
        &'d self,
        launch: &mut Launch<'d>,
        side: usize,
        lanes: u32,
        read: impl Fn(Binding<'d>) -> Binding<'d>,
    ) {
        let (name, domain) = (["a_formula", "b_formula"][side], &self.domain);
        if let Some(formula) = self.formula(side) {
            return formula
                .attach(launch, name, lanes, domain, |input| read(input).noting_invariance(self.axes()[2]));
        }
        let plain = Formula::of_input(self.accumulator);
        let input = Fused::new(&plain, &self.places[self.inputs(side)]);
        if let Loader::Blocks { .. } = self.loaders[side] {
            let whole = |input: Binding| Blocks::binding(input.name(), input.place);
            input.attach(launch, name, Blocks::CELL_LANES, domain, whole);
        } else {
            input.attach(launch, name, lanes, domain, read);
        }
    }
}
