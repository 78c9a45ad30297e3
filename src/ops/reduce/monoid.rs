//! The monoids that reductions, normalising and scans share. Each is defined in `wgsl/monoid`.

use crate::kernel::{Binding, Fetch, Launch, Nans, Options, Recorder, View, Wide, fields};
use crate::ops::elementwise::through_temporary;
use crate::{DType, Result};

fields! {
    /// See `wgsl/monoid/monoid.wgsl`.
    struct MonoidOptions {
        monoid: &'static str, rule: &'static str, words: u32, merges: bool, statistics: u32, may_overflow: bool, boxes: bool,
    }
    struct MonoidParams { count: Option<Wide>, divisor: Option<f32>, root_eps: Option<f32>, flip: Option<u32>, worst: Option<Wide> }
}

/// Which end of the order wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::ops) enum End {
    Max,
    Min,
}

/// What is computed, and with that how its last state becomes a result.
#[derive(Clone, Copy, Debug)]
pub(in crate::ops) enum Rule {
    Sum,
    Product,
    Any,
    All,
    Mean,
    Variance { ddof: usize },
    Extreme(End),
    Position(End),
    LogSumExp,
    Linear,
    Softmax,
    LogSoftmax,
    Layer { eps: f64 },
    Rms { eps: f64 },
}

impl Rule {
    /// The name of its op, for errors.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Product => "prod",
            Self::Any => "any",
            Self::All => "all",
            Self::Mean => "mean",
            Self::Variance { .. } => "var",
            Self::Extreme(End::Max) => "max",
            Self::Extreme(End::Min) => "min",
            Self::Position(End::Max) => "argmax",
            Self::Position(End::Min) => "argmin",
            Self::LogSumExp => "logsumexp",
            Self::Linear => "linear scan",
            Self::Softmax => "softmax",
            Self::LogSoftmax => "log_softmax",
            Self::Layer { .. } => "layer_norm",
            Self::Rms { .. } => "rms_norm",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(in crate::ops) struct Monoid {
    pub rule: Rule,
    /// The dtype of the elements.
    pub input: DType,
    /// The type that they are taken in as: `F32`, `U32` or `U64`.
    pub kind: DType,
    /// The length of a line, for the rules whose result depends on it.
    pub len: u64,
    /// Whether it is segmented, so that a state also has a head flag.
    pub has_segments: bool,
    /// Whether it is a running sum of floats, which must stay monotone. See `wgsl/scan/sum_carry.wgsl`.
    pub is_monotone: bool,
    /// Whether a float sum's totals past f32's range are NaN-boxed, on their way to a scatter's target.
    pub boxes: bool,
}

impl Monoid {
    pub fn new(rule: Rule, input: DType, kind: DType) -> Self {
        Self { rule, input, kind, len: 0, has_segments: false, is_monotone: false, boxes: false }
    }

    /// The same monoid, for a scan.
    pub fn running(self, has_segments: bool) -> Self {
        Self { has_segments, is_monotone: self.is_float_sum(), ..self }
    }

    /// Its file's name.
    pub fn name(&self) -> &'static str {
        match self.rule {
            Rule::Sum | Rule::Mean if self.kind == DType::F32 => "float_sum",
            Rule::Sum | Rule::Mean | Rule::Any | Rule::All => "sum",
            Rule::Product => "product",
            Rule::Variance { .. } | Rule::Layer { .. } | Rule::Rms { .. } => "moments",
            Rule::Extreme(_) => "extreme",
            Rule::Position(_) => "position",
            Rule::LogSumExp | Rule::Softmax | Rule::LogSoftmax => "exponentials",
            Rule::Linear => "linear",
        }
    }

    /// The words of a state in scratch: a power of two, so that a state is one aligned vector.
    /// In a scan they are all zero for the identity.
    pub fn words(&self) -> u32 {
        let own = match self.rule {
            _ if self.is_monotone => return 4,
            _ if self.may_overflow() => 2,
            Rule::Product if self.kind == DType::F32 => 3,
            Rule::LogSumExp | Rule::Softmax | Rule::LogSoftmax => 2,
            Rule::Position(_) => 4,
            Rule::Variance { .. } | Rule::Layer { .. } | Rule::Rms { .. } => 5,
            Rule::Linear => 6,
            _ => self.kind.size() as u32 / 4,
        };
        (own + u32::from(self.has_segments)).next_power_of_two()
    }

