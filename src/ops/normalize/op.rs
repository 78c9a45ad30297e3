//! A normalisation as an op, and the formula that gives its results.

use super::Normalize;
use super::passes::Passes;
use crate::formula::{Formula, Input, Lowered};
use crate::kernel::Source;
use crate::ops::reduce::{Monoid, Rule};
use crate::run::{InPlace, Op, Record, operands};
use crate::{DType, Error, Result};

impl Normalize {
    /// `out` is the dtype of the view that it is to write into.
    pub(crate) fn as_op(&self, out: Option<DType>) -> Result<Op<'_, 1, impl Record>> {
        let (rule, op) = (self.rule, self.rule.name());
        let eps = if let Rule::Layer { eps } | Rule::Rms { eps } = rule { Some(eps) } else { None };
        let pending = self.input.pending(op)?;
        let (shape, own) = (pending.shape()?, pending.dtype());
        let (axes, dtype) = (self.axes.of(&shape, op)?, self.dtype.or(out).unwrap_or(own));
        if !own.is_float() {
            return Err(Error::UnsupportedDType { op, dtype: own, rule: None });
        }
        dtype.accept(own, op)?;
        if let Some(value) = eps.filter(|eps| eps.is_nan() || *eps < 0.0) {
            return Err(Error::Negative { op, name: "eps", value });
        }
        let options = [self.weight.as_ref(), self.bias.as_ref()];
        for (tensor, option) in options.into_iter().zip(["weight", "bias"]) {
            match (tensor, eps) {
                (Some(_), None) => return Err(Error::UnusedOption { op, option }),
                (Some(tensor), _) => _ = tensor.layout.broadcast_to(&shape, op)?,
                _ => {}
            }
        }
        let monoid = Monoid::new(rule, own, DType::F32);
        let Lowered { formula, inputs: mut all, .. } = pending.read_as(DType::F32)?;
        let inputs = all.len();
        all.extend(options.into_iter().flatten().map(Input::from));
        let read = all.clone();
        let op = Op::new(op, read[0].tensor.gpu(), Ok([(shape, dtype)]), move |recorder, [out]| {
            let (domain, places) = operands(recorder, out, &all);
            Passes { monoid, prologue: &formula, epilogue: &self.epilogue(), places: &places, inputs }
                .record(recorder, domain, axes)
        });
        Ok(op.reading_inputs(&read, InPlace::Safe).choosing(Some(dtype)))
    }

    /// Gives a result from an element, its line's statistics, and the weight and the bias.
    fn epilogue(&self) -> Formula {
        let rescaling: &[_] = match self.rule {
            Rule::Softmax => &["falloff", "mul"],
            Rule::LogSoftmax => &["sub", "sub"],
            Rule::Layer { .. } => &["norm_difference", "affine"],
            _ => &["norm_product"],
        };
        let options = match [self.weight.as_ref(), self.bias.as_ref()] {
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
