//! A formula as an op.

use smallvec::SmallVec;

use super::{apply, copy};
use crate::formula::{Lowered, broadcast_together};
use crate::kernel::{Place, Recorder, View};
use crate::layout::{Domain, Shape};
use crate::run::{InPlace, Op, run_methods};
use crate::{DType, Expr, Gpu, Result, Tensor};

/// # Running
impl Expr {
    run_methods!(|formula, out| &formula.lowered(out.map(Tensor::dtype))?);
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
