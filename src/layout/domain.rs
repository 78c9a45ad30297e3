//! Several operands walked together over one box of indices.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use super::{Layout, Shape, Strides, dense_strides, elements, reach};

/// How one operand is addressed in its storage: an offset, and a stride for each axis of the box, in elements.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Access {
    pub offset: u64,
    pub strides: Strides,
}

/// As for `Layout`, this is quicker than the derived one.
impl Clone for Access {
    fn clone(&self) -> Self {
        Self { offset: self.offset, strides: Strides::from_slice(&self.strides) }
    }
}

impl Access {
    /// The access of `layout` broadcast to `shape`.
    pub fn of(layout: &Layout, shape: &[usize]) -> Self {
        Self { offset: layout.offset, strides: layout.broadcast_strides(shape) }
    }

    /// An access whose strides are all 0.
    pub fn still(rank: usize) -> Self {
        Self { offset: 0, strides: Strides::from_elem(0, rank) }
    }

    /// A row-major access over the axes of `shape` that `keep` accepts, with a stride of 0 on the rest.
    pub fn dense(shape: &[usize], keep: impl Fn(usize) -> bool) -> Self {
        let kept: Shape = (0..shape.len()).map(|axis| if keep(axis) { shape[axis] } else { 1 }).collect();
        let layout = Layout { strides: dense_strides(&kept), shape: kept, offset: 0 };
        Self::of(&layout, shape)
    }

    /// The same access in a finer unit, for elements that each take `factor` of the storage's elements.
    pub fn scaled(mut self, factor: u32) -> Self {
        self.offset *= u64::from(factor);
        self.strides.iter_mut().for_each(|stride| *stride *= i64::from(factor));
        self
    }
}

/// A non-empty box of indices, and each operand's access to it. Operand 0 is the output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Domain {
    pub shape: Shape,
    pub accesses: SmallVec<[Access; 4]>,
}

impl Domain {
    pub fn new(shape: &[usize], accesses: impl IntoIterator<Item = Access>) -> Self {
        Self { shape: Shape::from_slice(shape), accesses: accesses.into_iter().collect() }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn elements(&self) -> u64 {
        elements(&self.shape)
    }

    pub fn stride(&self, operand: usize, axis: usize) -> i64 {
        self.accesses[operand].strides[axis]
    }

    /// The storage indices from an operand's lowest element to its highest.
    pub fn reach(&self, operand: usize) -> Range<u64> {
        let Access { offset, strides } = &self.accesses[operand];
        reach(&self.shape, strides, *offset)
    }

    /// The axis along which an operand has its smallest stride other than 0, if it has one.
    pub fn finest_axis(&self, operand: usize) -> Option<usize> {
        let moving = (0..self.rank()).filter(|&axis| self.shape[axis] > 1 && self.stride(operand, axis) != 0);
        moving.min_by_key(|&axis| self.stride(operand, axis).abs())
    }

    /// The same box with only the chosen operands, in that order.
    pub fn with_operands(&self, operands: &[usize]) -> Self {
        Self::new(&self.shape, operands.iter().map(|&operand| self.accesses[operand].clone()))
    }

    /// The box of only the chosen axes, in that order.
    pub fn with_axes(&self, axes: &[usize]) -> Self {
        let access = |access: &Access| Access {
            offset: access.offset,
            strides: axes.iter().map(|&axis| access.strides[axis]).collect(),
        };
        let shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        Self { shape, accesses: self.accesses.iter().map(access).collect() }
    }

    pub fn narrow(&mut self, axis: usize, range: Range<usize>) {
        self.shape[axis] = range.len();
        for access in &mut self.accesses {
            access.offset = access.offset.wrapping_add_signed(access.strides[axis] * range.start as i64);
        }
    }

    pub fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let mut part = self.clone();
        part.narrow(axis, range);
        part
    }

    /// The two halves of the longest of `axes`, if one can be cut.
    pub fn halves(&self, axes: impl Iterator<Item = usize>) -> Option<[Self; 2]> {
        let axis = axes.max_by_key(|&axis| self.shape[axis]).filter(|&axis| self.shape[axis] > 1)?;
        let len = self.shape[axis];
        // A first half that is a multiple of this many indices keeps both halves as aligned as the whole.
        const ROUND: usize = 128;
        let first = if len > 2 * ROUND { (len / 2).next_multiple_of(ROUND) } else { len.div_ceil(2) };
        Some([self.narrowed(axis, 0..first), self.narrowed(axis, first..len)])
    }

