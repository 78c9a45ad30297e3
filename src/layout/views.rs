//! The layouts that views have. Each stays inside the reach of the one it came from.

use std::ops::{Bound, RangeBounds};

use super::{Layout, MAX_ELEMENTS, Strides, broadcast_shapes, check_shape, wrap_index};
use crate::{Error, Result};

impl Layout {
    pub fn permute(&self, axes: &[isize], op: &'static str) -> Result<Self> {
        let rank = self.shape.len();
        let order: Vec<usize> = axes.iter().filter_map(|&axis| wrap_index(axis, rank)).collect();
        if axes.len() != rank || !(0..rank).all(|axis| order.contains(&axis)) {
            return Err(Error::Permutation { op, axes: axes.to_vec(), shape: self.shape.to_vec() });
        }
        Ok(Self {
            shape: order.iter().map(|&axis| self.shape[axis]).collect(),
            strides: order.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        })
    }

    pub fn transpose(&self, first: usize, second: usize) -> Self {
        let mut view = self.clone();
        view.shape.swap(first, second);
        view.strides.swap(first, second);
        view
    }

    pub fn narrow(&self, axis: usize, start: usize, len: usize, op: &'static str) -> Result<Self> {
        if start.checked_add(len).is_none_or(|end| end > self.shape[axis]) {
            return Err(self.out_of_range(axis, start as i128, len, op));
        }
        let mut view = self.clone();
        view.shape[axis] = len;
        view.advance(axis, start);
        Ok(view)
    }

