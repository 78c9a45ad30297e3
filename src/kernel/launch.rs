//! One piece of planned work, as plain data: a kernel, its operands and its parameters.

use std::ops::Range;
use std::sync::LazyLock;

use smallvec::SmallVec;

use super::place::Place;
use super::variant::{Cell, Fetch, Kernel, Role, Slot, Variant};
use crate::DType;
use crate::device::Profile;
use crate::layout::{Access, Domain};
use crate::plan::Space;

#[derive(Clone, Copy)]
pub(crate) enum Input {
    Memory(Place),
    /// The accumulator's bits. Its access stands still.
    Constant(u64),
}

impl Input {
    pub fn place(self) -> Option<Place> {
        if let Self::Memory(place) = self { Some(place) } else { None }
    }

    pub fn space(self, profile: &Profile) -> Space {
        self.place().map_or(Space::at_most(1, 1), |place| place.space(profile))
    }

    /// Binds it to be read in vectors along `axis`, as fast as its strides allow.
    pub fn bind<'a>(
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

pub(super) enum Data<'a> {
    Memory { place: Place, access: &'a Access, reach: Range<u64> },
    Constant(u64),
}

/// One operand of a launch. By default the kernel takes it an element at a time.
pub(crate) struct Binding<'a> {
    pub(super) slot: Slot,
    pub(super) data: Data<'a>,
    /// The accumulator's, if there is none.
    kind: Option<DType>,
}

impl<'a> Binding<'a> {
    pub fn input(name: &'static str, place: Place, domain: &'a Domain, operand: usize) -> Self {
        let data = Data::Memory { place, access: &domain.accesses[operand], reach: domain.reach(operand) };
        Self::new(name, Role::Input, Some(place.dtype), data)
    }

    pub fn output(name: &'static str, place: Place, domain: &'a Domain, operand: usize) -> Self {
        let mut binding = Self::input(name, place, domain, operand);
        binding.slot.role = Role::Output;
        binding
    }

    /// What `Recorder::report` gave. It goes last.
    pub fn report(place: Place) -> Self {
        static STILL: LazyLock<Access> = LazyLock::new(|| Access::still(0));
        let data = Data::Memory { place, access: &STILL, reach: 0..1 };
        Self::new("report", Role::Output, Some(place.dtype), data).of_kind(DType::U32).atomic()
    }

    /// An operand that is one value everywhere, given as the accumulator's bits.
    pub fn constant(name: &'static str, bits: u64, lanes: u32) -> Self {
        Self::new(name, Role::Constant, None, Data::Constant(bits)).vectors(lanes, Fetch::Broadcast)
    }

