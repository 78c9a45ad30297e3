//! One piece of planned work, as plain data: a kernel, its operands and its parameters.

use std::sync::LazyLock;

use smallvec::SmallVec;

use super::fields::{Field, Options, Value};
use super::place::Place;
use super::steps::{Source, Step, scalar_field};
use super::variant::{Cell, Fetch, Fusion, Kernel, Nans, Role, Slot, Variant};
use crate::DType;
use crate::layout::{Access, Domain};

const REPORT: &str = "report";
/// The domain of an operand that has no strides.
static FIRST_ELEMENT: LazyLock<Domain> = LazyLock::new(|| Domain::new(&[], [Access::still(0)]));

/// One operand of a launch. By default the kernel takes it an element at a time.
pub(crate) struct Binding<'a> {
    pub(super) slot: Slot,
    pub place: Place,
    pub(super) domain: &'a Domain,
    /// Which of the domain's accesses is its own.
    pub operand: usize,
    /// The accumulator's, if there is none.
    kind: Option<DType>,
}

impl<'a> Binding<'a> {
    pub fn input(name: &'static str, place: Place, domain: &'a Domain, operand: usize) -> Self {
        let slot = Slot {
            name,
            role: Role::Input,
            owner: None,
            cell: Cell::Word,
            dtype: Some(place.dtype),
            kind: DType::U32,
            lanes: 1,
            is_transposed: false,
            fetch: Fetch::Strided,
            is_invariant: false,
        };
        Self { slot, place, domain, operand, kind: None }
    }

    pub fn output(name: &'static str, place: Place, domain: &'a Domain, operand: usize) -> Self {
        let mut binding = Self::input(name, place, domain, operand);
        binding.slot.role = Role::Output;
        binding
    }

    /// The output bound once more, for the partial vectors at the two ends of a row; see `wgsl/common/tails.wgsl`.
    pub fn tails(place: Place, domain: &'a Domain) -> Self {
        Self::output("tails", place, domain, 0)
    }

    /// What `Recorder::report` gave.
    pub fn report(place: Place) -> Self {
        Self::output(REPORT, place, &FIRST_ELEMENT, 0).of_kind(DType::U32).atomic()
    }

    /// All of a buffer that fits one window, for a kernel that works out its own addresses in it.
    pub fn whole(name: &'static str, place: Place) -> Self {
        let table_extent = (place.bytes.div_ceil(place.dtype.bytes()) - 1) as u32;
        Self::input(name, Place { table_extent, ..place }, &FIRST_ELEMENT, 0)
    }

    pub fn name(&self) -> &'static str {
        self.slot.name
    }

    /// Takes `lanes` elements at a time along `axis`, in the quickest way that its strides allow.
    pub fn vectors_along(self, axis: usize, lanes: u32) -> Self {
        let fetch = self.place.fetch(self.domain, self.operand, axis, lanes);
        self.vectors(lanes, fetch)
    }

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

    /// Says whether its vectors lie along the second of the kernel's two axes.
    pub fn transposed(mut self, is_transposed: bool) -> Self {
        self.slot.is_transposed = is_transposed;
        self
    }

    /// Tells the kernel if it stands still along `axis`, so that one read can serve many elements.
    pub fn noting_invariance(mut self, axis: usize) -> Self {
        self.slot.is_invariant = self.domain.stride(self.operand, axis) == 0;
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
    pub(super) axes: SmallVec<[[u32; 4]; 8]>,
    pub(super) rank: u32,
    pub(super) groups: u64,
    pub(super) cost: u64,
}

impl<'a> Launch<'a> {
    pub fn new<O: Options>(options: O, params: O::Params, accumulator: DType) -> Self {
        let variant = Variant {
            template: O::TEMPLATE,
            options: SmallVec::new(),
            option_names: Default::default(),
            fusions: SmallVec::new(),
            steps: SmallVec::new(),
            accumulator,
            nans: Nans::Any,
            native_f16: false,
            factors_fma: false,
            quads: 1,
            slots: SmallVec::new(),
        };
        let mut kernel = Box::new(Kernel { variant, fields: SmallVec::new(), has_fallback: false });
        let mut words = SmallVec::new();
        options.write(&[""; 6], &mut |name, value| {
            kernel.variant.option_names.0.push(name);
            kernel.variant.options.push(value);
        });
        params.write(&[""; 6], &mut |name, value| {
            if let Value::Number(word) = value {
                kernel.fields.push(name);
                words.push(word);
            }
        });
        Self {
            kernel,
            bindings: SmallVec::new(),
            params: words,
            axes: SmallVec::new(),
            rank: 0,
            groups: 0,
            cost: 0,
        }
    }

    /// Adds a formula, with the bits of its `scalars`, and returns the number of its first input among those of all
    /// the kernel's formulas. The caller binds the inputs.
    pub fn fuse(&mut self, fusion: Fusion, steps: &[Step], scalars: &[u64]) -> usize {
        let Kernel { variant, fields, .. } = &mut *self.kernel;
        let mut taken: usize = variant.steps.iter().map(Step::words).sum();
        for (step, bits) in steps.iter().filter(|step| step.source == Source::Scalar).zip(scalars) {
            for word in 0..step.words() {
                fields.push(scalar_field(taken));
                self.params.push((bits >> (32 * word)) as u32);
                taken += 1;
            }
        }
        let first_input = variant.fusions.iter().map(|earlier| earlier.inputs).sum();
        variant.fusions.push(fusion);
        variant.steps.extend_from_slice(steps);
        first_input
    }

    /// Outputs are put before inputs, which the recorder checks against them. A report stays last.
    pub fn bind(&mut self, mut binding: Binding<'a>) {
        binding.slot.kind = binding.kind.unwrap_or(self.kernel.variant.accumulator);
        let is_output = |binding: &Binding| binding.slot.role == Role::Output && binding.slot.name != REPORT;
        let outputs = self.bindings.iter().take_while(|earlier| is_output(earlier)).count();
        self.bindings.insert(if is_output(&binding) { outputs } else { self.bindings.len() }, binding);
    }

    /// Has the kernel take as data the dtypes of those operands that it takes an element at a time.
    pub fn generalise(&mut self) {
        let single = self.bindings.iter_mut().filter(|binding| binding.slot.fetch == Fetch::Strided);
        single.for_each(|binding| binding.slot.dtype = None);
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
        let (start, quads) = (self.axes.len(), self.kernel.variant.quads as usize);
        (0..quads).for_each(|_| self.axes.push([0; 4]));
        self.axes[start..]
            .as_flattened_mut()
            .iter_mut()
            .zip(strides)
            .for_each(|(word, stride)| *word = stride as u32);
        self.axes.push([len as u32, 0, 0, 0]);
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
