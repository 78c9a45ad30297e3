//! The public sorts.

use super::order::Order;
use super::sorting::Sorting;
use crate::kernel::{Recorder, View};
use crate::run::{
    Explanation, InPlace, Op, Pipelines, Record, Results, Targets, Trial, all_sizes_methods, explain,
    planning_methods, run, run_into, run_one,
};
use crate::{DType, Result, Tensor};

/// A stable sort along one axis, with options. It gives the values, and their indices as i64.
///
/// Equal elements keep their order, in both directions. NaN of either sign is the largest value, −0 equals
/// 0, and every value keeps its bits. `docs/reliability.md` has the scratch that it takes.
///
/// # Errors
/// Running it gives [`Error::Axis`](crate::Error::Axis) for an axis that does not exist, and
/// [`Error::OutOfRange`](crate::Error::OutOfRange) if the axis is shorter than what [`first`](Self::first) asks for.
///
/// ```
/// use widetile::{Gpu, Tensor, ops::Sort};
///
/// let gpu = Gpu::new()?;
/// let distances = Tensor::from_slice(&gpu, &[4.0f32, f32::NAN, 1.0, 4.0, 9.0], &[5])?;
/// let (nearest, which) = Sort::new(&distances, 0).first(3).run()?;
/// assert_eq!(nearest.to_vec::<f32>()?, [1.0, 4.0, 4.0]);
/// assert_eq!(which.to_vec::<i64>()?, [2, 0, 3]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Sort {
    name: &'static str,
    x: Tensor,
    axis: isize,
    is_descending: bool,
    first: Option<usize>,
}

impl Sort {
    /// Sorts each line of `x` along `axis`, smallest first.
    pub fn new(x: &Tensor, axis: isize) -> Self {
        Self { name: "sort", x: x.clone(), axis, is_descending: false, first: None }
    }

    /// Puts the largest first.
    pub fn descending(self) -> Self {
        Self { is_descending: true, ..self }
    }

    /// Gives only the first `k` of each line. A few of a long line are found without sorting the rest.
    pub fn first(self, k: usize) -> Self {
        Self { first: Some(k), ..self }
    }

    /// Queues the op, and returns the values and the indices as new row-major tensors.
    ///
    /// # Errors
    /// Those of the op, and [`Error::OutOfMemory`](crate::Error::OutOfMemory).
    pub fn run(&self) -> Result<(Tensor, Tensor)> {
        run(&self.as_op()).map(Into::into)
    }

    /// Queues the op to write into two views of the results' shape and dtypes. They may share storage with
    /// the input, which counts as read first.
    ///
    /// # Errors
    /// Those of the op, [`Error::ShapeMismatch`](crate::Error::ShapeMismatch) or
    /// [`Error::DTypeMismatch`](crate::Error::DTypeMismatch) for other views,
    /// [`Error::SelfOverlap`](crate::Error::SelfOverlap) for a broadcast one, and
    /// [`Error::OutputsOverlap`](crate::Error::OutputsOverlap).
    pub fn run_into(&self, values: &Tensor, indices: &Tensor) -> Result<()> {
        run_into(&self.as_op(), [values, indices])
    }

    planning_methods!(values, indices);
    all_sizes_methods!(values, indices);

    fn plan_only(&self, targets: Targets<2>, wanted: Pipelines) -> Result<Explanation> {
        explain(&self.as_op(), targets, wanted)
    }

    pub(crate) fn plan_in(&self, trial: &Trial, targets: Targets<2>) -> Result<()> {
        let own = Self { x: trial.broadcast(&self.x)?, ..*self };
        let op = own.as_op();
        trial.plan(&op, targets)?;
        let (None, Some(input)) = (targets, trial.input_to_write(&op)) else { return Ok(()) };
        trial.plan_in_place(&op, &input)
    }

    fn record_into(&self, recorder: &Recorder, values: Option<&View>, indices: Option<&View>) -> Result<()> {
        let axis = self.x.layout.axis(self.axis, self.name)?;
        let [values, indices] = [values, indices].map(|output| output.map(|view| view.with_last(axis)));
        let order = Order::new(self.x.dtype, self.is_descending);
        Sorting { order, src: self.x.view(recorder).with_last(axis), values, indices }.record(recorder)
    }

    fn results(&self) -> Results<2> {
        let (layout, axis) = (&self.x.layout, self.x.layout.axis(self.axis, self.name)?);
        let shape = layout.narrow(axis, 0, self.first.unwrap_or(layout.shape[axis]), self.name)?.shape;
        Ok([(shape.clone(), self.x.dtype), (shape, DType::I64)])
    }

    pub(crate) fn as_op(&self) -> Op<'_, 2, impl Record<2>> {
        let op = Op::new(self.name, self.x.gpu(), self.results(), |recorder, [values, indices]| {
            self.record_into(recorder, Some(values), Some(indices))
        });
        op.reading([&self.x], InPlace::Unsafe).choosing(Some(self.x.dtype))
    }

    /// Runs it for only its indices, or only its values.
    fn run_for_one(&self, is_indices: bool) -> Result<Tensor> {
        let results = self.results().map(|[values, indices]| [if is_indices { indices } else { values }]);
        let op = Op::new(self.name, self.x.gpu(), results, |recorder, [out]| {
            self.record_into(recorder, (!is_indices).then_some(out), is_indices.then_some(out))
        });
        run_one(&op.reading([&self.x], InPlace::Unsafe))
    }
}

/// # Sorting
///
/// [`Sort`] has the rules, the errors and the options.
///
/// ```
/// # use widetile::{Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let t = Tensor::from_slice(&gpu, &[5, -1, 7, 5], &[4])?;
/// assert_eq!(t.sort(0)?.to_vec::<i32>()?, [-1, 5, 5, 7]);
/// assert_eq!(t.argsort(0)?.to_vec::<i64>()?, [1, 0, 3, 2]);
/// let (best, which) = t.top_k(0, 2)?;
/// assert_eq!((best.to_vec::<i32>()?, which.to_vec::<i64>()?), (vec![7, 5], vec![2, 0]));
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// Each line along `axis` in order, smallest first.
    pub fn sort(&self, axis: isize) -> Result<Self> {
        Sort::new(self, axis).run_for_one(false)
    }

    /// The indices that sort each line along `axis`, as i64.
    pub fn argsort(&self, axis: isize) -> Result<Self> {
        Sort { name: "argsort", ..Sort::new(self, axis) }.run_for_one(true)
    }

    /// The `k` largest of each line along `axis`, largest first, and their indices as i64.
    pub fn top_k(&self, axis: isize, k: usize) -> Result<(Self, Self)> {
        Sort { name: "top_k", ..Sort::new(self, axis) }.descending().first(k).run()
    }
}
