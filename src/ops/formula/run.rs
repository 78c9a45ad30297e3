//! A formula as an op.

use smallvec::SmallVec;

use super::expr::{Expr, Tree};
use super::lower::{Lowered, lower};
use crate::kernel::{Place, Recorder, View};
use crate::layout::{Domain, Shape, broadcast_shapes};
use crate::ops::builder::run_methods;
use crate::ops::elementwise::{apply, copy};
use crate::ops::op::{InPlace, Op};
use crate::{DType, Error, Gpu, Result, Tensor};

pub(crate) struct Fused<'a> {
    name: &'static str,
    lowered: Lowered<'a>,
}

/// # Running
impl Expr {
    run_methods!(|formula, out| &formula.fused(out.map(Tensor::dtype))?);

    /// `chosen` is the result's dtype, which applies to the last step alone.
    pub(crate) fn fused(&self, chosen: Option<DType>) -> Result<Fused<'_>> {
        let name = match &self.0 {
            Tree::Node(node) if node.is_over_leaves() => node.operation.name(),
            _ => "formula",
        };
        let lowered = lower(&self.0, chosen, name)?;
        if lowered.tensors.is_empty() {
            Err(Error::NoTensor { op: name })
        } else {
            Ok(Fused { name, lowered })
        }
    }
}

impl Op for Fused<'_> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn gpu(&self) -> &Gpu {
        self.lowered.tensors[0].gpu()
    }

    fn inputs(&self) -> impl Iterator<Item = (&Tensor, InPlace)> {
        self.lowered.tensors.iter().map(|&input| (input, InPlace::Safe))
    }

    fn chosen_dtype(&self) -> Option<DType> {
        Some(self.lowered.dtype)
    }

    fn results(&self, _: Option<DType>) -> Result<[(Shape, DType); 1]> {
        let mut shape = self.lowered.tensors[0].layout.shape.clone();
        for other in self.lowered.tensors[1..].iter().map(|tensor| tensor.shape()) {
            shape = broadcast_shapes(&shape, other)
                .ok_or_else(|| Error::shapes(self.name, &shape, other, "they must broadcast together"))?;
        }
        Ok([(shape, self.lowered.dtype)])
    }

    fn record(&self, recorder: &Recorder, [out]: &[View; 1]) -> Result<()> {
        let (Lowered { formula, tensors, .. }, shape) = (&self.lowered, out.shape());
        let accesses = tensors.iter().map(|tensor| tensor.access(shape));
        let domain = Domain::new(shape, std::iter::once(out.access(shape)).chain(accesses));
        let inputs: SmallVec<[Place; 3]> = tensors.iter().map(|tensor| tensor.place(recorder)).collect();
        if formula.is_copy() && inputs[0].dtype == out.place.dtype {
            return copy(recorder, out.place, inputs[0], domain);
        }
        apply(recorder, formula, out.place, &inputs, domain)
    }
}
