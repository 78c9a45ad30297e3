//! Deterministic split-K: slices of K are summed side by side into planes of scratch, and those are added in order.

use std::borrow::Cow;

use super::gemm::Gemm;
use super::loader::{A, B, Loader};
use super::product::Product;
use crate::formula::Formula;
use crate::kernel::Recorder;
use crate::{Result, Scalar};

/// Slices are multiples of this, which is a whole number of any kernel's vectors.
const SLICE_UNIT: u64 = 64;

/// K in `count` slices of `depth` terms. The last may be shorter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slices {
    pub count: u64,
    pub depth: u64,
}

impl Slices {
    /// At most `most` slices.
    pub fn of(depth: u64, most: u64) -> Self {
        Self::in_units(depth, most, SLICE_UNIT)
    }

    /// The same, of which all but the last are multiples of `unit`.
    pub fn in_units(depth: u64, most: u64, unit: u64) -> Self {
        let each = depth.div_ceil(most.max(1)).next_multiple_of(unit);
        Self { count: depth.div_ceil(each), depth: each }
    }
}

impl Product<'_> {
    /// How many planes of partial sums the scratch holds.
    pub fn most_slices(&self, recorder: &Recorder) -> u64 {
        recorder.profile.scratch() / (self.results() * self.accumulator.bytes())
    }

    /// Has `launch` compute the slices. If there are several, the epilogue runs in the kernel that adds them up.
    pub fn record_slices(
        &self,
        recorder: &Recorder,
        slices: Slices,
        launch: impl FnOnce(Gemm) -> Result<()>,
    ) -> Result<()> {
        if slices.count == 1 {
            return launch(Gemm { product: Cow::Borrowed(self), slices, planes: None });
        }
        let ([m, _, k], kind) = (self.axes(), self.accumulator);
        if slices.count > self.most_slices(recorder) {
            return self.record_halves(recorder, 0..k);
        }
        let partial = recorder.scratch(slices.count * self.results(), kind);
        let unchanged = Formula::linear(kind, Scalar::one_bits(kind), None);
        let product = self.summing_into(partial, &unchanged);
        let mut planes = product.domain.with_operands(&[0]);
        (planes.shape[k], planes.accesses[0].strides[k]) = (slices.count as usize, self.results() as i64);

        // The partial sums are a matrix with a row for each slice, to be multiplied by a row of ones.
        let mut ones = Formula::default();
        ones.scalar(Scalar::one_bits(kind), kind);
        let mut total = Product { forced: None, ..self.clone() };
        total.set_loader(A, Loader::Formula { formula: &ones, inputs: 0, dtype: kind, most_stored: 0 }, None);
        total.set_loader(B, Loader::Dense, Some((partial, planes.accesses[0].clone())));
        total.domain.shape[k] = planes.shape[k];
        // b differs along M, so M joins the batch, which becomes more columns as far as it can.
        total.domain.insert(m + 1);
        total.domain.simplify(3);
        while total.axes()[0] > 0 && total.domain.merge(total.axes()[0] - 1, total.axes()[1]) {}

        launch(Gemm { product: Cow::Owned(product), slices, planes: Some(planes) })?;
        total.record_split_k_sum(recorder)
    }
}