    pub fn slice(&self, axis: usize, range: impl RangeBounds<isize>, op: &'static str) -> Result<Self> {
        let len = self.shape[axis] as i128;
        let clipped = |index: isize, past: i128| {
            (index as i128 + if index < 0 { len } else { 0 } + past).clamp(0, len) as usize
        };
        let start = match range.start_bound() {
            Bound::Included(&first) => clipped(first, 0),
            Bound::Excluded(&before) => clipped(before, 1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => clipped(last, 1),
            Bound::Excluded(&end) => clipped(end, 0),
            Bound::Unbounded => self.shape[axis],
        };
        self.narrow(axis, start, end.saturating_sub(start), op)
    }

    pub fn select(&self, axis: usize, index: isize, op: &'static str) -> Result<Self> {
        let start = wrap_index(index, self.shape[axis])
            .ok_or_else(|| self.out_of_range(axis, index as i128, 1, op))?;
        self.narrow(axis, start, 1, op)?.squeeze(axis, op)
    }

    pub fn step(&self, axis: usize, every: usize, op: &'static str) -> Result<Self> {
        if every == 0 {
            return Err(Error::ZeroStep { op });
        }
        let mut view = self.clone();
        view.shape[axis] = self.shape[axis].div_ceil(every);
        // The stride is left alone where it is never used, as with one index or an empty view, since it could
        // overflow.
        if view.shape[axis] > 1
            && view.strides[axis].unsigned_abs().saturating_mul(every as u64) < MAX_ELEMENTS
        {
            view.strides[axis] *= every as i64;
        }
        Ok(view)
    }

    pub fn flip(&self, axis: usize) -> Self {
        let mut view = self.clone();
        view.advance(axis, self.shape[axis].saturating_sub(1));
        view.strides[axis] = -self.strides[axis];
        view
    }

    pub fn squeeze(&self, axis: usize, op: &'static str) -> Result<Self> {
        let mut view = self.clone();
        view.strides.remove(axis);
        let len = view.shape.remove(axis);
        if len != 1 {
            let found = format!("axis {axis} of shape {:?} has length {len}", self.shape);
            let rule = "only an axis of length 1 can be dropped";
            return Err(Error::one_shape(op, [&self.shape, &view.shape], rule, found));
        }
        Ok(view)
    }

    pub fn unsqueeze(&self, axis: isize, op: &'static str) -> Result<Self> {
        let no_such_axis = || Error::Axis { op, axis, shape: self.shape.to_vec() };
        let at = wrap_index(axis, self.shape.len() + 1).ok_or_else(no_such_axis)?;
        let mut view = self.clone();
        view.shape.insert(at, 1);
        view.strides.insert(at, 0);
        check_shape(&view.shape, op)?;
        Ok(view)
    }

    pub fn windows(&self, axis: usize, len: usize, op: &'static str) -> Result<Self> {
        let spare = self.shape[axis].checked_sub(len).ok_or_else(|| self.out_of_range(axis, 0, len, op))?;
        let mut view = self.clone();
        view.shape[axis] = spare.checked_add(1).ok_or(Error::AxisLength { op, len: spare as u64 + 1 })?;
        view.shape.push(len);
        view.strides.push(self.strides[axis]);
        check_shape(&view.shape, op)?;
        Ok(view)
    }

    pub fn broadcast_to(&self, shape: &[usize], op: &'static str) -> Result<Self> {
        check_shape(shape, op)?;
        if broadcast_shapes(&self.shape, shape).is_none_or(|domain| *domain != *shape) {
            return Err(Error::shapes(op, &self.shape, shape, "the first must broadcast to the second"));
        }
        Ok(Self { shape: shape.into(), strides: self.broadcast_strides(shape), offset: self.offset })
    }

    pub fn reshape(&self, shape: &[usize], op: &'static str) -> Result<Self> {
        let mut view = Self::dense(shape, op)?;
        if view.elements() != self.elements() {
            return Err(Error::shapes(op, &self.shape, shape, "they must hold the same number of elements"));
        }
        view.offset = self.offset;
        if !self.is_contiguous() {
            view.strides = self.strides_under(shape).ok_or_else(|| self.needs_copy(op))?;
        }
        Ok(view)
    }

    /// The same bytes, as elements of `to` bytes where these have `from`. The last axis takes up the difference.
    pub fn resized_elements(&self, from: u64, to: u64, op: &'static str) -> Result<Self> {
        let refuse = |rule| {
            let found =
                format!("shape {:?} has {from}-byte elements, to be taken {to} bytes at a time", self.shape);
            Error::one_shape(op, [&self.shape, &self.shape], rule, found)
        };
        let last = self.shape.len().checked_sub(1).ok_or_else(|| refuse("another size needs a last axis"))?;
        let bytes = self.shape[last] as u64 * from;
        if !bytes.is_multiple_of(to) {
            return Err(refuse("the last axis must be a whole number of the new elements"));
        }
        let mut shape = self.shape.clone();
        shape[last] = usize::try_from(bytes / to).map_err(|_| Error::AxisLength { op, len: bytes / to })?;
        let mut view = Self::dense(&shape, op)?;
        if self.elements() == 0 {
            return Ok(view);
        }
        if self.shape[last] > 1 && self.strides[last] != 1 {
            return Err(self.needs_copy(op));
        }
        let converted = |elements: i64| match elements * from as i64 {
            bytes if bytes % to as i64 == 0 => Ok(bytes / to as i64),
            _ => Err(Error::Misaligned { op, bytes: to }),
        };
        view.offset = converted(self.offset as i64)? as u64;
        for axis in (0..last).filter(|&axis| self.shape[axis] > 1) {
            view.strides[axis] = converted(self.strides[axis])?;
        }
        Ok(view)
    }

    pub fn needs_copy(&self, op: &'static str) -> Error {
        Error::NeedsCopy { op, shape: self.shape.to_vec(), strides: self.strides.to_vec() }
    }

    /// The strides of this layout reshaped to `shape`, found innermost first. A new axis may span several old ones
    /// only where those are evenly spaced across their boundary.
    fn strides_under(&self, shape: &[usize]) -> Option<Strides> {
        // Merged axes may outgrow a 32-bit usize.
        let mut old = self.moving_axes().rev().map(|(len, stride)| (len as i64, stride));
        let mut strides = Strides::from_elem(0, shape.len());
        let (mut left, mut stride) = (1, 0);
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] > 1) {
            let wanted = shape[axis] as i64;
            if left == 1 {
                (left, stride) = old.next()?;
            }
            while left % wanted != 0 {
                let (len, outer_stride) = old.next()?;
                if outer_stride != stride * left {
                    return None;
                }
                left *= len;
            }
            strides[axis] = stride;
            stride *= wanted;
            left /= wanted;
        }
        Some(strides)
    }

    /// Moves the offset along `axis`. An empty view keeps its offset, which may have nowhere to go.
    fn advance(&mut self, axis: usize, by: usize) {
        if self.elements() > 0 {
            self.offset = self.offset.wrapping_add_signed(self.strides[axis] * by as i64);
        }
    }

    fn out_of_range(&self, axis: usize, start: i128, len: usize, op: &'static str) -> Error {
        Error::OutOfRange { op, shape: self.shape.to_vec(), axis, start, len }
    }
}
