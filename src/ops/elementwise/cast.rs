//! Copies and casts.

use super::copy_view;
use crate::run::{InPlace, Op, Record, run_into, run_one};
use crate::{DType, Error, Result, Tensor};

fn cast<'a>(name: &'static str, src: &'a Tensor, dtype: DType) -> Op<'a, 1, impl Record> {
    let results = Ok([(src.layout.shape.clone(), dtype)]);
    Op::new(name, src.gpu(), results, |recorder, [out]| copy_view(recorder, out, &src.view(recorder)))
        .reading([src], InPlace::Safe)
}

/// # Copies and casts
///
/// ```
/// # use widetile::{DType, Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let t = Tensor::from_slice(&gpu, &[-1.5f32, 2.9, 300.0, f32::NAN], &[2, 2])?;
/// assert_eq!(t.cast(DType::U8)?.to_vec::<u8>()?, [0, 2, 255, 0]);
///
/// let kept = t.t()?.contiguous()?;
/// t.copy_from(&Tensor::from_slice(&gpu, &[7, 8], &[2])?)?;
/// assert_eq!(t.copy()?.to_vec::<f32>()?, [7.0, 8.0, 7.0, 8.0]);
/// assert_eq!(kept.select(0, 0)?.to_vec::<f32>()?, [-1.5, 300.0]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// This tensor if it is row-major already, and otherwise a row-major copy.
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() {
            return Ok(self.clone());
        }
        run_one(&cast("contiguous", self, self.dtype))
    }

    /// The elements in row-major order along one axis, as NumPy's `ravel`. It is a view where the strides
    /// allow one, and otherwise a copy.
    pub fn flatten(&self) -> Result<Self> {
        let (op, len) = ("flatten", self.elements());
        let shape = [usize::try_from(len).map_err(|_| Error::AxisLength { op, len })?];
        self.reshape(&shape).or_else(|_| run_one(&cast(op, self, self.dtype))?.reshape(&shape))
    }

    /// A row-major copy in new storage.
    pub fn copy(&self) -> Result<Self> {
        run_one(&cast("copy", self, self.dtype))
    }

    /// A row-major copy in new storage, converted to `dtype`.
    ///
    /// As with Rust's `as`, a float to an integer truncates and saturates, NaN gives 0, and an
    /// integer to an integer wraps. Anything but zero is true.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        run_one(&cast("cast", self, dtype))
    }

    /// Writes `src` into this view, broadcast to its shape and [cast](Self::cast) to its dtype.
    /// The two may overlap. As in NumPy, `src` may have more axes if the leading ones have length 1.
    ///
    /// # Errors
    /// [`ShapeMismatch`](crate::Error::ShapeMismatch) if `src` does not broadcast to this shape,
    /// and [`SelfOverlap`](crate::Error::SelfOverlap) if this is a broadcast view.
    pub fn copy_from(&self, src: &Self) -> Result<()> {
        let name = "copy_from";
        let spare = src.rank().saturating_sub(self.rank());
        let squeezed = (0..spare).try_fold(src.layout.clone(), |layout, _| layout.squeeze(0, name));
        // If the squeezed shape does not broadcast, trying the caller's own shape puts that one in the error.
        let spread = squeezed.and_then(|layout| layout.broadcast_to(self.shape(), name));
        let src = src.with_layout(spread.or_else(|_| src.layout.broadcast_to(self.shape(), name))?);
        run_into(&cast(name, &src, self.dtype), [self])
    }
}
