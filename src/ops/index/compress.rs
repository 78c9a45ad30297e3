//! `compress`: keeping the slices that a mask selects.

use super::compact::Compaction;
use super::gather::{Outside, gather};
use crate::kernel::{Recorder, View};
use crate::layout::{MAX_RANK, Shape};
use crate::ops::Reduce;
use crate::ops::elementwise::fill;
use crate::run::{
    Explanation, InPlace, Op, Pipelines, Record, Targets, Trial, all_sizes_methods, dtype_method, explain,
    planning_methods, run, run_into_first,
};
use crate::{DType, Error, Result, Tensor};

/// The slices of one axis where a mask is true, in order, with options.
///
/// The mask is a 1-d bool of that axis's length. The result's size depends on its values, so
/// [`run`](Self::run) waits for their count. [`run_into`](Self::run_into) never waits. Without an output,
/// `explain` and `warm_up` take the mask to be all true. `warm_up_all_sizes` covers any count.
///
/// # Errors
/// Running it gives [`Error::Axis`] for an axis that does not exist, and [`Error::DTypeMismatch`] or
/// [`Error::ShapeMismatch`] for another mask.
///
/// ```
/// use widetile::{Gpu, Tensor, ops::Compress};
///
/// let gpu = Gpu::new()?;
/// let lives = Tensor::from_slice(&gpu, &[3, 0, 5, 0], &[4])?;
/// let count = Compress::new(&lives, 0, &lives.gt(0)?).run_into(&lives)?;
/// assert_eq!(count.item::<i64>()?, 2);
/// assert_eq!(lives.to_vec::<i32>()?, [3, 5, 5, 0]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Compress {
    x: Tensor,
    axis: isize,
    mask: Tensor,
    dtype: Option<DType>,
}

impl Compress {
    /// NumPy's `compress`.
    pub fn new(x: &Tensor, axis: isize, mask: &Tensor) -> Self {
        Self { x: x.clone(), axis, mask: mask.clone(), dtype: None }
    }

    dtype_method!();

    /// Waits for the count, queues the op, and returns its result as a new row-major tensor.
    ///
    /// # Errors
    /// Those of the op, and of [`Tensor::to_vec`].
    pub fn run(&self) -> Result<Tensor> {
        const OP: &str = "compress";
        self.x.gpu().engine.check_not_recording(OP)?;
        let count = self.counting(OP)?.run().and_then(|count| count.read_new::<i64>(OP));
        self.run_counted(OP, count)
    }

    /// [`run`](Self::run), without blocking the executor's thread. A write that is queued before this
    /// finishes may reach the result.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub async fn run_async(&self) -> Result<Tensor> {
        const OP: &str = "compress_async";
        let (engine, mut own) = (&self.x.gpu().engine, self.clone());
        let start = move || {
            // The mask must not change between its count and its use.
            own.mask = own.checked(OP)?.mask.copy()?;
            Ok((own.counting(OP)?.run()?, own))
        };
        let (count, own) = engine.on_helper(OP, start).await.map_err(|error| error.renamed(OP))?;
        let count = count.to_vec_async::<i64>().await;
        engine.on_helper(OP, move || own.run_counted(OP, count)).await
    }

    /// Queues the op to fill `out` from its start, as far as that has room, and leave the rest. Returns the
    /// count of true elements as a 0-d i64. `out` has the tensor's shape off the axis, and its dtype unless
    /// another was chosen. It may share storage with the inputs: they count as read first.
    ///
    /// # Errors
    /// Those of the op, [`Error::ShapeMismatch`] or [`Error::DTypeMismatch`] for another `out`, and
    /// [`Error::SelfOverlap`] for a broadcast view.
    pub fn run_into(&self, out: &Tensor) -> Result<Tensor> {
        let op = self.filling(out)?;
        let count = Tensor::unwritten(self.x.gpu(), &[], DType::I64, op.name)?;
        run_into_first(&op.as_op(), out, &count).map(|()| count)
    }

    planning_methods!(out);
    all_sizes_methods!(out);

    fn plan_only(&self, out: Targets<1>, wanted: Pipelines) -> Result<Explanation> {
        let Some([out]) = out else {
            let op = self.checked("compress")?;
            if wanted == Pipelines::Build {
                self.counting(op.name)?.warm_up().map_err(|error| error.renamed(op.name))?;
            }
            return explain(&op.as_op(), None, wanted);
        };
        let op = self.filling(out)?;
        explain(&op.as_op(), Some([out, &Tensor::imagined(self.x.gpu(), &[], DType::I64, op.name)?]), wanted)
    }

    pub(crate) fn plan_in(&self, trial: &Trial, out: Targets<1>) -> Result<()> {
        let given = out.map_or_else(|| self.checked("compress"), |[out]| self.filling(out))?;
        let (x, mask) = (trial.tensor(&self.x, |axis| axis)?, trial.tensor(&self.mask, |_| given.axis)?);
        let (own, capacity) = (Self { x, mask, ..*self }, trial.len(MAX_RANK, given.capacity));
        let with_capacity =
            |capacity, is_exact| own.checked(given.name).map(|op| Compressing { capacity, is_exact, ..op });
        if let Some([out]) = out {
            let count = Tensor::imagined(self.x.gpu(), &[], DType::I64, given.name)?;
            return trial.plan(&with_capacity(capacity, false)?.as_op(), Some([out, &count]));
        }
        let len = own.x.shape()[given.axis];
        trial.plan(&own.counting(given.name)?.checked(None)?.as_op(), None)?;
        trial.plan(&with_capacity(capacity.min(len), true)?.as_op(), None)?;
        trial.plan(&with_capacity(capacity, false)?.as_op(), None)?;
        let in_place = with_capacity(len, false)?;
        let can_write = trial.input_to_write(&in_place.as_op()).is_some();
        if can_write { trial.plan_in_place(&in_place.as_op(), &own.x) } else { Ok(()) }
    }

    /// The reduction that counts the mask's true elements. Arguments are checked first, so that an error needs no wait.
    fn counting(&self, name: &'static str) -> Result<Reduce> {
        self.checked(name).map(|_| Reduce::sum(&self.mask, 0))
    }

    fn run_counted(&self, name: &'static str, count: Result<Vec<i64>>) -> Result<Tensor> {
        let capacity = count.map_err(|error| error.renamed(name))?[0] as usize;
        run(&Compressing { capacity, ..self.checked(name)? }.as_op()).map(|[kept, _]| kept)
    }

    pub(crate) fn filling(&self, out: &Tensor) -> Result<Compressing<'_>> {
        let op = self.checked("compress_into")?;
        let capacity = out.shape().get(op.axis).copied().unwrap_or(op.capacity);
        Ok(Compressing { capacity, is_exact: false, ..op })
    }

    fn checked(&self, name: &'static str) -> Result<Compressing<'_>> {
        let Self { x, mask, .. } = self;
        let (axis, dtype) = (x.layout.axis(self.axis, name)?, self.dtype.unwrap_or(x.dtype));
        mask.check_dtype(DType::Bool, name)?;
        if mask.shape() != [x.shape()[axis]] {
            let rule = "the mask must be 1-d, and as long as the axis";
            return Err(Error::shapes(name, x.shape(), mask.shape(), rule));
        }
        dtype.accept(x.dtype, name)?;
        Ok(Compressing { name, x: Some(x), axis, mask, dtype, capacity: x.shape()[axis], is_exact: true })
    }
}

