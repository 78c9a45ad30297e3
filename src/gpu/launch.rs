//! One piece of planned work, as plain data: a kernel, its operands and its parameters.

use std::ops::Range;

use smallvec::SmallVec;

use super::kernel::{Cell, Role, Slot};
use super::{Call, Fetch, Storage, Variant};
use crate::DType;
use crate::layout::{Access, Domain};
use crate::plan::Space;

/// A storage, read as one dtype.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub storage: &'a Storage,
    pub dtype: DType,
}

impl Place<'_> {
    pub fn space(&self, call: &Call) -> Space {
        self.storage.space(call, self.dtype)
    }

    /// The quickest way to read vectors of this operand along `axis`.
    pub fn fetch(&self, domain: &Domain, operand: usize, axis: usize, lanes: u32) -> Fetch {
        let is_wide = (2..=32).contains(&(u64::from(lanes) * self.dtype.bytes())) && self.storage.is_padded();
        match domain.stride(operand, axis) {
            _ if lanes == 1 => Fetch::Strided,
            0 => Fetch::Broadcast,
            1 if is_wide && domain.is_aligned(operand, axis, lanes) => Fetch::Aligned,
            1 if is_wide => Fetch::Shifted,
            _ => Fetch::Strided,
        }
    }

    /// Whether `axis` of this output, which is operand 0, is made of whole aligned vectors.
    pub fn stores_whole_vectors(&self, domain: &Domain, axis: usize, lanes: u32) -> bool {
        self.fetch(domain, 0, axis, lanes) == Fetch::Aligned
            && domain.shape[axis].is_multiple_of(lanes as usize)
    }

    /// Whether `axis` of this output can be stored in aligned vectors wherever its lines start, with a
    /// second binding for the elements at their edges.
    pub fn can_store_between_edges(&self, call: &Call, domain: &Domain, axis: usize, lanes: u32) -> bool {
        matches!(self.fetch(domain, 0, axis, lanes), Fetch::Aligned | Fetch::Shifted)
            && call.profile.may_bind_twice
            && call.profile.storage_bindings >= 5
    }
}

pub(super) enum Source<'a> {
    Memory { place: Place<'a>, access: &'a Access, reach: Range<u64> },
    Constant(u64),
}

/// One operand of a launch. By default the kernel takes it an element at a time.
pub(crate) struct Binding<'a> {
    pub(super) slot: Slot,
    pub(super) source: Source<'a>,
}

impl<'a> Binding<'a> {
    pub fn input(name: &'static str, place: Place<'a>, domain: &'a Domain, operand: usize) -> Self {
        let source =
            Source::Memory { place, access: &domain.accesses[operand], reach: domain.reach(operand) };
        Self::new(name, Role::Input, Some(place.dtype), source)
    }

    pub fn output(name: &'static str, place: Place<'a>, domain: &'a Domain, operand: usize) -> Self {
        let mut binding = Self::input(name, place, domain, operand);
        binding.slot.role = Role::Output;
        binding
    }

    /// An operand that is one value everywhere, given as the accumulator's bits.
    pub fn constant(name: &'static str, bits: u64, lanes: u32) -> Self {
        Self::new(name, Role::Constant, None, Source::Constant(bits)).vectors(lanes, Fetch::Broadcast)
    }

    fn new(name: &'static str, role: Role, dtype: Option<DType>, source: Source<'a>) -> Self {
        Self {
            slot: Slot { name, role, cell: Cell::Word, dtype, lanes: 1, lane_axis: 0, fetch: Fetch::Strided },
            source,
        }
    }

    /// Takes `lanes` elements at a time.
    pub fn vectors(mut self, lanes: u32, fetch: Fetch) -> Self {
        (self.slot.lanes, self.slot.fetch) = (lanes, fetch);
        self
    }

    /// For a kernel that starts its vectors where the output's are aligned, and not where lines begin.
    pub fn starting_anywhere(mut self) -> Self {
        if self.slot.fetch == Fetch::Aligned {
            self.slot.fetch = Fetch::Shifted;
        }
        self
    }

    pub fn along(mut self, lane_axis: u32) -> Self {
        self.slot.lane_axis = lane_axis;
        self
    }

    /// Makes its words atomic, for workgroups that combine their findings.
    pub fn atomic(mut self) -> Self {
        self.slot.cell = Cell::Atomic;
        self
    }

