//! A reduction as an op: its dtypes, its shape and its empty cases.

use smallvec::SmallVec;

use super::Reduce;
use super::fold::Fold;
use super::monoid::{Monoid, Rule, writing_as};
use crate::formula::{Input, Lowered};
use crate::kernel::{Place, Recorder, View};
use crate::layout::{AxisSet, Domain, Shape, elements};
use crate::ops::elementwise::fill;
use crate::run::{InPlace, Op, Record};
use crate::{DType, Error, Result, Scalar};

impl Rule {
    /// The dtype that it gives unless another is chosen.
    fn result(self, input: DType) -> DType {
        match self {
            Self::Sum | Self::Product => input.widened(),
            Self::Mean | Self::Variance { .. } | Self::LogSumExp if !input.is_float() => DType::F32,
            Self::Any | Self::All => DType::Bool,
            Self::Position(_) => DType::I64,
            _ => input,
        }
    }

    /// Whether it is computed in the dtype that is chosen, and not converted to it.
    fn wraps(self) -> bool {
        matches!(self, Self::Sum | Self::Product)
    }

    /// The monoid for lines of `len`.
    fn monoid(self, input: DType, result: DType, len: u64) -> Monoid {
        let kind = match self {
            Self::Sum => result.sum_accumulator(len),
            Self::Product => result.accumulator(),
            Self::Extreme(_) | Self::Position(_) => input.accumulator(),
            Self::Any | Self::All => DType::U64,
            _ => DType::F32,
        };
        Monoid { len, ..Monoid::new(self, input, kind) }
    }

    /// Its result for no elements, if it has one.
    fn of_nothing(self) -> Option<f64> {
        match self {
            Self::Sum | Self::Any => Some(0.0),
            Self::Product | Self::All => Some(1.0),
            Self::Mean | Self::Variance { .. } => Some(f64::NAN),
            Self::LogSumExp => Some(f64::NEG_INFINITY),
            _ => None,
        }
    }
}

/// A reduction whose arguments have all been checked.
pub(crate) struct Reduction<'a> {
    input: Lowered<'a>,
    shape: Shape,
    axes: AxisSet,
    keeps_dims: bool,
    dtype: DType,
    monoid: Monoid,
    /// Whether the formula takes its tensors a second time, at the first element of each line.
    subtracts_first: bool,
}

impl Reduce {
    /// `out` is the dtype of the view that it is to write into.
    pub(crate) fn checked(&self, out: Option<DType>) -> Result<Reduction<'_>> {
        let &Self { rule, ref input, ref axes, keeps_dims, dtype } = self;
        let op = rule.name();
        let pending = input.pending(op)?;
        let (shape, own) = (pending.shape()?, rule.result(pending.dtype()));
        let axes = axes.of(&shape, op)?;
        let reduced: Shape =
            (0..shape.len()).filter(|&axis| axes.contains(axis)).map(|axis| shape[axis]).collect();
        if let Some(axis) = (0..shape.len()).find(|&axis| axes.contains(axis) && shape[axis] == 0)
            && rule.of_nothing().is_none()
        {
            return Err(Error::EmptyAxis { op, axis, shape: shape.to_vec() });
        }
        let dtype = dtype.or(out).unwrap_or(own);
        dtype.accept(if rule.wraps() { pending.dtype() } else { own }, op)?;
        let (element, len) = (pending.dtype(), elements(&reduced));
        if matches!(rule, Rule::Position(_)) && !dtype.holds_integers_to(len - 1) {
            let value = (len - 1).to_string();
            return Err(Error::ScalarValue { op, name: "the last index", value, dtype });
        }
        let mut monoid = rule.monoid(element, dtype, len);
        // Rounding large integers to f32 would lose how they differ, which is all that a variance is.
        let subtracts_first =
            matches!(rule, Rule::Variance { .. }) && !element.is_float() && element.size() >= 4;
        let mut input = pending.read_as(if subtracts_first { element } else { monoid.kind })?;
        if subtracts_first {
            input.formula = input.formula.less_itself(element);
            input.inputs.extend(input.inputs.clone());
        }
        if monoid.input.is_float() && !input.formula.is_copy() {
            // A formula's floats are not rounded, and so may lie outside their dtype's range.
            monoid.input = DType::F32;
        }
        Ok(Reduction { input, shape, axes, keeps_dims, dtype, monoid, subtracts_first })
    }
}

impl Reduction<'_> {
    pub fn as_op(&self) -> Op<'_, 1, impl Record> {
        let len = |(axis, &len): (usize, &usize)| {
            if self.axes.contains(axis) { self.keeps_dims.then_some(1) } else { Some(len) }
        };
        let results = Ok([(self.shape.iter().enumerate().filter_map(len).collect(), self.dtype)]);
        let (name, inputs) = (self.monoid.rule.name(), &self.input.inputs);
        Op::new(name, inputs[0].tensor.gpu(), results, |recorder, [out]| self.record(recorder, out))
            .reading_inputs(inputs, InPlace::Unsafe)
            .choosing(Some(self.dtype))
    }

    fn record(&self, recorder: &Recorder, out: &View) -> Result<()> {
        if let (true, Some(value)) = (self.shape.contains(&0), self.monoid.rule.of_nothing()) {
            return fill(
                recorder,
                out,
                Scalar::from(value).bits(self.dtype, "the result", self.monoid.rule.name())?,
            );
        }
        let own =
            if self.monoid.rule.wraps() { self.dtype } else { self.monoid.rule.result(self.monoid.input) };
        writing_as(recorder, out, own, |out| self.fold(recorder, out))
    }

    fn fold(&self, recorder: &Recorder, out: &View) -> Result<()> {
        let mut dst = out.access(out.shape());
        let reduced = || (0..self.shape.len()).filter(|&axis| self.axes.contains(axis));
        if !self.keeps_dims {
            reduced().for_each(|axis| dst.strides.insert(axis, 0));
        }
        let inputs = &self.input.inputs;
        let access = |(index, input): (usize, &Input)| {
            let mut access = input.access(&self.shape);
            if self.subtracts_first && index >= inputs.len() / 2 {
                reduced().for_each(|axis| access.strides[axis] = 0);
            }
            access
        };
        let accesses = std::iter::once(dst).chain(inputs.iter().enumerate().map(access));
        let places: SmallVec<[Place; 3]> = inputs.iter().map(|input| input.place(recorder)).collect();
        let domain = Domain::new(&self.shape, accesses);
        Fold::new(self.monoid, &self.input.formula, &places, out.place).record(recorder, domain, self.axes)
    }
}
