//! `take` and `take_along`, the public gathers.

use super::gather::{Outside, gather};
use crate::kernel::{Recorder, View};
use crate::layout::{MAX_RANK, Shape, broadcast_shapes};
use crate::run::{InPlace, Op, Record, Results, Trial, dtype_method, run_methods};
use crate::{DType, Error, Result, Tensor};

/// The elements that indices name along one axis, with options.
///
/// Indices are of any integer dtype, and a negative one counts from the end. No call waits to check them.
/// One that is out of range reads as zero, and a later call gives an [`Error::Index`]. A new result stays an
/// error. A tensor that was written into gives the error once, and can then be used again.
///
/// # Errors
/// Running it gives [`Error::Axis`] for an axis that does not exist, [`Error::DTypeMismatch`] for indices
/// that are not integers, and [`Error::ShapeMismatch`] where [`along`](Self::along) cannot pair the shapes.
///
/// ```
/// use widetile::{DType, Error, Gpu, Tensor, ops::Take};
///
/// let gpu = Gpu::new()?;
/// let table = Tensor::from_slice(&gpu, &[1u8, 2, 3, 4, 5, 6], &[3, 2])?;
/// let rows = Tensor::from_slice(&gpu, &[-1, 0], &[2])?;
/// let taken = Take::new(&table, 0, &rows).dtype(DType::F32).run()?;
/// assert_eq!(taken.to_vec::<f32>()?, [5.0, 6.0, 1.0, 2.0]);
/// let spoiled = table.take(0, &rows.add(3)?)?;
/// assert!(matches!(spoiled.to_vec::<u8>(), Err(Error::Index { index: 3, len: 3, .. })));
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Take {
    x: Tensor,
    axis: isize,
    indices: Tensor,
    is_along: bool,
    dtype: Option<DType>,
}

impl Take {
    /// NumPy's `take`: the shape of `indices` stands in for `axis`.
    pub fn new(x: &Tensor, axis: isize, indices: &Tensor) -> Self {
        Self { x: x.clone(), axis, indices: indices.clone(), is_along: false, dtype: None }
    }

    /// NumPy's `take_along_axis`: each line of `x` has its own line of `indices`. The two have one rank, and
    /// broadcast together off the axis.
    pub fn along(x: &Tensor, axis: isize, indices: &Tensor) -> Self {
        Self { is_along: true, ..Self::new(x, axis, indices) }
    }

    dtype_method!();
    run_methods!(|op, out| &op.as_op(out.map(Tensor::dtype)));

    fn shape(&self) -> Result<Shape> {
        let (op, own, indices) = (self.name(), self.x.shape(), self.indices.shape());
        let axis = self.x.layout.axis(self.axis, op)?;
        if !self.is_along {
            return Ok([&own[..axis], indices, &own[axis + 1..]].concat().into());
        }
        let mut lines = Shape::from_slice(own);
        lines[axis] = 1;
        let rule = "the indices must have the tensor's rank, and broadcast with it off the axis";
        let shape = broadcast_shapes(&lines, indices).filter(|_| own.len() == indices.len());
        shape.ok_or_else(|| Error::shapes(op, own, indices, rule))
    }

    fn name(&self) -> &'static str {
        if self.is_along { "take_along" } else { "take" }
    }

    /// `out` is the dtype of the view that it is to write into.
    pub(crate) fn as_op(&self, out: Option<DType>) -> Op<'_, 1, impl Record> {
        let results = self.results(self.dtype.or(out));
        Op::new(self.name(), self.x.gpu(), results, |recorder, [out]| self.record(recorder, out))
            .reading([&self.x, &self.indices], InPlace::Unsafe)
            .choosing(self.dtype)
    }

    fn results(&self, chosen: Option<DType>) -> Results {
        let (shape, dtype) = (self.shape()?, chosen.unwrap_or(self.x.dtype));
        self.indices.dtype.check_holds_indices(self.name())?;
        dtype.accept(self.x.dtype, self.name())?;
        Ok([(shape, dtype)])
    }

    fn record(&self, recorder: &Recorder, out: &View) -> Result<()> {
        let axis = self.x.layout.axis(self.axis, self.name())?;
        let (mut out, mut x, mut indices) = (out.clone(), self.x.view(recorder), self.indices.view(recorder));
        if self.x.elements() == 0 {
            // Every index is then outside, but the kernel must still bind something.
            (x.place, x.layout.offset) = (recorder.scratch(1, self.x.dtype), 0);
            x.layout.strides.fill(0);
        }
        if !self.is_along {
            if self.indices.rank() == 0 {
                out = out.with_unit_axis(axis);
            }
            x = (1..self.indices.rank()).fold(x, |x, _| x.with_unit_axis(axis + 1));
            indices = (axis + 1..self.x.rank()).fold(indices, |all, _| all.with_unit_axis(all.shape().len()));
        }
        gather(recorder, &out, (&x, axis), &indices, Outside::Refused)
    }

    fn resized(&self, trial: &Trial) -> Result<Self> {
        let (along, x) = (self.x.layout.axis(self.axis, self.name())?, trial.tensor(&self.x, |axis| axis)?);
        let name = |axis| if self.is_along && axis != along { axis } else { MAX_RANK + axis };
        Ok(Self { x, indices: trial.tensor(&self.indices, name)?, ..*self })
    }
}

/// # Indexing
///
/// [`Take`] has the rules, the errors and the options.
///
/// ```
/// # use widetile::{Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let scores = Tensor::from_slice(&gpu, &[1, 2, 3, 4], &[2, 2])?;
/// let labels = Tensor::from_slice(&gpu, &[1u8, 0], &[2])?;
/// assert_eq!(scores.take(1, &labels)?.to_vec::<i32>()?, [2, 1, 4, 3]);
/// assert_eq!(scores.take_along(1, &labels.unsqueeze(1)?)?.to_vec::<i32>()?, [2, 3]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// The slices of `axis` that `indices` names. Its shape stands in for that axis.
    pub fn take(&self, axis: isize, indices: &Self) -> Result<Self> {
        Take::new(self, axis, indices).run()
    }

    /// From each line along `axis`, the elements that the same line of `indices` names.
    pub fn take_along(&self, axis: isize, indices: &Self) -> Result<Self> {
        Take::along(self, axis, indices).run()
    }
}
