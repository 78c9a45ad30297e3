//! Where a tensor's elements lie in its storage. Nothing here knows of devices.

mod axes;
mod domain;
mod views;

use std::ops::Range;

use smallvec::SmallVec;

pub use axes::Axes;
pub(crate) use axes::{AxisSet, from_lists};
pub(crate) use domain::{Access, Domain};

use crate::{Error, Result};

pub(crate) const MAX_RANK: usize = 32;

/// Below this, the byte offset of any element of any dtype fits an `i64` with room to spare.
const MAX_ELEMENTS: u64 = 1 << 59;

pub(crate) type Shape = SmallVec<[usize; 4]>;
pub(crate) type Strides = SmallVec<[i64; 4]>;

/// A shape, with a signed stride for each axis and the first element's offset, all in elements.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub shape: Shape,
    pub strides: Strides,
    pub offset: u64,
}

/// This is written by hand for speed: every call clones its tensors, and `SmallVec` clones an element at a time.
impl Clone for Layout {
    fn clone(&self) -> Self {
        let (shape, strides) = (Shape::from_slice(&self.shape), Strides::from_slice(&self.strides));
        Self { shape, strides, offset: self.offset }
    }
}

impl Layout {
    /// The row-major layout of a caller's `shape`.
    pub fn dense(shape: &[usize], op: &'static str) -> Result<Self> {
        check_shape(shape, op)?;
        Ok(Self { shape: Shape::from_slice(shape), strides: dense_strides(shape), offset: 0 })
    }

    pub fn elements(&self) -> u64 {
        elements(&self.shape)
    }

    /// The storage indices from the lowest element to the highest.
    pub fn reach(&self) -> Range<u64> {
        reach(&self.shape, &self.strides, self.offset)
    }

    fn moving_axes(&self) -> impl DoubleEndedIterator<Item = (usize, i64)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|&(len, _)| len > 1)
    }

    /// Whether the elements follow one another in row-major order.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        self.elements() == 0
            || self.moving_axes().rev().all(|(len, stride)| {
                let follows = stride == expected;
                expected *= len as i64;
                follows
            })
    }

    /// False only if every axis steps over all the finer ones, so that no element repeats.
    pub fn may_overlap_itself(&self) -> bool {
        self.elements() > 0 && may_overlap(self.moving_axes())
    }

    /// Whether its axes may run over one another, as those of sliding windows do. A broadcast does not count.
    pub fn slides(&self) -> bool {
        may_overlap(self.moving_axes().filter(|&(_, stride)| stride != 0))
    }

    /// Whether an element may overlap one of `other` in the same storage. `sizes` has the two element sizes in bytes.
    /// It is false only if their byte ranges are disjoint, either outright or modulo the stride of one of their axes.
    pub fn may_meet(&self, other: &Self, sizes: [u64; 2]) -> bool {
        let both = [(self, sizes[0]), (other, sizes[1])];
        let steps = both.iter().flat_map(|&(layout, size)| {
            layout.moving_axes().map(move |(_, stride)| stride.unsigned_abs() * size).filter(|&step| step > 0)
        });
        let lie_apart = |period: u64| {
            let [first, second] = both.map(|(layout, size)| {
                let is_finer =
                    |&(_, stride): &(usize, i64)| !(stride.unsigned_abs() * size).is_multiple_of(period);
                let (shape, strides): (Shape, Strides) = layout.moving_axes().filter(is_finer).unzip();
                let within = reach(&shape, &strides, layout.offset);
                within.start * size..within.end * size
            });
            let gap = (second.start % period + period - first.start % period) % period;
            first.end - first.start <= gap && gap + (second.end - second.start) <= period
        };
        self.elements() > 0 && other.elements() > 0 && !steps.chain([1 << 63]).any(lie_apart)
    }

    /// Whether `other`, broadcast to this shape, visits the same elements in the same order.
    pub fn coincides_with(&self, other: &Self) -> bool {
        let strides = other.broadcast_strides(&self.shape);
        self.offset == other.offset
            && (0..strides.len()).all(|axis| self.shape[axis] == 1 || self.strides[axis] == strides[axis])
    }

    /// The index of `axis`, where a negative one counts from the end.
    pub fn axis(&self, axis: isize, op: &'static str) -> Result<usize> {
        wrap_index(axis, self.shape.len()).ok_or_else(|| Error::Axis { op, axis, shape: self.shape.to_vec() })
    }

    /// The strides under a `shape` that this one is known to broadcast to.
    pub fn broadcast_strides(&self, shape: &[usize]) -> Strides {
        let mut strides = Strides::from_elem(0, shape.len());
        let own = self.shape.iter().zip(&self.strides);
        for (broadcast, (&len, &stride)) in strides[shape.len() - self.shape.len()..].iter_mut().zip(own) {
            *broadcast = if len == 1 { 0 } else { stride };
        }
        strides
    }
}

fn may_overlap(axes: impl Iterator<Item = (usize, i64)>) -> bool {
    let mut axes: SmallVec<[_; 4]> = axes.collect();
    axes.sort_by_key(|&(_, stride)| stride.abs());
    let mut covered = 0;
    axes.iter().any(|&(len, stride)| {
        let repeats = stride.abs() <= covered;
        covered += stride.abs() * (len as i64 - 1);
        repeats
    })
}

fn wrap_index(index: isize, len: usize) -> Option<usize> {
    let index = if index < 0 { len.checked_add_signed(index)? } else { index as usize };
    (index < len).then_some(index)
}

pub(crate) fn check_shape(shape: &[usize], op: &'static str) -> Result<()> {
    if shape.len() > MAX_RANK {
        return Err(Error::Rank { op, rank: shape.len(), limit: MAX_RANK });
    }
    // An empty tensor still has strides, which must not overflow either.
    let span = shape.iter().fold(1u64, |span, &len| span.saturating_mul(len.max(1) as u64));
    if span >= MAX_ELEMENTS {
        return Err(Error::TooManyElements { op, shape: shape.to_vec() });
    }
    Ok(())
}

/// The product of `shape`. It saturates only for a matmul's count of multiplications.
pub(crate) fn elements(shape: &[usize]) -> u64 {
    shape.iter().fold(1, |count, &len| count.saturating_mul(len as u64))
}

pub(crate) fn dense_strides(shape: &[usize]) -> Strides {
    let mut strides = Strides::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis].max(1) as i64;
    }
    strides
}

fn reach(shape: &[usize], strides: &[i64], offset: u64) -> Range<u64> {
    if shape.contains(&0) {
        return offset..offset;
    }
    let mut range = offset..offset + 1;
    for (&len, &stride) in shape.iter().zip(strides) {
        let extent = stride.unsigned_abs() * (len as u64 - 1);
        if stride < 0 {
            range.start -= extent;
        } else {
            range.end += extent;
        }
    }
    range
}

/// The shape that NumPy's broadcasting gives, if there is one.
pub(crate) fn broadcast_shapes(lhs: &[usize], rhs: &[usize]) -> Option<Shape> {
    let (short, long) = if lhs.len() <= rhs.len() { (lhs, rhs) } else { (rhs, lhs) };
    let mut shape = Shape::from_slice(long);
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return None;
        }
    }
    Some(shape)
}

/// An error that gives `rule`, unless `own` broadcasts to `shape` and leaves it as it is.
pub(crate) fn check_broadcasts(
    own: &[usize],
    shape: &[usize],
    op: &'static str,
    rule: &'static str,
) -> Result<()> {
    match broadcast_shapes(own, shape) {
        Some(both) if *both == *shape => Ok(()),
        _ => Err(Error::shapes(op, own, shape, rule)),
    }
}