    /// The widest cell that serves the slot. WGSL stores whole words, so an output of narrower
    /// elements, written one at a time, has to merge them atomically.
    pub(super) fn choose_cell(&self, half_words: bool) -> Cell {
        let Slot { dtype, lanes, fetch, role, cell, .. } = self.slot;
        let at_once = if matches!(fetch, Fetch::Aligned | Fetch::Shifted) { lanes.into() } else { 1 };
        match dtype.map(|dtype| dtype.bytes() * at_once) {
            _ if cell == Cell::Atomic => cell,
            Some(16..) => Cell::Quad,
            Some(8) => Cell::Pair,
            Some(4) => Cell::Word,
            Some(2) if half_words && at_once == 1 => Cell::Half,
            _ if role == Role::Output => Cell::Atomic,
            _ => Cell::Word,
        }
    }
}

/// A kernel, its operands and its parameters, for one piece of work.
pub(crate) struct Launch<'a> {
    pub variant: Variant,
    pub(super) bindings: SmallVec<[Binding<'a>; 4]>,
    pub(super) params: SmallVec<[(&'static str, u32); 20]>,
    pub(super) axes: SmallVec<[[u32; 8]; 4]>,
    pub(super) rank: u32,
    pub(super) groups: u64,
    pub(super) cost: u64,
}

impl<'a> Launch<'a> {
    pub fn new(template: &'static str, formula: &'static str, accumulator: DType) -> Self {
        let (consts, slots) = Default::default();
        let variant = Variant { template, formula, accumulator, consts, native_f16: false, slots };
        Self {
            variant,
            bindings: SmallVec::new(),
            params: SmallVec::new(),
            axes: SmallVec::new(),
            rank: 0,
            groups: 0,
            cost: 0,
        }
    }

    /// Outputs go first.
    pub fn bind(&mut self, binding: Binding<'a>) {
        self.bindings.push(binding);
    }

    /// Has the kernel take its operands' dtypes as data.
    pub fn generalise(&mut self) {
        self.bindings.iter_mut().for_each(|binding| binding.slot.dtype = None);
    }

    /// A WGSL `const`, which the template can also loop over and branch on.
    pub fn define(&mut self, name: &'static str, value: impl Into<u32>) {
        self.variant.consts.push((name, value.into()));
    }

    /// A field of `params`. One variant must always be given the same ones, in the same order.
    pub fn param(&mut self, name: &'static str, value: u64) {
        debug_assert!(u32::try_from(value).is_ok(), "{name} is {value}");
        self.params.push((name, value as u32));
    }

    /// A stride in `params`. Indices wrap, which makes a negative stride work.
    pub fn stride(&mut self, name: &'static str, value: i64) {
        self.params.push((name, value as u32));
    }

    /// `alpha` and `beta` in `params`, each the accumulator's bits as a low and a high word.
    pub fn factors(&mut self, [alpha, beta]: [u64; 2]) {
        self.params.extend([("alpha_low", alpha as u32), ("alpha_high", (alpha >> 32) as u32)]);
        self.params.extend([("beta_low", beta as u32), ("beta_high", (beta >> 32) as u32)]);
    }

    /// Fills `params.axes` and `params.rank` from these axes, and the domain's first four operands.
    pub fn walk(&mut self, domain: &Domain, axes: impl IntoIterator<Item = usize>) {
        axes.into_iter().for_each(|axis| self.append_axis(domain, axis));
        if self.axes.is_empty() {
            self.axes.push([0, 0, 0, 0, 1, 0, 0, 0]);
        }
        self.rank = self.axes.len() as u32;
    }

    /// Adds an axis after those of [`Self::walk`], for the kernel to step along by itself.
    pub fn append_axis(&mut self, domain: &Domain, axis: usize) {
        let stride =
            |operand: usize| domain.accesses.get(operand).map_or(0, |access| access.strides[axis] as u32);
        self.axes.push([stride(0), stride(1), stride(2), stride(3), domain.shape[axis] as u32, 0, 0, 0]);
    }

    /// The number of workgroups, and the cost of them all; see `Profile::pass_cost`.
    pub fn size(&mut self, groups: u64, cost: u64) {
        (self.groups, self.cost) = (groups, cost);
    }

    /// Whether the kernel converts to or from f16 as a known dtype.
    pub fn converts_f16(&self) -> bool {
        self.variant.accumulator == DType::F32
            && self.bindings.iter().any(|binding| binding.slot.dtype == Some(DType::F16))
    }
}
