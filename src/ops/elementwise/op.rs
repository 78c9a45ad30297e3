//! A formula as an op.

use super::{apply, copy};
use crate::formula::{Lowered, broadcast_together};
use crate::kernel::{Recorder, View};
use crate::run::{InPlace, Op, Record, operands, run_methods};
use crate::{Expr, Result, Tensor};

/// # Running
impl Expr {
    run_methods!(|formula, out| &formula.lowered(out.map(Tensor::dtype))?.as_op());
}

/// It has at least one tensor.
impl Lowered<'_> {
    pub fn as_op(&self) -> Op<'_, 1, impl Record> {
        let results = broadcast_together(&self.tensors, self.op).map(|shape| [(shape, self.dtype)]);
        Op::new(self.op, self.tensors[0].gpu(), results, |recorder, [out]| self.record(recorder, out))
            .reading(self.tensors.iter().copied(), InPlace::Safe)
            .choosing(Some(self.dtype))
    }

    fn record(&self, recorder: &Recorder, out: &View) -> Result<()> {
        let (domain, places) = operands(recorder, out, &self.tensors);
        if self.formula.is_copy() && places[1].dtype == out.place.dtype {
            return copy(recorder, out.place, places[1], domain);
        }
        apply(recorder, &self.formula, out.place, &places[1..], domain)
    }
}
