//! What tells one compiled kernel from another. Shapes are never part of it.

use std::fmt;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use super::fields::Value;
use super::steps::{Source, Step};
use crate::DType;
use crate::device::MAX_PARAMS_BYTES;

/// How a kernel gets a vector of elements from an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fetch {
    /// One access: the vector is contiguous and starts at a multiple of its length.
    Aligned,
    /// Two accesses and a shift: the vector is contiguous and starts anywhere.
    Shifted,
    /// One element, repeated.
    Broadcast,
    /// An access for each element, at any stride.
    Strided,
}

impl Fetch {
    /// For an operand that is known to lie in whole vectors of `lanes`.
    pub fn whole(lanes: u32) -> Self {
        if lanes == 1 { Self::Strided } else { Self::Aligned }
    }
}

/// The element type of a binding's WGSL array, from the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cell {
    Half,
    Atomic,
    Word,
    Pair,
    Quad,
}

impl Cell {
    pub fn bytes(self) -> u64 {
        match self {
            Self::Half => 2,
            Self::Word | Self::Atomic => 4,
            Self::Pair => 8,
            Self::Quad => 16,
        }
    }

    /// The cell of a binding that operands share, which would each have taken one of `cells`. Wide accesses can be made
    /// of narrow cells, so it is the narrowest. Half words serve only one another, and an input can do without them.
    /// Outputs share only in scratch of whole words, where they are all atomic or none is.
    pub(super) fn serving(cells: impl Iterator<Item = Self> + Clone) -> Self {
        if cells.clone().all(|cell| cell == Self::Half) {
            return Self::Half;
        }
        cells.map(|cell| if cell == Self::Half { Self::Word } else { cell }).fold(Self::Quad, Self::min)
    }
}

/// Where an operand's values come from, or go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Output,
    Input,
    /// An input in the same buffer as an output. wgpu then needs it bound as writable.
    InputBesideOutput,
}

/// One operand of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub name: &'static str,
    pub role: Role,
    /// The earlier slot whose binding it uses, if it has none of its own; see `kernel/sharing.rs`.
    pub owner: Option<u8>,
    pub cell: Cell,
    /// `None` in a general kernel, which takes the dtype as data.
    pub dtype: Option<DType>,
    /// The type that its values have in the kernel: `F32`, `U32` or `U64`.
    pub kind: DType,
    /// How many elements it takes at a time, as one vector.
    pub lanes: u32,
    /// Whether those lie along the second of the kernel's two axes.
    pub is_transposed: bool,
    pub fetch: Fetch,
    /// Whether it stands still along the axis of the kernel's inner loop.
    pub is_invariant: bool,
}

impl Slot {
    pub fn is_bound(&self) -> bool {
        self.owner.is_none()
    }
}

/// One formula inside a kernel; see `wgsl/formula/fused.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fusion {
    /// What the template calls it.
    pub name: &'static str,
    /// How many of the variant's steps are its own.
    pub steps: usize,
    /// How many of its arguments are read from memory. They are the last ones, and the kernel supplies the rest.
    pub inputs: usize,
    /// How many of its last steps are results.
    pub results: usize,
    pub lanes: u32,
}

/// What a kernel must do with a NaN that it stores in 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nans {
    /// It must stay some NaN.
    Any,
    /// It must keep its payload, as a cast does.
    KeepPayload,
    /// As `Any`, but every NaN comes from arithmetic. Those are quiet, which makes rounding cheaper.
    AllQuiet,
}

/// A part of a variant that the other parts determine. Every call compares variants, and can skip it.
#[derive(Clone, Debug, Default, Eq)]
pub(super) struct Implied<T>(pub T);