    fn new(name: &'static str, role: Role, dtype: Option<DType>, data: Data<'a>) -> Self {
        Self {
            slot: Slot {
                name,
                role,
                cell: Cell::Word,
                dtype,
                kind: DType::U32,
                lanes: 1,
                lane_axis: 0,
                fetch: Fetch::Strided,
            },
            data,
            kind: None,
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

    /// Gives its values another type in the kernel than the accumulator's.
    pub fn of_kind(self, kind: DType) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// Makes its words atomic, for workgroups that combine their findings.
    pub fn atomic(mut self) -> Self {
        self.slot.cell = Cell::Atomic;
        self
    }

    /// The widest cell that serves the slot. WGSL stores whole words, so an output of narrower
    /// elements, written one at a time, has to merge them atomically.
    pub(crate) fn choose_cell(&self, half_words: bool) -> Cell {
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
    /// Boxed, since it is large and is handed on several times.
    pub kernel: Box<Kernel>,
    pub(super) bindings: SmallVec<[Binding<'a>; 4]>,
    pub(super) params: SmallVec<[u32; 20]>,
    pub(super) axes: SmallVec<[u32; 32]>,
    pub(super) rank: u32,
    pub(super) groups: u64,
    pub(super) cost: u64,
}

impl<'a> Launch<'a> {
    pub fn new(template: &'static str, formula: &'static str, accumulator: DType) -> Self {
        let (steps, consts, slots) = Default::default();
        let variant =
            Variant { template, formula, steps, accumulator, consts, native_f16: false, quads: 1, slots };
        Self {
            kernel: Box::new(Kernel { variant, fields: SmallVec::new(), has_fallback: false }),
            bindings: SmallVec::new(),
            params: SmallVec::new(),
            axes: SmallVec::new(),
            rank: 0,
            groups: 0,
            cost: 0,
        }
    }

    /// Outputs go first.
    pub fn bind(&mut self, mut binding: Binding<'a>) {
        binding.slot.kind = binding.kind.unwrap_or(self.kernel.variant.accumulator);
        self.bindings.push(binding);
    }

    /// Has the kernel take as data the dtypes of those operands that it takes an element at a time.
    pub fn generalise(&mut self) {
        let single = self.bindings.iter_mut().filter(|binding| binding.slot.fetch == Fetch::Strided);
        single.for_each(|binding| binding.slot.dtype = None);
    }

    /// A WGSL `const`, which the template can also loop over and branch on.
    pub fn define(&mut self, name: &'static str, value: impl Into<u32>) {
        self.kernel.variant.consts.push((name, value.into()));
    }

    /// A field of `params`.
    pub fn param(&mut self, name: &'static str, value: u64) {
        debug_assert!(u32::try_from(value).is_ok(), "{name} is {value}");
        self.kernel.fields.push(name);
        self.params.push(value as u32);
    }

    /// A stride in `params`. Indices wrap, which makes a negative stride work.
    pub fn stride(&mut self, name: &'static str, value: i64) {
        self.param(name, (value as u32).into());
    }

    /// `alpha` and `beta` in `params`, each the accumulator's bits as a low and a high word.
    pub fn factors(&mut self, [alpha, beta]: [u64; 2]) {
        self.wide_param(["alpha_low", "alpha_high"], alpha);
        self.wide_param(["beta_low", "beta_high"], beta);
    }

    /// 64 bits in `params`, as a low and a high word.
    pub fn wide_param(&mut self, [low, high]: [&'static str; 2], value: u64) {
        self.param(low, value & 0xffff_ffff);
        self.param(high, value >> 32);
    }

    /// For wgsl/common/piece.wgsl: the piece has these indices of an axis, at most 2^30.
    pub fn piece(&mut self, first: usize, count: usize) {
        self.wide_param(["lead_low", "lead_high"], (1u64 << 30).wrapping_sub(first as u64));
        self.param("piece_len", count as u64);
    }

    /// Fills `params.axes` and `params.rank` from these axes of the domain.
    pub fn walk(&mut self, domain: &Domain, axes: impl IntoIterator<Item = usize>) {
        self.kernel.variant.quads = domain.accesses.len().div_ceil(4) as u32;
        for axis in axes {
            self.append_axis(domain, axis);
            self.rank += 1;
        }
        if self.rank == 0 {
            self.push_axis(1, std::iter::empty());
            self.rank = 1;
        }
    }

    /// Adds an axis after those of [`Self::walk`], for the kernel to step along by itself.
    pub fn append_axis(&mut self, domain: &Domain, axis: usize) {
        self.push_axis(domain.shape[axis], domain.accesses.iter().map(|access| access.strides[axis]));
    }

    fn push_axis(&mut self, len: usize, strides: impl Iterator<Item = i64>) {
        let end = self.axes.len() + 4 * self.kernel.variant.quads as usize;
        self.axes.extend(strides.map(|stride| stride as u32));
        self.axes.resize(end, 0);
        self.axes.extend_from_slice(&[len as u32, 0, 0, 0]);
    }

    /// The number of workgroups, and the cost of them all; see `Profile::pass_cost`.
    pub fn size(&mut self, groups: u64, cost: u64) {
        (self.groups, self.cost) = (groups, cost);
    }

    /// Whether the kernel converts to or from f16 as a known dtype.
    pub fn converts_f16(&self) -> bool {
        self.bindings.iter().any(|binding| binding.slot.dtype == Some(DType::F16))
    }
}