    pub fn stored_bytes(&self) -> u64 {
        4 * u64::from(self.words())
    }

    /// Has the kernel take `binding`, which is of u32 scratch, a state at a time.
    pub fn states<'a>(&self, binding: Binding<'a>) -> Binding<'a> {
        binding.vectors(self.words(), Fetch::Aligned).of_kind(DType::U32)
    }

    /// How many floats it gives for each line, if it serves to normalise.
    pub fn statistics(&self) -> u32 {
        match self.rule {
            Rule::Rms { .. } => 1,
            Rule::Softmax | Rule::LogSoftmax => 2,
            Rule::Layer { .. } => 3,
            _ => 0,
        }
    }

    /// The most elements that a thread reduces at once. A product's must stay in range until it is renormalised.
    pub fn most_in_fragment(&self) -> u32 {
        if matches!(self.rule, Rule::Product) { 32 } else { 64 }
    }

    pub fn is_float_sum(&self) -> bool {
        self.name() == "float_sum"
    }

    /// Whether it is a sum in which some group of terms may overflow f32. No count of f16 or of integers can.
    pub fn may_overflow(&self) -> bool {
        self.is_float_sum() && matches!(self.input, DType::F32 | DType::BF16)
    }

    /// Whether it is a sum of integers so small that a tile's fits 32 bits.
    pub fn sums_in_u32(&self) -> bool {
        self.name() == "sum" && self.input.size() <= 2 && !self.has_segments
    }

    /// Whether a scan may take its totals in any order.
    pub fn commutes(&self) -> bool {
        !self.has_segments && !self.is_monotone && !matches!(self.rule, Rule::Linear)
    }

    /// The type of a result in the kernel.
    pub fn result_kind(&self) -> DType {
        if matches!(self.rule, Rule::Position(_)) { DType::U64 } else { self.kind }
    }

    /// For a kernel that takes in states if it `merges`, and otherwise elements.
    pub fn options(&self, merges: bool) -> MonoidOptions {
        let rule = match self.rule {
            Rule::Any => "any",
            Rule::All => "all",
            Rule::Mean => "mean",
            Rule::LogSoftmax => "log_softmax",
            Rule::Rms { .. } => "rms",
            _ => "plain",
        };
        let (monoid, words, statistics) = (self.name(), self.words(), self.statistics());
        let (may_overflow, boxes) = (self.may_overflow(), self.boxes);
        MonoidOptions { monoid, rule, words, merges, statistics, may_overflow, boxes }
    }

    pub fn params(&self) -> MonoidParams {
        let mut params = MonoidParams { count: None, divisor: None, root_eps: None, flip: None, worst: None };
        match self.rule {
            Rule::All => params.count = Some(Wide(self.len)),
            Rule::Mean => params.divisor = Some(self.len as f64 as f32),
            Rule::Variance { ddof } => {
                params.divisor = Some(self.len.saturating_sub(ddof as u64) as f64 as f32)
            }
            Rule::Extreme(end) | Rule::Position(end) => {
                params.flip = Some(if end == End::Min { u32::MAX } else { 0 });
                params.worst = Some(Wide(self.worst(end)));
            }
            Rule::Layer { eps } | Rule::Rms { eps } => params.root_eps = Some(eps.sqrt() as f32),
            _ => {}
        }
        params
    }

    /// A launch that computes in this monoid's kind.
    pub fn new_launch<'a, O: Options>(&self, options: O, params: O::Params) -> Launch<'a> {
        let mut launch = Launch::new(options, params, self.kind);
        if self.is_float_sum() || self.statistics() > 0 {
            launch.kernel.variant.nans = Nans::AllQuiet;
        }
        launch
    }

    /// The integer that every other of the input's dtype beats.
    fn worst(&self, end: End) -> u64 {
        let range = self.input.integers();
        (if end == End::Max { range.start } else { range.end - 1 }) as u64
    }
}

/// Has `record` write results whose own dtype is `own` into `out`. A kernel can store an integer into
/// a dtype that is no wider than its kind, and any other conversion takes a pass of its own.
pub(in crate::ops) fn writing_as(
    recorder: &Recorder,
    out: &View,
    own: DType,
    record: impl FnOnce(&View) -> Result<()>,
) -> Result<()> {
    let dtype = out.place.dtype;
    if dtype.is_float() == own.is_float() && dtype.size() <= own.accumulator().size() {
        return record(out);
    }
    through_temporary(recorder, out, own, record)
}
