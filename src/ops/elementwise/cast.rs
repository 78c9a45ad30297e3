//! Copies, casts and fills. Other ops pack their operands with these too.

use super::{Formula, Input, Map};
use crate::gpu::{Call, Place};
use crate::layout::{Access, Domain, Shape};
use crate::ops::op::{self, InPlace, Op};
use crate::{DType, Gpu, Result, Tensor};

/// Copies operand 1 of `domain` into operand 0, converting the dtype.
pub(in crate::ops) fn copy(call: &Call, mut dst: Place, mut src: Place, domain: Domain) -> Result<()> {
    if dst.dtype == src.dtype {
        // Moving the bits keeps NaN payloads, and dtypes of one width then share their pipelines.
        (dst.dtype, src.dtype) = (dst.dtype.as_bits(), src.dtype.as_bits());
    }
    let decides = if src.dtype.is_float() || dst.dtype == DType::Bool { src.dtype } else { dst.dtype };
    Map { formula: Formula::Copy, accumulator: decides.accumulator(), dst, inputs: &[Input::Memory(src)] }
        .record(call, domain)
}

pub(crate) fn copy_tensor(call: &Call, dst: &Tensor, src: &Tensor) -> Result<()> {
    let shape = dst.shape();
    copy(call, dst.place(), src.place(), Domain::new(shape, [dst.access(shape), src.access(shape)]))
}

/// Sets every element of `dst`, which is not empty, to these bits of its dtype.
pub(in crate::ops) fn fill(call: &Call, dst: &Tensor, bits: u64) -> Result<()> {
    let (shape, dtype) = (dst.shape(), dst.dtype.as_bits());
    let place = Place { dtype, ..dst.place() };
    Map {
        formula: Formula::Copy,
        accumulator: dtype.accumulator(),
        dst: place,
        inputs: &[Input::Constant(bits)],
    }
    .record(call, Domain::new(shape, [dst.access(shape), Access::still(shape.len())]))
}

struct Cast<'a> {
    name: &'static str,
    src: &'a Tensor,
    dtype: DType,
}

impl Op for Cast<'_> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn gpu(&self) -> &Gpu {
        self.src.gpu()
    }

    fn inputs(&self) -> impl Iterator<Item = (&Tensor, InPlace)> {
        std::iter::once((self.src, InPlace::Safe))
    }

    fn chosen_dtype(&self) -> Option<DType> {
        Some(self.dtype)
    }

    fn result(&self, _: Option<DType>) -> Result<(Shape, DType)> {
        Ok((self.src.layout.shape.clone(), self.dtype))
    }

    fn record(&self, call: &Call, out: &Tensor) -> Result<()> {
        copy_tensor(call, out, self.src)
    }
}

/// # Copies and casts
///
/// ```
/// # use widetile::{DType, Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let t = Tensor::from_slice(&gpu, &[-1.5f32, 2.9, 300.0, f32::NAN], &[2, 2])?;
/// assert_eq!(t.cast(DType::U8)?.to_vec::<u8>()?, [0, 2, 255, 0]);
///
/// let kept = t.transpose(0, 1)?.contiguous()?;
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
        op::run(&Cast { name: "contiguous", src: self, dtype: self.dtype })
    }

    /// A row-major copy in new storage.
    pub fn copy(&self) -> Result<Self> {
        op::run(&Cast { name: "copy", src: self, dtype: self.dtype })
    }

    /// A row-major copy in new storage, converted to `dtype`.
    ///
    /// As with Rust's `as`, a float to an integer truncates and saturates, NaN gives 0, and an
    /// integer to an integer wraps. Anything but zero is true.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        op::run(&Cast { name: "cast", src: self, dtype })
    }

    /// Writes `src` into this view, broadcast to its shape and [cast](Self::cast) to its dtype.
    /// The two may overlap.
    ///
    /// # Errors
    /// [`ShapeMismatch`](crate::Error::ShapeMismatch) if `src` does not broadcast to this shape,
    /// and [`SelfOverlap`](crate::Error::SelfOverlap) if this is a broadcast view.
    pub fn copy_from(&self, src: &Self) -> Result<()> {
        let name = "copy_from";
        let src = src.with_layout(src.layout.broadcast_to(self.shape(), name)?);
        op::run_into(&Cast { name, src: &src, dtype: self.dtype }, self)
    }
}
