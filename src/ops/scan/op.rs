//! A scan as an op: its dtypes, its shape, and what must be copied first.

use smallvec::SmallVec;

use super::Scan;
use super::passes::Lines;
use crate::formula::{Input, broadcast_together};
use crate::kernel::{Place, Recorder, View};
use crate::layout::Domain;
use crate::ops::elementwise::{copy_view, through_temporary};
use crate::ops::reduce::{End, Monoid, Rule, writing_as};
use crate::run::{InPlace, Op, Record, Results};
use crate::{Axes, DType, Error, Result, Tensor};

impl Scan {
    /// The monoid's arguments.
    fn arguments(&self) -> SmallVec<[&Tensor; 2]> {
        std::iter::once(&self.x).chain(&self.terms).collect()
    }

    fn axis(&self, shape: &[usize]) -> Result<usize> {
        let axes = Axes::from(self.axis).of(shape, self.name())?;
        Ok((0..shape.len()).find(|&axis| axes.contains(axis)).unwrap_or(0))
    }

    /// The box [lines…, the axis], with the accesses of the output and the inputs.
    fn domain(&self, out: &View, inputs: &[View]) -> Result<Domain> {
        let shape = out.shape();
        let mut domain = Domain::of_views(shape, std::iter::once(out).chain(inputs));
        if domain.rank() == 0 {
            domain.insert(0);
        }
        let last = domain.rank() - 1;
        domain.swap(self.axis(shape)?, last);
        if self.reverse {
            domain.flip(last);
        }
        Ok(domain)
    }

    fn scan(&self, recorder: &Recorder, out: &View, inputs: &[View]) -> Result<()> {
        let (domain, dtype) = (self.domain(out, inputs)?, out.place.dtype);
        let kind = match self.rule {
            Rule::Extreme(_) => self.x.dtype.accumulator(),
            _ => dtype.sum_accumulator(domain.shape[domain.rank() - 1] as u64),
        };
        let monoid = Monoid::new(self.rule, inputs[0].place.dtype, kind).running(self.starts.is_some());
        let inputs: SmallVec<[Place; 3]> = inputs.iter().map(|input| input.place).collect();
        let (exclusive, reverse) = (self.exclusive, self.reverse);
        Lines { monoid, exclusive, reverse, merges: false, dst: out.place, inputs: &inputs }
            .record(recorder, domain)
    }

    /// Whether `x` had better be transposed into `out` first, since the kernels read and write along one axis. It must
    /// run along another axis than `out`, and `out` must hold its values exactly.
    fn transposes(&self, recorder: &Recorder, out: &View, x: &View) -> Result<bool> {
        let (domain, dtype) = (self.domain(out, std::slice::from_ref(x))?, out.place.dtype);
        let wraps = !dtype.is_float() && !matches!(self.rule, Rule::Extreme(_));
        let is_transposed = domain
            .finest_axis(1)
            .zip(domain.finest_axis(0))
            .is_some_and(|(axis, own)| domain.stride(1, own).abs() > 16 * domain.stride(1, axis).abs());
        Ok((dtype == x.place.dtype || dtype == DType::F32 || wraps)
            && is_transposed
            && !recorder.profile.is_small(out.layout.elements()))
    }

    fn name(&self) -> &'static str {
        match self.rule {
            Rule::Sum => "cumsum",
            Rule::Product => "cumprod",
            Rule::Extreme(End::Max) => "cummax",
            Rule::Extreme(End::Min) => "cummin",
            rule => rule.name(),
        }
    }

    fn inputs(&self) -> impl Iterator<Item = &Tensor> {
        self.arguments().into_iter().chain(&self.starts)
    }

    /// `out` is the dtype of the view that it is to write into.
    pub(crate) fn as_op(&self, out: Option<DType>) -> Op<'_, 1, impl Record> {
        let results = self.results(self.dtype.or(out));
        Op::new(self.name(), self.x.gpu(), results, |recorder, [out]| self.record(recorder, out))
            .reading(self.inputs(), InPlace::Safe)
            .choosing(self.dtype)
    }

    fn results(&self, chosen: Option<DType>) -> Results {
        let (op, mut input) = (self.name(), self.x.dtype);
        let shape = broadcast_together(
            &SmallVec::<[Input; 2]>::from_iter(self.arguments().into_iter().map(Input::from)),
            op,
        )?;
        self.axis(&shape)?;
        if let Some(terms) = &self.terms {
            if let Some(dtype) = [input, terms.dtype].into_iter().find(|dtype| !dtype.is_float()) {
                return Err(Error::UnsupportedDType { op, dtype, rule: None });
            }
            input = input.promote(terms.dtype, op)?;
        }
        if let Some(starts) = &self.starts {
            starts.check_dtype(DType::Bool, op)?;
            starts.layout.broadcast_to(&shape, op)?;
        }
        let result =
            chosen.unwrap_or(if matches!(self.rule, Rule::Extreme(_)) { input } else { input.widened() });
        result.accept(input, op)?;
        Ok([(shape, result)])
    }

    fn record(&self, recorder: &Recorder, out: &View) -> Result<()> {
        let inputs: SmallVec<[View; 3]> = self.inputs().map(|input| input.view(recorder)).collect();
        let scan_from_first = |out: &View, mut inputs: SmallVec<[View; 3]>| {
            copy_view(recorder, out, &inputs[0])?;
            inputs[0] = out.clone();
            self.scan(recorder, out, &inputs)
        };
        if inputs.len() + 2 > recorder.profile.storage_bindings as usize {
            // An input that is the output takes no binding, which leaves one for the totals.
            return through_temporary(recorder, out, DType::F32, |out| scan_from_first(out, inputs));
        }
        let own = if matches!(self.rule, Rule::Extreme(_)) { self.x.dtype } else { out.place.dtype };
        writing_as(recorder, out, own, |out| match &inputs[..] {
            [x] if self.transposes(recorder, out, x)? => scan_from_first(out, inputs),
            inputs => self.scan(recorder, out, inputs),
        })
    }
}