/// A compression whose arguments have all been checked. Its outputs are what is kept, and the count.
pub(crate) struct Compressing<'a> {
    pub(super) name: &'static str,
    /// Without it, the indices of the mask's true elements are written.
    pub(super) x: Option<&'a Tensor>,
    pub(super) axis: usize,
    pub(super) mask: &'a Tensor,
    pub(super) dtype: DType,
    /// The output's length along the axis.
    pub(super) capacity: usize,
    /// Whether exactly that many elements are known to be selected, so that the whole output is written.
    pub(super) is_exact: bool,
}

impl Compressing<'_> {
    pub fn as_op(&self) -> Op<'_, 2, impl Record<2>> {
        let source = self.x.unwrap_or(self.mask);
        let mut shape = source.layout.shape.clone();
        shape[self.axis] = self.capacity;
        let results = Ok([(shape, self.dtype), (Shape::new(), DType::I64)]);
        let mut op =
            Op::new(self.name, source.gpu(), results, |recorder, outputs| self.record(recorder, outputs));
        op.keeps_part_of_output = !self.is_exact;
        op.reading(self.x.into_iter().chain([self.mask]), InPlace::Unsafe).choosing(Some(self.dtype))
    }

    fn record(&self, recorder: &Recorder, [out, count]: &[View; 2]) -> Result<()> {
        let (axis, len, mask) = (self.axis, self.mask.shape()[0], &self.mask.view(recorder));
        if len == 0 {
            return fill(recorder, count, 0);
        }
        let line = |view: &View| {
            let mut line = view.clone();
            line.layout.shape = [view.shape()[axis]].as_slice().into();
            line.layout.strides = [view.layout.strides[axis]].as_slice().into();
            line
        };
        let x = self.x.map(|x| x.view(recorder));
        let Some(x) = x.as_ref().filter(|x| x.layout.elements() != len as u64) else {
            return Compaction { mask, src: x.as_ref().map(line).as_ref(), dst: &line(out) }
                .record(recorder, count);
        };

        // Where a slice has several elements, the selected indices are compacted, and the slices gathered by those.
        let capacity = if out.layout.elements() == 0 { 0 } else { self.capacity.min(len) };
        let indices = recorder.scratch_view(&[capacity], DType::counting_to(len as u64))?;
        if capacity > 0 && !self.is_exact {
            fill(recorder, &indices, len as u64)?;
        }
        Compaction { mask, src: None, dst: &indices }.record(recorder, count)?;
        if capacity == 0 {
            return Ok(());
        }
        let indices = (axis + 1..x.shape().len()).fold(indices, |all, _| all.with_unit_axis(1));
        let outside = if self.is_exact { Outside::Impossible } else { Outside::Skipped };
        gather(recorder, &out.narrowed(axis, 0..capacity), (x, axis), &indices, outside)
    }
}

/// # Masks
///
/// [`Compress`] has the rules, the errors and the options.
///
/// ```
/// # use widetile::{Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let points = Tensor::from_slice(&gpu, &[1, 2, 3, 4, 5, 6], &[3, 2])?;
/// let mask = Tensor::from_slice(&gpu, &[true, false, true], &[3])?;
/// assert_eq!(points.compress(0, &mask)?.to_vec::<i32>()?, [1, 2, 5, 6]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// The slices of `axis` where `mask` is true. This waits for their count.
    pub fn compress(&self, axis: isize, mask: &Self) -> Result<Self> {
        Compress::new(self, axis, mask).run()
    }

    /// [`compress`](Self::compress), without blocking the executor's thread.
    pub async fn compress_async(&self, axis: isize, mask: &Self) -> Result<Self> {
        Compress::new(self, axis, mask).run_async().await
    }

    /// Fills `out` from its start with those slices, as far as it has room, and returns the count of all
    /// true elements as a 0-d i64. `out` may be this tensor. This waits for nothing.
    pub fn compress_into(&self, axis: isize, mask: &Self, out: &Self) -> Result<Self> {
        Compress::new(self, axis, mask).run_into(out)
    }
}
