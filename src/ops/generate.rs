//! Ops that have no input.

use super::op::{InPlace, Op};
use super::run::run;
use crate::kernel::{Recorder, View};
use crate::layout::Shape;
use crate::{DType, Gpu, Result, Tensor};

/// A new tensor, which `record` writes.
pub(super) struct Generate<'a, F> {
    pub gpu: &'a Gpu,
    pub op: &'static str,
    pub shape: &'a [usize],
    pub dtype: DType,
    pub record: F,
}

impl<F: Fn(&Recorder, &View) -> Result<()>> Generate<'_, F> {
    pub fn run(&self) -> Result<Tensor> {
        run(self).map(|[result]| result)
    }
}

impl<F: Fn(&Recorder, &View) -> Result<()>> Op for Generate<'_, F> {
    fn name(&self) -> &'static str {
        self.op
    }

    fn gpu(&self) -> &Gpu {
        self.gpu
    }

    fn inputs(&self) -> impl Iterator<Item = (&Tensor, InPlace)> {
        std::iter::empty()
    }

    fn chosen_dtype(&self) -> Option<DType> {
        None
    }

    fn results(&self, _: Option<DType>) -> Result<[(Shape, DType); 1]> {
        Ok([(self.shape.into(), self.dtype)])
    }

    fn record(&self, recorder: &Recorder, [out]: &[View; 1]) -> Result<()> {
        (self.record)(recorder, out)
    }
}
