//! A scatter as an op: its shapes, its dtypes and the choice of algorithm.

use super::Scatter;
use super::put::Put;
use crate::kernel::{Recorder, View};
use crate::layout::{Layout, MAX_RANK, Shape, broadcast_shapes};
use crate::ops::elementwise::{copy_view, fill, through_temporary};
use crate::ops::reduce::{End, Rule};
use crate::run::{InPlace, Op, Record, Results, Trial};
use crate::{DType, Error, Result, Scalar, Tensor};

impl Scatter {
    /// The axis, and the indices broadcast to the target's shape off it.
    fn broadcast_indices(&self) -> Result<(usize, Layout)> {
        let (op, target, mut indices) = (self.name(), self.target.shape(), self.indices.layout.clone());
        let axis = self.target.layout.axis(self.axis, op)?;
        if self.indices.rank() == 1 {
            indices = (axis + 1..target.len()).try_fold(indices, |all, _| all.unsqueeze(-1, op))?;
        }
        let rule = "the indices must be 1-d, or have the target's rank and broadcast to it off the axis";
        let mismatch = || {
            let own = self.indices.shape();
            let found = format!("the indices have shape {own:?} where the target has {target:?}");
            Error::one_shape(op, [target, own], rule, found)
        };
        let mut shape = Shape::from_slice(target);
        shape[axis] = match self.indices.shape() {
            [len] => *len,
            own if own.len() == target.len() => own[axis],
            _ => return Err(mismatch()),
        };
        match indices.broadcast_to(&shape, op) {
            Err(Error::ShapeMismatch { .. }) => Err(mismatch()),
            spread => Ok((axis, spread?)),
        }
    }

    /// Checks that `values` broadcast to `spread`, which is the shape of the broadcast indices.
    fn check_values(&self, values: &Tensor, axis: usize, spread: &[usize]) -> Result<()> {
        let (op, own) = (self.name(), values.shape());
        if broadcast_shapes(own, spread).is_none_or(|both| *both != *spread) {
            let rule =
                "the values must broadcast to the target's shape, with the indices' length along the axis";
            let found = format!(
                "the values have shape {own:?} where a target of {:?} and indices of {:?} along axis {axis} take {spread:?}",
                self.target.shape(),
                self.indices.shape(),
            );
            return Err(Error::one_shape(op, [own, spread], rule, found));
        }
        self.check_value_dtype(values.dtype)
    }

    fn check_value_dtype(&self, dtype: DType) -> Result<()> {
        let accepted = self.target.dtype.accept(dtype, self.name());
        accepted.map_err(|error| error.advising(|_| "cast() the values or the target first".into()))
    }

    /// The bits of a scalar, and their dtype. A sum takes it at working precision, and an extreme saturates it.
    fn scalar_bits(&self, mut scalar: Scalar) -> Result<(u64, DType)> {
        let (op, own) = (self.name(), self.target.dtype);
        if scalar.own_dtype().is_float() {
            self.check_value_dtype(DType::F32)?;
        }
        if let (Some(Rule::Extreme(_)), false, Some(value)) = (self.rule, own.is_float(), scalar.to_integer())
        {
            scalar = Scalar::from_integer(value.clamp(own.integers().start, own.integers().end - 1));
        }
        let dtype = if own.is_float() && matches!(self.rule, Some(Rule::Sum)) { DType::F32 } else { own };
        Ok((scalar.bits(dtype, "the value", op)?, dtype))
    }

    /// `out` has the target's dtype.
    fn scatter(&self, recorder: &Recorder, out: &View) -> Result<()> {
        let target = self.target.view(recorder);
        if out.place.buffer != target.place.buffer || !out.layout.coincides_with(&target.layout) {
            copy_view(recorder, out, &target)?;
        }
        let (axis, layout) = self.broadcast_indices()?;
        if layout.elements() == 0 {
            return Ok(());
        }
        let mut values = match self.values.tensor() {
            Ok(values) => values.view(recorder),
            Err(scalar) => {
                let (bits, dtype) = self.scalar_bits(scalar)?;
                let one = recorder.scratch_view(&[], dtype)?;
                fill(recorder, &one, bits).map(|()| one)?
            }
        };
        values.layout = values.layout.broadcast_to(&layout.shape, self.name())?;
        let indices = View { place: self.indices.place(recorder), layout };
        let rule = match self.rule {
            Some(Rule::Sum) if out.place.dtype == DType::Bool => Some(Rule::Extreme(End::Max)),
            rule => rule,
        };
        let put =
            Put { rule, dst: out, axis, indices: &indices, values: &values, checks: !self.skips_outside };
        match rule {
            Some(Rule::Sum) if !out.place.dtype.is_float() && out.place.dtype.size() >= 4 => {
                put.record_atomics(recorder)
            }
            // The value is constant along the axis, so duplicate indices race only to write the same bits.
            None if values.access(values.shape()).strides[axis] == 0 => put.record(recorder, None),
            _ => put.record_sort_reduce(recorder),
        }
    }

    fn name(&self) -> &'static str {
        match self.rule {
            None => "scatter set",
            Some(Rule::Extreme(End::Max)) => "scatter max",
            Some(Rule::Extreme(End::Min)) => "scatter min",
            Some(_) => "scatter add",
        }
    }

    /// `out` is the dtype of the view that it is to write into.
    pub(crate) fn as_op(&self, out: Option<DType>) -> Op<'_, 1, impl Record> {
        let results = self.results(self.dtype.or(out));
        Op::new(self.name(), self.target.gpu(), results, |recorder, [out]| self.record(recorder, out))
            .reading([&self.target], InPlace::Safe)
            .reading([&self.indices].into_iter().chain(self.values.tensor().ok()), InPlace::Unsafe)
            .choosing(self.dtype)
    }

    fn results(&self, chosen: Option<DType>) -> Results {
        let (op, target) = (self.name(), &self.target);
        let (axis, indices) = self.broadcast_indices()?;
        self.indices.dtype.check_holds_indices(op)?;
        match self.values.tensor() {
            Ok(values) => self.check_values(values, axis, &indices.shape)?,
            Err(scalar) => self.scalar_bits(scalar).map(drop)?,
        }
        // An empty result is never read from the device, so a bad index could not be reported later.
        if target.shape()[axis] == 0 && indices.elements() > 0 && !self.skips_outside {
            return Err(Error::EmptyAxis { op, axis, shape: target.shape().to_vec() });
        }
        let dtype = chosen.unwrap_or(target.dtype);
        dtype.accept(target.dtype, op)?;
        Ok([(target.layout.shape.clone(), dtype)])
    }

    fn record(&self, recorder: &Recorder, out: &View) -> Result<()> {
        if out.place.dtype == self.target.dtype {
            return self.scatter(recorder, out);
        }
        through_temporary(recorder, out, self.target.dtype, |own| self.scatter(recorder, own))
    }

    pub(super) fn resized(&self, trial: &Trial) -> Result<Self> {
        let (rank, along) = (self.target.rank(), self.target.layout.axis(self.axis, self.name())?);
        let target = trial.tensor(&self.target, |axis| axis)?;
        // Indices and values have a length of their own along the axis.
        let spread = |tensor: &Tensor, first: usize| {
            trial.tensor(tensor, |axis| if first + axis == along { MAX_RANK } else { first + axis })
        };
        let indices = spread(&self.indices, if self.indices.rank() == 1 { along } else { 0 })?;
        let values = match self.values.tensor() {
            Ok(values) => spread(values, rank.saturating_sub(values.rank()))?.into(),
            Err(scalar) => scalar.into(),
        };
        Ok(Self { target, indices, values, ..*self })
    }
}
