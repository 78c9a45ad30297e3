//! Views, which share their tensor's storage and cost nothing.

use std::ops::RangeBounds;

use super::Tensor;
use crate::{DType, Error, Result};

/// # Views
///
/// A negative axis counts from the end. An axis that does not exist is an
/// [`Error::Axis`].
///
/// ```
/// # use widetile::{DType, Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let t = Tensor::arange(&gpu, 0, 12, 1, DType::I32)?.reshape(&[3, 4])?;
/// // NumPy's t[1:3, ::2][::-1].T
/// let view = t.slice(0, 1..3)?.step(1, 2)?.flip(0)?.t()?;
/// assert_eq!(view.to_vec::<i32>()?, [8, 4, 10, 6]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// The axes in a new order. `axes` must name each once.
    pub fn permute(&self, axes: &[isize]) -> Result<Self> {
        Ok(self.with_layout(self.layout.permute(axes, "permute")?))
    }

    /// Two axes swapped.
    pub fn transpose(&self, first: isize, second: isize) -> Result<Self> {
        let (first, second) = (self.layout.axis(first, "transpose")?, self.layout.axis(second, "transpose")?);
        Ok(self.with_layout(self.layout.transpose(first, second)))
    }

    /// The last two axes swapped, as NumPy's `mT`. There must be two.
    pub fn t(&self) -> Result<Self> {
        let (shape, rank) = (self.shape(), self.rank());
        if rank < 2 {
            let found = format!("shape {shape:?} has {rank}");
            let rule = "the tensor must have two axes or more";
            return Err(Error::one_shape("t", [shape, shape], rule, found));
        }
        self.transpose(-2, -1)
    }

    /// The indices of `axis` that lie in `range`, as in NumPy: a negative bound counts from the end, and
    /// one beyond the axis is clipped to it.
    ///
    /// ```
    /// # let gpu = widetile::Gpu::new()?;
    /// let t = widetile::Tensor::from_slice(&gpu, &[0, 1, 2, 3, 4], &[5])?;
    /// assert_eq!(t.slice(0, -3..)?.to_vec::<i32>()?, [2, 3, 4]);
    /// assert_eq!(t.slice(0, ..-3)?.to_vec::<i32>()?, [0, 1]);
    /// assert_eq!(t.slice(0, 4..=99)?.to_vec::<i32>()?, [4]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn slice(&self, axis: isize, range: impl RangeBounds<isize>) -> Result<Self> {
        Ok(self.with_layout(self.layout.slice(self.layout.axis(axis, "slice")?, range, "slice")?))
    }

    /// `len` indices of `axis`, from `start`. They must all exist.
    pub fn narrow(&self, axis: isize, start: usize, len: usize) -> Result<Self> {
        Ok(self.with_layout(self.layout.narrow(self.layout.axis(axis, "narrow")?, start, len, "narrow")?))
    }

    /// One index of `axis`, without that axis. A negative index counts from the end.
    pub fn select(&self, axis: isize, index: isize) -> Result<Self> {
        Ok(self.with_layout(self.layout.select(self.layout.axis(axis, "select")?, index, "select")?))
    }

    /// Indices 0, `every`, 2·`every` and so on of `axis`. `every` must not be 0.
    pub fn step(&self, axis: isize, every: usize) -> Result<Self> {
        Ok(self.with_layout(self.layout.step(self.layout.axis(axis, "step")?, every, "step")?))
    }

    /// `axis` in reverse.
    pub fn flip(&self, axis: isize) -> Result<Self> {
        Ok(self.with_layout(self.layout.flip(self.layout.axis(axis, "flip")?)))
    }

    /// Without `axis`, which must have length 1.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        Ok(self.with_layout(self.layout.squeeze(self.layout.axis(axis, "squeeze")?, "squeeze")?))
    }

    /// With a new axis of length 1, which is `axis` of the result.
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        Ok(self.with_layout(self.layout.unsqueeze(axis, "unsqueeze")?))
    }

    /// Every run of `len` neighbours along `axis`, as NumPy's `sliding_window_view`. `axis` then counts
    /// the windows, and a new last axis runs along each. Windows that overlap cannot be written to.
    ///
    /// ```
    /// # let gpu = widetile::Gpu::new()?;
    /// let series = widetile::Tensor::from_slice(&gpu, &[1.0f32, 2.0, 6.0, 4.0], &[4])?;
    /// assert_eq!(series.windows(0, 3)?.mean(-1)?.to_vec::<f32>()?, [3.0, 4.0]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if the axis is shorter than `len`.
    pub fn windows(&self, axis: isize, len: usize) -> Result<Self> {
        Ok(self.with_layout(self.layout.windows(self.layout.axis(axis, "windows")?, len, "windows")?))
    }

    /// Repeated to `shape` by NumPy's rules. A view that repeats elements cannot be written to.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with_layout(self.layout.broadcast_to(shape, "broadcast_to")?))
    }

    /// The same elements in row-major order, under another shape.
    ///
    /// # Errors
    /// This never copies. Where the strides rule a view out, it returns
    /// [`Error::NeedsCopy`]: call [`contiguous`](Self::contiguous) first.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with_layout(self.layout.reshape(shape, "reshape")?))
    }

    /// The same bytes as elements of `dtype`, as NumPy's `view`. They are little-endian. If the size differs, the
    /// last axis grows or shrinks to match.
    ///
    /// ```
    /// # use widetile::{DType, Gpu, Tensor};
    /// # let gpu = Gpu::new()?;
    /// let pixels = Tensor::from_slice(&gpu, &[0xff00_80ffu32, 0x0403_0201], &[2, 1])?;
    /// let channels = pixels.view_dtype(DType::U8)?;
    /// assert_eq!((channels.shape(), channels.to_vec::<u8>()?), (&[2, 4][..], vec![255, 128, 0, 255, 1, 2, 3, 4]));
    /// # Ok::<(), widetile::Error>(())
    /// ```
    ///
    /// # Errors
    /// For another size: [`Error::ShapeMismatch`] unless there is a last axis and it is a whole number of the new
    /// elements, [`Error::NeedsCopy`] unless that axis is contiguous, and [`Error::Misaligned`].
    pub fn view_dtype(&self, dtype: DType) -> Result<Self> {
        let layout = match [self.dtype.bytes(), dtype.bytes()] {
            [from, to] if from == to => self.layout.clone(),
            [from, to] => self.layout.resized_elements(from, to, "view_dtype")?,
        };
        Ok(Self { dtype, ..self.with_layout(layout) })
    }
}
