//! A formula that fits one kernel: cuts its domain into pieces, and chooses the kernel for each.

use crate::formula::{Formula, Fused};
use crate::kernel::{Binding, Fetch, Launch, Nans, Options, Place, Recorder};
use crate::layout::Domain;
use crate::plan::{Space, split};
use crate::{DType, Result};

/// Reads take longer once tensors span several gigabytes, so from an output of this size a thread keeps four
/// vectors in flight. Below it that costs 3%.
const MIN_UNROLLED_BYTES: u64 = 4 << 30;

/// An elementwise map. The domains that go with it have the output as operand 0, and then each input.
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

    /// How many results one thread may compute, each with its own inlined copy of the formula.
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
        self.fused.arithmetic() > self.fused.dtypes(self.dst.dtype).map(DType::bytes).sum::<u64>()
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

    /// Binds the output and the inputs in vectors of `lanes`. `read` chooses how each input is fetched.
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

    /// `domain` is simplified. `spaces` has one for each operand, or is `None` if the domain is a single piece.
    pub fn record(&self, recorder: &Recorder, domain: Domain, spaces: Option<&[Space]>) -> Result<()> {
        let Some(shared) = self.shared_input(recorder, &domain) else {
            return self.record_pieces(recorder, domain, spaces);
        };
        let batch = domain.shape[0];
        let per_launch = batch.div_ceil(batch.div_ceil(self.most_items(recorder)));
        (0..batch).step_by(per_launch).try_for_each(|first| {
            let mut items = domain.narrowed(0, first..batch.min(first + per_launch));
            if items.shape[0] == 1 {
                items.simplify(0);
                self.record_pieces(recorder, items, spaces)
            } else {
                self.record_items(recorder, &items, shared)
            }
        })
    }

    fn record_pieces(&self, recorder: &Recorder, domain: Domain, spaces: Option<&[Space]>) -> Result<()> {
        let Some(spaces) = spaces else { return self.launch_piece(recorder, domain) };
        split(domain, spaces).try_for_each(|mut piece| {
            piece.domain.simplify(0);
            self.launch_piece(recorder, piece.domain)
        })
    }

    fn launch_piece(&self, recorder: &Recorder, mut domain: Domain) -> Result<()> {
        let (inner, lanes) = (domain.rank() - 1, self.lanes());
        let unroll = |lanes, wanted| if wanted * lanes <= self.most_results() { wanted } else { 1 };
        let launch = if recorder.profile.is_general(domain.elements(), self.is_common()) {
            let mut launch = self.aligned(&domain, 1, 1);
            launch.generalise();
            launch
        } else if let Some(transpose) = self.transpose(recorder, &domain) {
            self.transposed(&domain, transpose)
        } else if lanes == 1 {
            self.aligned(&domain, 1, 1)
        } else if self.dst.stores_whole_vectors(&domain, inner, lanes) {
            // Where arithmetic takes longer than memory, a second vector amortises a thread's overhead.
            let wanted = if self.dst.bytes >= MIN_UNROLLED_BYTES {
                4
            } else if self.is_arithmetic_bound() {
                2
            } else {
                1
            };
            self.aligned(&domain, lanes, unroll(lanes, wanted))
        } else if let Some(runs) = self.output_runs(&domain, lanes) {
            if inner == 0 {
                domain.insert(0);
            }
            self.ragged(&domain, &runs, lanes)
        } else {
            self.aligned(&domain, 1, unroll(1, 4))
        };
        recorder.launch(launch)
    }
}
