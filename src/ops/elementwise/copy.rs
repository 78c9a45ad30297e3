//! Copies, casts and fills.

use super::apply::apply;
use crate::formula::Formula;
use crate::kernel::{Place, Recorder, View};
use crate::layout::Domain;
use crate::run::{InPlace, Op, Record, run_into, run_one};
use crate::{DType, Error, Result, Tensor};

/// Copies operand 1 of `domain` into operand 0, converting the dtype.
pub(crate) fn copy(recorder: &Recorder, dst: Place, src: Place, domain: Domain) -> Result<()> {
    let (dst, src, kind) = for_copying(dst, src);
    apply(recorder, &Formula::of_input(kind), dst, &[src], domain)
}

/// The places that a copying or casting kernel binds, and the kind of an element between its load and its store.
pub(crate) fn for_copying(mut dst: Place, mut src: Place) -> (Place, Place, DType) {
    if dst.dtype == src.dtype {
        // Moving the bits keeps NaN payloads, and dtypes of one width then share their pipelines.
        (dst, src) = (dst.as_bits(), src.as_bits());
    }
    (dst, src, src.dtype.cast_via(dst.dtype).accumulator())
}

pub(crate) fn copy_view(recorder: &Recorder, dst: &View, src: &View) -> Result<()> {
    copy(recorder, dst.place, src.place, Domain::of_views(dst.shape(), [dst, src]))
}

/// Has `record` write a temporary of `dtype`, and casts that into `dst`.
pub(crate) fn through_temporary(
    recorder: &Recorder,
    dst: &View,
    dtype: DType,
    record: impl FnOnce(&View) -> Result<()>,
) -> Result<()> {
    let temporary = recorder.scratch_view(dst.shape(), dtype)?;
    record(&temporary)?;
    copy_view(recorder, dst, &temporary)
}

/// Sets every element of `dst`, which is not empty, to these bits of its dtype.
pub(crate) fn fill(recorder: &Recorder, dst: &View, bits: u64) -> Result<()> {
    let (mut formula, place) = (Formula::default(), dst.place.as_bits());
    formula.scalar(bits, place.dtype.accumulator());
    apply(recorder, &formula, place, &[], Domain::of_views(dst.shape(), [dst]))
}

pub(crate) fn cast<'a>(name: &'static str, src: &'a Tensor, dtype: DType) -> Op<'a, 1, impl Record> {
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

    /// A row-major copy in new storage, whose elements have the same bits as a `dtype`.
    /// [`view_dtype`](Self::view_dtype) does without the copy.
    ///
    /// # Errors
    /// [`Error::DTypeSize`] unless the two dtypes have one size.
    pub fn bitcast(&self, dtype: DType) -> Result<Self> {
        let op = "bitcast";
        if dtype.size() != self.dtype.size() {
            return Err(Error::DTypeSize { op, from: self.dtype, to: dtype });
        }
        run_one(&cast(op, &self.view_dtype(dtype)?, dtype))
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