impl<T> PartialEq for Implied<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Everything that goes into a kernel's text: the key of the pipeline cache.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Variant {
    /// The path under `wgsl/`, without its extension.
    pub template: &'static str,
    pub(super) options: SmallVec<[Value; 24]>,
    pub(super) option_names: Implied<SmallVec<[&'static str; 24]>>,
    pub(super) fusions: SmallVec<[Fusion; 3]>,
    /// The steps of each of `fusions` in turn.
    pub(super) steps: SmallVec<[Step; 6]>,
    /// The type that the kernel sums in, and that its operands have unless they say otherwise.
    pub accumulator: DType,
    pub nans: Nans,
    /// Whether f16 is converted by the device's instructions, and not by integer code.
    pub native_f16: bool,
    /// See `Profile::factors_fma`.
    pub(super) factors_fma: bool,
    /// How many fours of operands have a stride along each axis.
    pub(super) quads: u32,
    pub(super) slots: SmallVec<[Slot; 4]>,
}

/// Every call hashes its variants, so this takes only what most often tells them apart, and mixes it cheaply.
impl Hash for Variant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let mix = |all: u64, next: u32| all.wrapping_mul(31).wrapping_add(next.into());
        let options = self.options.iter().map(|value| match value {
            Value::Number(number) => *number,
            Value::Text(text) => text.len() as u32,
        });
        let slots =
            self.slots.iter().map(|slot| slot.dtype.map_or(0, |dtype| dtype as u32) << 2 | slot.fetch as u32);
        let steps = self.steps.iter().map(|step| step.cost() << 16 ^ step.arguments().last().unwrap_or(&0));
        (self.template.len(), options.fold(0, mix), slots.fold(0, mix), steps.fold(0, mix)).hash(state);
    }
}

/// A variant, and what else is needed to build it.
#[derive(Clone)]
pub(crate) struct Kernel {
    pub variant: Variant,
    /// The names of its own parameters. One variant must always be given the same, in the same order.
    pub fields: SmallVec<[&'static str; 20]>,
    /// Whether it uses cooperative matrices, and the op can be planned again without them.
    pub has_fallback: bool,
}

impl Variant {
    pub(super) fn options(&self) -> impl Iterator<Item = (&'static str, Value)> + Clone {
        self.option_names.0.iter().copied().zip(self.options.iter().copied())
    }

    /// The subgroup width that the kernel is laid out for, if it depends on one.
    pub(crate) fn subgroup_width(&self) -> Option<u32> {
        self.options().find_map(|option| match option {
            ("subgroup", Value::Number(width)) => Some(width),
            _ => None,
        })
    }
}

/// The GPU label, such as `elementwise/aligned add (dst: f16x8, x0: f16x8, x1: f16x8) LANES=8`.
impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operand = |slot: &Slot| match (slot.dtype, slot.lanes) {
            (None, _) => format!("{}: any", slot.name),
            (Some(dtype), 1) => format!("{}: {dtype}", slot.name),
            (Some(dtype), lanes) => format!("{}: {dtype}x{lanes}", slot.name),
        };
        f.write_str(self.template)?;
        let mut calls = self.steps.iter().filter_map(|step| match step.source {
            Source::Call { name, .. } => Some(name),
            _ => None,
        });
        match (&self.fusions[..], calls.next(), calls.next()) {
            ([_], Some(name), None) => write!(f, " {name}")?,
            ([_], Some(_), Some(_)) => f.write_str(" formula")?,
            _ => {}
        }
        write!(f, " ({})", Vec::from_iter(self.slots.iter().map(operand)).join(", "))?;
        self.options().try_for_each(|(name, value)| match value {
            Value::Number(0) => Ok(()),
            Value::Number(number) => write!(f, " {}={number}", name.to_uppercase()),
            Value::Text(text) => write!(f, " {}={text}", name.to_uppercase()),
        })
    }
}

/// The most axes that the parameters have room for, beside `slots` operands and `fields` of the kernel's
/// own, if each axis has a stride for `strided` operands.
pub(crate) fn most_axes(slots: usize, fields: usize, strided: usize) -> usize {
    let header = (4 + 2 * slots + fields).div_ceil(4);
    (MAX_PARAMS_BYTES as usize / 16).saturating_sub(header) / (strided.div_ceil(4) + 1)
}
