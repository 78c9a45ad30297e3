//! Pools: their builder, and their checks.

use smallvec::SmallVec;

use super::problem::{Axis, Combine, Problem};
use super::sizes::{Geometry, Sliding, axis_len, invalid, sliding_methods};
use crate::formula::Formula;
use crate::kernel::{Recorder, View};
use crate::layout::{Access, Shape};
use crate::ops::reduce::writing_as;
use crate::run::{InPlace, Op, Record, dtype_method, one_size_methods};
use crate::{DType, Error, Result, Tensor};

/// The largest value or the mean of each window, over the last 1 to 3 axes. It is PyTorch's `max_pool` or `avg_pool`.
///
/// The leading axes are a batch, and channels-last data is a permuted view. The dtypes are those of
/// [`Reduce`](crate::ops::Reduce): a maximum keeps its input's, and so does a mean of floats. A mean of integers is f32.
/// A NaN in a window gives NaN.
///
/// # Errors
/// Running it gives [`InvalidOption`](Error::InvalidOption) for a zero stride or dilation, a list of the wrong length, a
/// window that does not fit, or a padding as wide as the dilated window. An empty spatial axis gives
/// [`EmptyAxis`](Error::EmptyAxis).
///
/// ```
/// use widetile::{Gpu, Tensor, ops::Pool};
///
/// let gpu = Gpu::new()?;
/// let x = Tensor::from_slice(&gpu, &[1.0f32, 5.0, 2.0, 3.0, 4.0, 8.0], &[2, 3])?;
/// assert_eq!(Pool::max(&x, [2, 2]).stride(1).run()?.to_vec::<f32>()?, [5.0, 8.0]);
/// assert_eq!(Pool::mean(&x, [2]).ceil_mode().run()?.to_vec::<f32>()?, [3.0, 2.0, 3.5, 8.0]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Pool {
    x: Tensor,
    combine: Combine,
    window: SmallVec<[usize; 3]>,
    sliding: Sliding,
    ceil_mode: bool,
    skips_padding: bool,
    dtype: Option<DType>,
}

impl Pool {
    /// The largest value in each `window`, which has a length for each of the last axes. The padding never wins.
    pub fn max(x: &Tensor, window: impl AsRef<[usize]>) -> Self {
        let (window, sliding) = (window.as_ref().into(), Sliding::default());
        Self {
            x: x.clone(),
            combine: Combine::Max,
            window,
            sliding,
            ceil_mode: false,
            skips_padding: false,
            dtype: None,
        }
    }

    /// The mean of each `window`, which has a length for each of the last axes.
    pub fn mean(x: &Tensor, window: impl AsRef<[usize]>) -> Self {
        Self { combine: Combine::Mean, ..Self::max(x, window) }
    }

    sliding_methods!(
        "It is the window unless given.",
        "A mean counts it as zeros, unless [told not to](Self::skip_padding)."
    );

    /// Keeps a last window that hangs over the end, unless it would start in the padding. What hangs over is not counted.
    pub fn ceil_mode(self) -> Self {
        Self { ceil_mode: true, ..self }
    }

    /// Leaves the padding out of a mean's count. A maximum always leaves it out.
    pub fn skip_padding(self) -> Self {
        Self { skips_padding: true, ..self }
    }

    dtype_method!();
    one_size_methods!(|op, out| &op.as_op(out.map(Tensor::dtype))?);

    fn name(&self) -> &'static str {
        if self.combine == Combine::Max { "max pool" } else { "mean pool" }
    }

    fn own_dtype(&self) -> DType {
        if self.combine == Combine::Max || self.x.dtype.is_float() { self.x.dtype } else { DType::F32 }
    }

    /// `out` is the dtype of the view that it is to write into.
    pub(crate) fn as_op(&self, out: Option<DType>) -> Result<Op<'_, 1, impl Record>> {
        let (op, window, mut shape) = (self.name(), &self.window, Shape::from_slice(self.x.shape()));
        if !(1..=shape.len().min(3)).contains(&window.len()) {
            return Err(invalid(
                op,
                "the window",
                format!("is {window:?}, and must cover the last 1 to 3 axes of shape {shape:?}"),
            ));
        }
        let leading = shape.len() - window.len();
        let geometry = self.sliding.checked(&shape[leading..], window, |taps| taps, op)?;
        for (axis, along) in geometry.iter().enumerate() {
            if along.len == 0 {
                return Err(Error::EmptyAxis { op, axis: leading + axis, shape: self.x.shape().into() });
            }
            shape[leading + axis] = axis_len(self.windows(along, axis)?, op)?;
        }
        let dtype = self.dtype.or(out).unwrap_or(self.own_dtype());
        dtype.accept(self.own_dtype(), op)?;
        let op = Op::new(op, self.x.gpu(), Ok([(shape, dtype)]), move |recorder, [out]| {
            writing_as(recorder, out, self.own_dtype(), |out| self.record(recorder, out, &geometry))
        });
        Ok(op.reading([&self.x], InPlace::Unsafe).choosing(Some(dtype)))
    }

    fn windows(&self, along: &Geometry, axis: usize) -> Result<i128> {
        let (op, extent) = (self.name(), along.extent());
        for (option, padding) in ["padding", "padding_after"].into_iter().zip(along.padding) {
            if padding >= extent {
                return Err(invalid(
                    op,
                    option,
                    format!("is {padding}, and must be less than the {extent} that the window spans"),
                ));
            }
        }
        let count = along.windows(if self.ceil_mode { along.stride - 1 } else { 0 }, axis, op)?;
        let starts_in_padding = (count - 1) * along.stride >= along.len + along.padding[0];
        Ok(count - i128::from(starts_in_padding))
    }

    fn record(&self, recorder: &Recorder, out: &View, geometry: &[Geometry]) -> Result<()> {
        let leading = self.x.rank() - geometry.len();
        let (batch, pixels) = out.shape().split_at(leading);
        let epilogue = Formula::of_input(self.own_dtype().accumulator());
        let mut problem = Problem::new(batch, geometry, pixels, self.combine, &epilogue);
        for (slide, along) in problem.slides[3 - geometry.len()..].iter_mut().zip(geometry) {
            let before = along.padding[0];
            slide.counted.range =
                if self.skips_padding { before..before + along.len } else { 0..along.padded_len() };
        }
        let spatial =
            |access: &Access| Access { offset: access.offset, strides: access.strides[leading..].into() };
        let (written, read) = (out.access(out.shape()), self.x.access(self.x.shape()));
        problem.push(
            out.place,
            &written.strides[..leading],
            &spatial(&written),
            problem.spatial(Axis::Pixels),
        );
        problem.push_input(self.x.place(recorder), &read.strides[..leading], &spatial(&read), &[]);
        problem.record(recorder)
    }
}