    pub fn flip(&mut self, axis: usize) {
        let last = self.shape[axis] as i64 - 1;
        for access in &mut self.accesses {
            access.offset = access.offset.wrapping_add_signed(access.strides[axis] * last);
            access.strides[axis] = -access.strides[axis];
        }
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        self.shape.swap(first, second);
        self.accesses.iter_mut().for_each(|access| access.strides.swap(first, second));
    }

    /// Adds an axis of length 1.
    pub fn insert(&mut self, axis: usize) {
        self.shape.insert(axis, 1);
        self.accesses.iter_mut().for_each(|access| access.strides.insert(axis, 0));
    }

    /// Adds a last axis of `len`, along which no operand moves.
    pub fn append(&mut self, len: usize) {
        self.shape.push(len);
        self.accesses.iter_mut().for_each(|access| access.strides.push(0));
    }

    /// Keeps only the first index of `axis`, and drops the axis.
    pub fn remove(&mut self, axis: usize) {
        self.shape.remove(axis);
        for access in &mut self.accesses {
            access.strides.remove(axis);
        }
    }

    /// Folds `outer` into `inner` if every operand is evenly spaced across the two.
    pub fn merge(&mut self, outer: usize, inner: usize) -> bool {
        let len = self.shape[inner];
        let even =
            |access: &Access| access.strides[inner].checked_mul(len as i64) == Some(access.strides[outer]);
        let Some(merged) = len.checked_mul(self.shape[outer]) else { return false };
        if len == 1 {
            self.swap(outer, inner);
        } else if !self.accesses.iter().all(even) {
            return false;
        }
        self.shape[inner] = merged;
        self.remove(outer);
        true
    }

    /// Merges neighbours among `axes` wherever it can, keeping their order. Returns how many are left: at least one.
    pub fn merge_neighbours(&mut self, axes: Range<usize>) -> usize {
        let mut left = axes.len();
        for outer in axes.rev().skip(1) {
            if self.shape[outer] == 1 {
                self.remove(outer);
                left -= 1;
            } else if self.merge(outer, outer + 1) {
                left -= 1;
            }
        }
        left
    }

    /// Rewrites all but the last `fixed` axes as the fewest that visit the same elements, in the
    /// order of the output's memory. At least one of them is left.
    pub fn simplify(&mut self, fixed: usize) {
        for axis in (0..self.rank() - fixed).rev() {
            if self.shape[axis] == 1 {
                self.remove(axis);
            } else if self.stride(0, axis) < 0 {
                self.flip(axis);
            }
        }
        let free = self.rank() - fixed;
        for axis in 0..free {
            let coarsest = (axis..free).min_by_key(|&other| Reverse(self.stride(0, other)));
            self.swap(axis, coarsest.unwrap_or(axis));
        }
        for inner in (1..free).rev() {
            self.merge(inner - 1, inner);
        }
        if free == 0 {
            self.insert(0);
        }
    }

    /// Whether two operands have the same alignment at every index, modulo vectors of `lanes`.
    pub fn keeps_step(&self, operand: usize, other: usize, lanes: u32) -> bool {
        let lag = |axis| self.stride(operand, axis) - self.stride(other, axis);
        self.accesses[operand].offset.abs_diff(self.accesses[other].offset).is_multiple_of(lanes.into())
            && (0..self.rank()).all(|axis| self.shape[axis] == 1 || lag(axis) % i64::from(lanes) == 0)
    }

    /// Whether an operand is contiguous along `axis`, and starts each vector at a multiple of `lanes`.
    pub fn is_aligned(&self, operand: usize, axis: usize, lanes: u32) -> bool {
        let Access { offset, strides } = &self.accesses[operand];
        let aligned = |other| self.shape[other] == 1 || strides[other] % i64::from(lanes) == 0;
        (strides[axis] == 1 || self.shape[axis] == 1)
            && offset.is_multiple_of(lanes.into())
            && (0..self.rank()).all(|other| other == axis || aligned(other))
    }
}
