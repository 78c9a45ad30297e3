//! A formula as an op.

use smallvec::SmallVec;

use super::expr::{Expr, Operand, Operation};
use super::lower::{Lowered, Pending, Term, broadcast_together, lower, lower_one};
use super::rules::Function;
use crate::kernel::{Place, Recorder, View};
use crate::layout::{Domain, Shape};
use crate::ops::builder::run_methods;
use crate::ops::elementwise::{apply, copy};
use crate::ops::op::{InPlace, Op};
use crate::{DType, Error, Gpu, Result, Tensor};

/// # Running
impl Expr {
    run_methods!(|formula, out| &formula.lowered(out.map(Tensor::dtype))?);

    /// `chosen` is the dtype of the view that it is to write into.
    pub(crate) fn lowered(&self, chosen: Option<DType>) -> Result<Lowered<'_>> {
        let lowered = lower(&self.0, chosen).map_err(|error| {
            error.advising(|dtype| format!("end the formula with .cast(DType::{dtype:?})"))
        })?;
        if lowered.tensors.is_empty() { Err(Error::NoTensor { op: lowered.op }) } else { Ok(lowered) }
    }

    /// As the input of `op`.
    pub(crate) fn pending(&self, op: &'static str) -> Result<Pending<'_>> {
        Pending::new(&self.0, op)
    }
}

/// The formula of one `function` of a tensor and `others`, with no tree built for it.
pub(super) fn one_step<'a>(
    function: &'static Function,
    first: &'a Tensor,
    others: impl IntoIterator<Item = &'a Operand>,
    chosen: Option<DType>,
) -> Result<Lowered<'a>> {
    let others = others.into_iter().map(|other| Term::from(&other.0));
    lower_one(Operation::Call(function), std::iter::once(Term::Tensor(first)).chain(others), chosen)
}

/// It has at least one tensor.
impl Op for Lowered<'_> {
    fn name(&self) -> &'static str {
        self.op
    }

    fn gpu(&self) -> &Gpu {
        self.tensors[0].gpu()
    }

    fn inputs(&self) -> impl Iterator<Item = (&Tensor, InPlace)> {
        self.tensors.iter().map(|&input| (input, InPlace::Safe))
    }

    fn chosen_dtype(&self) -> Option<DType> {
        Some(self.dtype)
    }

    fn results(&self, _: Option<DType>) -> Result<[(Shape, DType); 1]> {
        Ok([(broadcast_together(&self.tensors, self.op)?, self.dtype)])
    }

    fn record(&self, recorder: &Recorder, [out]: &[View; 1]) -> Result<()> {
        let (Lowered { formula, tensors, .. }, shape) = (self, out.shape());
        let accesses = tensors.iter().map(|tensor| tensor.access(shape));
        let domain = Domain::new(shape, std::iter::once(out.access(shape)).chain(accesses));
        let inputs: SmallVec<[Place; 3]> = tensors.iter().map(|tensor| tensor.place(recorder)).collect();
        if formula.is_copy() && inputs[0].dtype == out.place.dtype {
            return copy(recorder, out.place, inputs[0], domain);
        }
        apply(recorder, formula, out.place, &inputs, domain)
    }
}
