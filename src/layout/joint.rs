//! Several operands walked together over one box of indices.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use super::{Layout, Shape, Strides, dense_strides, elements, reach};

/// One operand's way through its storage: a stride for each axis of the box, in elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Track {
    pub offset: u64,
    pub strides: Strides,
}

impl Track {
    /// The track of `layout` broadcast to `shape`.
    pub fn of(layout: &Layout, shape: &[usize]) -> Self {
        Self { offset: layout.offset, strides: layout.broadcast_strides(shape) }
    }

    /// A track that never moves.
    pub fn still(rank: usize) -> Self {
        Self { offset: 0, strides: Strides::from_elem(0, rank) }
    }

    /// A row-major track over the axes of `shape` that `keep` accepts, standing still on the rest.
    pub fn dense(shape: &[usize], keep: impl Fn(usize) -> bool) -> Self {
        let kept: Shape = (0..shape.len()).map(|axis| if keep(axis) { shape[axis] } else { 1 }).collect();
        let layout = Layout { strides: dense_strides(&kept), shape: kept, offset: 0 };
        Self::of(&layout, shape)
    }
}

/// A non-empty box of indices, and each operand's track through it. Track 0 is the output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Joint {
    pub shape: Shape,
    pub tracks: SmallVec<[Track; 4]>,
}

impl Joint {
    pub fn new(shape: &[usize], tracks: impl IntoIterator<Item = Track>) -> Self {
        Self { shape: shape.into(), tracks: tracks.into_iter().collect() }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn elements(&self) -> u64 {
        elements(&self.shape)
    }

    pub fn stride(&self, track: usize, axis: usize) -> i64 {
        self.tracks[track].strides[axis]
    }

    /// The storage indices from a track's lowest element to its highest.
    pub fn reach(&self, track: usize) -> Range<u64> {
        let Track { offset, strides } = &self.tracks[track];
        reach(&self.shape, strides, *offset)
    }

    /// The axis along which a track takes its shortest steps, if it moves at all.
    pub fn finest_axis(&self, track: usize) -> Option<usize> {
        let moving = (0..self.rank()).filter(|&axis| self.shape[axis] > 1 && self.stride(track, axis) != 0);
        moving.min_by_key(|&axis| self.stride(track, axis).abs())
    }

    /// The same box with only the chosen tracks, in that order.
    pub fn with_tracks(&self, tracks: &[usize]) -> Self {
        Self::new(&self.shape, tracks.iter().map(|&track| self.tracks[track].clone()))
    }

    pub fn narrow(&mut self, axis: usize, range: Range<usize>) {
        self.shape[axis] = range.len();
        for track in &mut self.tracks {
            track.offset = track.offset.wrapping_add_signed(track.strides[axis] * range.start as i64);
        }
    }

    pub fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let mut part = self.clone();
        part.narrow(axis, range);
        part
    }

    pub fn halves(&self, axis: usize) -> [Self; 2] {
        let len = self.shape[axis];
        // A round first half keeps both halves as aligned as the whole.
        let first = if len > 256 { (len / 2).next_multiple_of(128) } else { len.div_ceil(2) };
        [self.narrowed(axis, 0..first), self.narrowed(axis, first..len)]
    }

    pub fn flip(&mut self, axis: usize) {
        let last = self.shape[axis] as i64 - 1;
        for track in &mut self.tracks {
            track.offset = track.offset.wrapping_add_signed(track.strides[axis] * last);
            track.strides[axis] = -track.strides[axis];
        }
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        self.shape.swap(first, second);
        self.tracks.iter_mut().for_each(|track| track.strides.swap(first, second));
    }

    /// Adds an axis of length 1.
    pub fn insert(&mut self, axis: usize) {
        self.shape.insert(axis, 1);
        self.tracks.iter_mut().for_each(|track| track.strides.insert(axis, 0));
    }

    /// Keeps only the first index of `axis`, and drops the axis.
    pub fn remove(&mut self, axis: usize) {
        self.shape.remove(axis);
        for track in &mut self.tracks {
            track.strides.remove(axis);
        }
    }

    /// Folds `outer` into `inner` if every track is evenly spaced across the two.
    pub fn merge(&mut self, outer: usize, inner: usize) -> bool {
        let len = self.shape[inner];
        let even = |track: &Track| track.strides[inner].checked_mul(len as i64) == Some(track.strides[outer]);
        let Some(merged) = len.checked_mul(self.shape[outer]) else { return false };
        if len == 1 {
            self.swap(outer, inner);
        } else if !self.tracks.iter().all(even) {
            return false;
        }
        self.shape[inner] = merged;
        self.remove(outer);
        true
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

    /// Whether a track is contiguous along `axis`, and starts each such run at a multiple of `run`.
    pub fn is_aligned(&self, track: usize, axis: usize, run: u32) -> bool {
        let Track { offset, strides } = &self.tracks[track];
        let aligned = |other| self.shape[other] == 1 || strides[other] % i64::from(run) == 0;
        (strides[axis] == 1 || self.shape[axis] == 1)
            && offset.is_multiple_of(run.into())
            && (0..self.rank()).all(|other| other == axis || aligned(other))
    }
}
