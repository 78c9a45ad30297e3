//! A formula that fits one kernel: cuts its domain into pieces, and chooses the kernel for each.

use crate::Result;
use crate::formula::{Formula, Fused};
use crate::kernel::{Binding, Fetch, Launch, Nans, Options, Place, Recorder, output_name};
use crate::layout::Domain;
use crate::plan::{Space, split};

/// Reads take longer once tensors span several gigabytes, so from an output of this size a thread keeps four
/// vectors in flight. Below it that costs 3%.
const MIN_UNROLLED_BYTES: u64 = 4 << 30;

/// An elementwise map. The domains that go with it have `dst` as operand 0, then each input, and then `more_outputs`.
#[derive(Clone, Copy)]
pub(super) struct Map<'a> {
    pub fused: Fused<'a>,
    pub dst: Place,
    /// Where the formula's results after its first go. Only the aligned kernel takes any.
    pub more_outputs: &'a [Place],
}

impl<'a> Map<'a> {
    pub fn new(formula: &'a Formula, dst: Place, inputs: &'a [Place]) -> Self {
        Self { fused: Fused::new(formula, inputs), dst, more_outputs: &[] }
    }

    /// `places` has one for each operand.
    pub fn of_operands(formula: &'a Formula, places: &'a [Place]) -> Self {
        let (inputs, more_outputs) = places[1..].split_at(formula.input_kinds().count());
        Self { more_outputs, ..Self::new(formula, places[0], inputs) }
    }

    /// The place of each operand.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        [self.dst].into_iter().chain(self.fused.inputs.iter().chain(self.more_outputs).copied())
    }

    /// The operand and the place of each result.
    pub fn outputs(&self) -> impl Iterator<Item = (usize, Place)> {
        [(0, self.dst)]
            .into_iter()
            .chain((1 + self.fused.inputs.len()..).zip(self.more_outputs.iter().copied()))
    }

    pub fn is_common(&self) -> bool {
        self.fused.is_common(self.dst.dtype)
    }

    /// How many results one thread may compute, each with its own inlined copy of the formula.
    pub fn most_results(&self) -> u32 {
        self.fused.most_copies(false)
    }

    /// The elements in one access: 16 bytes of the narrowest output, as far as every other vector stays within 32.
    /// A long formula takes fewer, and 1 where they would not fill a word.
    pub fn lanes(&self) -> u32 {
        let size =
            self.more_outputs.iter().fold(self.dst.dtype.size(), |size, place| size.min(place.dtype.size()));
        let widest = self.places().map(|place| 32 / place.dtype.size()).fold(16 / size, usize::min);
        let lanes = widest.min(1 << self.most_results().ilog2());
        if lanes * size >= 4 { lanes as u32 } else { 1 }
    }

    /// Whether it takes more instructions than it moves bytes.
    pub fn is_arithmetic_bound(&self) -> bool {
        self.fused.arithmetic() > self.places().map(|place| place.dtype.bytes()).sum::<u64>()
    }

    pub fn cost(&self, domain: &Domain) -> u64 {
        let more = self.more_outputs.iter().map(|place| place.dtype.bytes()).sum::<u64>();
        domain.elements().saturating_mul(self.fused.element_cost(self.dst.dtype) + more)
    }

    /// A launch with nothing bound yet.
    pub fn new_launch<O: Options>(&self, options: O, params: O::Params) -> Launch<'a> {
        let mut launch = Launch::new(options, params, self.fused.formula.result_kind());
        if self.fused.formula.is_copy() {
            launch.kernel.variant.nans = Nans::KeepPayload;
        }
        launch
    }

    /// Binds the outputs and the inputs in vectors of `lanes`. `read` chooses how each input is fetched.
    pub fn bind(
        &self,
        launch: &mut Launch<'a>,
        domain: &'a Domain,
        lanes: u32,
        read: impl Fn(Binding<'a>) -> Binding<'a>,
    ) {
        for (result, ((operand, place), kind)) in
            self.outputs().zip(self.fused.formula.result_kinds()).enumerate()
        {
            let output = Binding::output(output_name(result), place, domain, operand);
            launch.bind(output.vectors(lanes, Fetch::whole(lanes)).of_kind(kind));
        }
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

    /// `domain` is simplified, and is a single piece.
    pub fn launch_piece(&self, recorder: &Recorder, mut domain: Domain) -> Result<()> {
        if recorder.profile.is_general(domain.elements(), self.is_common()) {
            let mut launch = self.aligned(&domain, 1, 1);
            // A caller's formula has a pipeline to itself in any case, and decoding any dtype would double its time.
            if !(self.fused.formula.is_compound() && self.is_common()) {
                launch.generalise();
            }
            return recorder.launch(launch);
        }
        let (inner, lanes) = (domain.rank() - 1, self.lanes());
        let unroll = |lanes, wanted| if wanted * lanes <= self.most_results() { wanted } else { 1 };
        let launch = if let Some(transpose) = self.transpose(recorder, &domain) {
            self.transposed(&domain, transpose)
        } else if lanes == 1 {
            self.aligned(&domain, 1, 1)
        } else if self
            .outputs()
            .all(|(operand, place)| place.is_whole_vectors(&domain, operand, inner, lanes))
        {
            // Where arithmetic takes longer than memory, a second vector amortises a thread's overhead.
            let wanted = if self.dst.bytes >= MIN_UNROLLED_BYTES {
                4
            } else if self.is_arithmetic_bound() {
                2
            } else {
                1
            };
            self.aligned(&domain, lanes, unroll(lanes, wanted))
        } else if let (Some(runs), []) = (self.output_runs(&domain, lanes), self.more_outputs) {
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
