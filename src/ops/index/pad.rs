//! Padding a tensor along an axis, by copies and fills.

use std::ops::Range;

use crate::kernel::{Recorder, View};
use crate::layout::{Domain, Shape};
use crate::ops::elementwise::{copy, copy_view, fill};
use crate::run::{InPlace, Op, run_one};
use crate::{Error, Result, Scalar, Tensor};

const OP: &str = "pad";

/// What [`Tensor::pad`] puts beyond the ends of an axis. The examples pad `1 2 3` by two on each side.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Pad {
    /// One value, which the tensor's dtype must hold: `0 0 1 2 3 0 0`.
    Constant(Scalar),
    /// The nearest element: `1 1 1 2 3 3 3`.
    Edge,
    /// A mirror image about the first and the last element: `3 2 1 2 3 2 1`.
    Reflect,
    /// A mirror image that repeats those two: `2 1 1 2 3 3 2`.
    Symmetric,
    /// The other end of the axis: `2 3 1 2 3 1 2`.
    Wrap,
}

impl Tensor {
    /// A new row-major tensor with `before` more elements at the start of `axis`, and `after` more at its end. It is
    /// NumPy's `pad`: a padding that is wider than the axis goes on reflecting or wrapping.
    ///
    /// # Errors
    /// [`Error::Axis`] for an axis that does not exist, [`Error::EmptyAxis`] for padding an empty one with anything but
    /// a constant, and [`Error::ScalarValue`] for a constant that the dtype cannot hold.
    ///
    /// ```
    /// # use widetile::{Gpu, Pad, Tensor};
    /// # let gpu = Gpu::new()?;
    /// let x = Tensor::from_slice(&gpu, &[1, 2, 3], &[3])?;
    /// assert_eq!(x.pad(0, 2, 1, Pad::Reflect)?.to_vec::<i32>()?, [3, 2, 1, 2, 3, 2]);
    /// assert_eq!(x.pad(-1, 1, 0, Pad::Constant(9.into()))?.to_vec::<i32>()?, [9, 1, 2, 3]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn pad(&self, axis: isize, before: usize, after: usize, mode: Pad) -> Result<Self> {
        let axis = self.layout.axis(axis, OP)?;
        let (len, mut shape) = (self.shape()[axis], Shape::from_slice(self.shape()));
        let padded = (len as u64).saturating_add(before as u64).saturating_add(after as u64);
        shape[axis] = usize::try_from(padded).map_err(|_| Error::AxisLength { op: OP, len: padded })?;
        let constant = match mode {
            Pad::Constant(value) => Some(value.bits(self.dtype, "the constant", OP)?),
            _ if len == 0 && padded > 0 => {
                return Err(Error::EmptyAxis { op: OP, axis, shape: self.shape().into() });
            }
            _ => None,
        };
        let op = Op::new(OP, self.gpu(), Ok([(shape, self.dtype)]), |recorder, [out]| {
            let x = self.view(recorder);
            // Twice an axis may be more than a browser's usize holds.
            let repeat =
                |part: &View, start: usize, period| repeat(recorder, out, part, axis, start as u64, period);
            let mirrored = |range: Range<usize>| flipped(x.narrowed(axis, range), axis);
            match mode {
                Pad::Wrap => repeat(&x, before, len as u64),
                Pad::Symmetric => {
                    repeat(&x, before, 2 * len as u64)?;
                    repeat(&mirrored(0..len), before + len, 2 * len as u64)
                }
                Pad::Reflect if len > 1 => {
                    repeat(&x.narrowed(axis, 0..len - 1), before, 2 * len as u64 - 2)?;
                    repeat(&mirrored(1..len), before + len - 1, 2 * len as u64 - 2)
                }
                _ => extend(recorder, out, &x, axis, before, constant),
            }
        });
        run_one(&op.reading([self], InPlace::Unsafe))
    }
}

fn flipped(mut view: View, axis: usize) -> View {
    view.layout.offset = view.narrowed(axis, view.shape()[axis] - 1..view.shape()[axis]).layout.offset;
    view.layout.strides[axis] *= -1;
    view
}

/// Copies `x` into `out` from index `before`, and fills both sides with the bits of a `constant`, or else its edges.
fn extend(
    recorder: &Recorder,
    out: &View,
    x: &View,
    axis: usize,
    before: usize,
    constant: Option<u64>,
) -> Result<()> {
    let (len, total) = (x.shape()[axis], out.shape()[axis]);
    if len > 0 {
        copy_view(recorder, &out.narrowed(axis, before..before + len), x)?;
    }
    let sides = [(0..before, 0), (before + len..total, len.saturating_sub(1))];
    sides.into_iter().filter(|(side, _)| !side.is_empty()).try_for_each(|(side, edge)| match constant {
        Some(bits) => fill(recorder, &out.narrowed(axis, side), bits),
        None => copy_view(recorder, &out.narrowed(axis, side), &x.narrowed(axis, edge..edge + 1)),
    })
}

/// Copies `part` into `out` at index `start`, and at every `period` before and after that. It takes at most three copies:
/// the cut one at each end, and all the whole ones between, along one more axis.
fn repeat(recorder: &Recorder, out: &View, part: &View, axis: usize, start: u64, period: u64) -> Result<()> {
    let (len, total, first) = (part.shape()[axis] as u64, out.shape()[axis] as u64, start % period);
    let stretch =
        |view: &View, start: u64, len: u64| view.narrowed(axis, start as usize..(start + len) as usize);
    let whole = (total + period - len - first) / period;
    if whole > 0 {
        let mut domain = Domain::of_views(part.shape(), [&stretch(out, first, len), part]);
        domain.append(whole as usize);
        domain.accesses[0].strides[part.shape().len()] =
            if whole > 1 { out.layout.strides[axis] * period as i64 } else { 0 };
        copy(recorder, out.place, part.place, domain)?;
    }
    let (head, tail) = ((first + len).saturating_sub(period), (first + whole * period).min(total));
    let ends = [(0, len - head, head), (tail, 0, total - tail)];
    ends.into_iter().filter(|&(.., len)| len > 0).try_for_each(|(to, from, len)| {
        copy_view(recorder, &stretch(out, to, len), &stretch(part, from, len))
    })
}
