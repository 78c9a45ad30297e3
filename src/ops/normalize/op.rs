//! A normalisation as an op, and the formula that gives its results.

use smallvec::SmallVec;

use super::passes::Passes;
use crate::formula::{Formula, Lowered};
use crate::kernel::{Place, Recorder, Source, View};
use crate::layout::{Axes, AxisSet, Domain, Shape};
use crate::ops::reduce::{Monoid, Rule};
use crate::run::{InPlace, Op};
use crate::{DType, Error, Expr, Gpu, Result, Tensor};

/// A normalisation whose arguments have all been checked.
pub(crate) struct Normalization<'a> {
    monoid: Monoid,
    input: Lowered<'a>,
    shape: Shape,
    axes: AxisSet,
    /// The weight and the bias.
    options: [Option<&'a Tensor>; 2],
    dtype: DType,
}

impl<'a> Normalization<'a> {
    pub(super) fn new(
        rule: Rule,
        input: &'a Expr,
        axes: &Axes,
        options: [Option<&'a Tensor>; 2],
        chosen: Option<DType>,
    ) -> Result<Self> {
        let op = rule.name();
        let eps = if let Rule::Layer { eps } | Rule::Rms { eps } = rule { Some(eps) } else { None };
        let pending = input.pending(op)?;
        let (shape, own) = (pending.shape()?, pending.dtype());
        let (axes, dtype) = (axes.of(&shape, op)?, chosen.unwrap_or(own));
        if !own.is_float() {
            return Err(Error::UnsupportedDType { op, dtype: own });
        }
        dtype.accept(own, op)?;
        if let Some(value) = eps.filter(|eps| eps.is_nan() || *eps < 0.0) {
            return Err(Error::Negative { op, name: "eps", value });
        }
        for (tensor, option) in options.into_iter().zip(["weight", "bias"]) {
            match (tensor, eps) {
                (Some(_), None) => return Err(Error::UnusedOption { op, option }),
                (Some(tensor), _) => _ = tensor.layout.broadcast_to(&shape, op)?,
                _ => {}
            }
        }
        let monoid = Monoid::new(rule, own, DType::F32);
        Ok(Self { monoid, input: pending.read_as(DType::F32)?, shape, axes, options, dtype })
    }

    fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.input.tensors.iter().copied().chain(self.options.into_iter().flatten())
    }

    /// Gives a result from an element, its line's statistics, and the weight and the bias.
    fn epilogue(&self) -> Formula {
        let rescaling: &[_] = match self.monoid.rule {
            Rule::Softmax => &["falloff", "mul"],
            Rule::LogSoftmax => &["sub", "sub"],
            Rule::Layer { .. } => &["norm_difference", "affine"],
            _ => &["norm_product"],
        };
        let options = match self.options {
            [Some(_), Some(_)] => Some("affine"),
            [Some(_), None] => Some("mul"),
            [None, bias] => bias.and(Some("add")),
        };
        let mut formula = Formula::of_input(DType::F32);
        for name in rescaling.iter().copied().chain(options) {
            let mut arguments = vec![formula.steps.len() as u32 - 1, formula.input(DType::F32)];
            arguments.extend((name == "affine").then(|| formula.input(DType::F32)));
            formula.push(Source::Call { name, class: DType::F32, cost: 2 }, &arguments, DType::F32);
        }
        formula
    }
}

impl Op for Normalization<'_> {
    fn name(&self) -> &'static str {
        self.input.op
    }

    fn gpu(&self) -> &Gpu {
        self.input.gpu()
    }

    fn inputs(&self) -> impl Iterator<Item = (&Tensor, InPlace)> {
        self.tensors().map(|input| (input, InPlace::Safe))
    }

    fn chosen_dtype(&self) -> Option<DType> {
        Some(self.dtype)
    }

    fn results(&self, _: Option<DType>) -> Result<[(Shape, DType); 1]> {
        Ok([(self.shape.clone(), self.dtype)])
    }

    fn record(&self, recorder: &Recorder, [out]: &[View; 1]) -> Result<()> {
        let accesses = self.tensors().map(|tensor| tensor.access(&self.shape));
        let domain = Domain::new(&self.shape, std::iter::once(out.access(&self.shape)).chain(accesses));
        let tensors = self.tensors().map(|tensor| tensor.place(recorder));
        let places: SmallVec<[Place; 4]> = std::iter::once(out.place).chain(tensors).collect();
        let (prologue, epilogue) = (&self.input.formula, &self.epilogue());
        Passes { monoid: self.monoid, prologue, epilogue, places: &places, inputs: self.input.tensors.len() }
            .record(recorder, domain, self.axes)
    }
}
