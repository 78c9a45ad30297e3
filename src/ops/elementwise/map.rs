//! One formula over a domain, as plain data.

use crate::DType;
use crate::formula::{Formula, Fused};
use crate::kernel::{Binding, Fetch, Launch, Nans, Options, Place};
use crate::layout::Domain;

/// Its domain has the output's access, and then one for each input.
#[derive(Clone, Copy)]
pub(super) struct Map<'a> {
    pub fused: Fused<'a>,
    pub dst: Place,
}

impl<'a> Map<'a> {
    pub fn new(formula: &'a Formula, dst: Place, inputs: &'a [Place]) -> Self {
        Self { fused: Fused::new(formula, inputs), dst }
    }

    pub fn is_common(&self) -> bool {
        self.fused.is_common(self.dst.dtype)
    }

    /// How many results one thread may compute.
    pub fn most_results(&self) -> u32 {
        self.fused.most_copies(false)
    }

    /// The elements in one access: 16 bytes of the output, as far as every input's vector stays within 32.
    /// A long formula takes fewer, and 1 where they would not fill a word.
    pub fn lanes(&self) -> u32 {
        let size = self.dst.dtype.size();
        let widest =
            self.fused.dtypes(self.dst.dtype).map(|dtype| 32 / dtype.size()).fold(16 / size, usize::min);
        let lanes = widest.min(1 << self.most_results().ilog2());
        if lanes * size >= 4 { lanes as u32 } else { 1 }
    }

    /// Whether it takes more instructions than it moves bytes.
    pub fn is_arithmetic_bound(&self) -> bool {
        self.fused.arithmetic() > self.fused.dtypes(self.dst.dtype).map(DType::bytes).sum()
    }

    pub fn cost(&self, domain: &Domain) -> u64 {
        domain.elements() * self.fused.element_cost(self.dst.dtype)
    }

    /// A launch with nothing bound yet.
    pub fn new_launch<O: Options>(&self, options: O, params: O::Params) -> Launch<'a> {
        let mut launch = Launch::new(options, params, self.fused.formula.result_kind());
        if self.fused.formula.is_copy() {
            launch.kernel.variant.nans = Nans::KeepPayload;
        }
        launch
    }

    /// Binds the output, and then the inputs as `read` has them, all in vectors of `lanes`.
    pub fn bind(
        &self,
        launch: &mut Launch<'a>,
        domain: &'a Domain,
        lanes: u32,
        read: impl Fn(Binding<'a>) -> Binding<'a>,
    ) {
        launch.bind(Binding::output("dst", self.dst, domain, 0).vectors(lanes, Fetch::whole(lanes)));
        self.fused.attach(launch, "formula", lanes, domain, read);
    }
}
