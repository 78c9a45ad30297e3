//! Sets of axes.

use std::ops::RangeFull;

use smallvec::SmallVec;

use super::Layout;
use crate::{Error, Result};

/// The axes that an op reduces or normalises over: an `isize`, an array, slice or `Vec` of them, or `..`
/// for all. Negative ones count from the end, and their order does not matter.
#[derive(Clone, Debug)]
pub struct Axes(Option<SmallVec<[isize; 4]>>);

/// A bit for each axis.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AxisSet(u64);

impl AxisSet {
    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |set, axis| set | 1 << axis))
    }
}

impl Axes {
    /// These axes, resolved against `shape`. A 0-d tensor counts as one line of one element, so it takes 0 and −1.
    pub(crate) fn of(&self, shape: &[usize], op: &'static str) -> Result<AxisSet> {
        let Some(named) = &self.0 else { return Ok((0..shape.len()).collect()) };
        let (layout, mut set) = (Layout::dense(shape, op)?, AxisSet::default());
        for &name in named {
            let axis = if shape.is_empty() && matches!(name, -1 | 0) { 0 } else { layout.axis(name, op)? };
            if set.contains(axis) {
                return Err(Error::RepeatedAxis { op, axes: named.to_vec(), shape: shape.into() });
            }
            set.0 |= 1 << axis;
        }
        Ok(set)
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self(None)
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        [axis].into()
    }
}

/// Lets a `$type` be given as an array, a slice or a `Vec` of `$item`. `$wrap` makes it from a `SmallVec`.
macro_rules! from_lists {
    ($type:ty, $item:ty, $wrap:expr) => {
        from_lists!($type, $wrap; const N for [[$item; N]], const N for [&[$item; N]], [&[$item]], [Vec<$item>], [&Vec<$item>]);
    };
    ($type:ty, $wrap:expr; $($(const $len:ident for)? [$list:ty]),*) => {$(
        impl$(<const $len: usize>)? From<$list> for $type {
            fn from(list: $list) -> Self {
                Self($wrap(smallvec::SmallVec::from_slice(&list[..])))
            }
        }
    )*};
}
pub(crate) use from_lists;

from_lists!(Axes, isize, Some);
