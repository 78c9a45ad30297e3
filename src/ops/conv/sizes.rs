//! The options that convolutions and pools share, and their checks.

use std::fmt::Display;

use smallvec::SmallVec;

use crate::layout::from_lists;
use crate::{Error, Result};

/// A stride, a padding or a dilation: a `usize` for all spatial axes, or an array, slice or `Vec` with one for each.
#[derive(Clone, Debug)]
pub struct Sizes(Given);

#[derive(Clone, Debug)]
enum Given {
    All(usize),
    Each(SmallVec<[usize; 3]>),
}

impl From<usize> for Sizes {
    fn from(size: usize) -> Self {
        Self(Given::All(size))
    }
}

from_lists!(Sizes, usize, Given::Each);

impl Sizes {
    /// The size for spatial axis `axis` of `axes`.
    pub(super) fn of(
        &self,
        [axis, axes]: [usize; 2],
        option: &'static str,
        op: &'static str,
    ) -> Result<i128> {
        match &self.0 {
            Given::All(size) => Ok(*size as i128),
            Given::Each(sizes) if sizes.len() == axes => Ok(sizes[axis] as i128),
            Given::Each(sizes) => Err(invalid(
                op,
                option,
                format!("is {sizes:?}, and must have one size for each of the {axes} spatial axes"),
            )),
        }
    }
}

pub(super) fn invalid(op: &'static str, option: &'static str, cause: impl Display) -> Error {
    Error::InvalidOption { op, option, cause: cause.to_string() }
}

/// How a window slides, as the caller gave it.
#[derive(Clone, Debug, Default)]
pub(super) struct Sliding {
    pub stride: Option<Sizes>,
    pub padding: Option<Sizes>,
    pub padding_after: Option<Sizes>,
    pub dilation: Option<Sizes>,
}

/// The same along one axis, once it is checked. Its numbers are wide enough for sums of a caller's sizes.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub len: i128,
    pub taps: i128,
    pub stride: i128,
    pub dilation: i128,
    /// Before and after.
    pub padding: [i128; 2],
}

impl Sliding {
    /// Checks the options for spatial axes of these `lens`, under a `window`. `stride` gives the default for so many taps.
    pub fn checked(
        &self,
        lens: &[usize],
        window: &[usize],
        stride: impl Fn(i128) -> i128,
        op: &'static str,
    ) -> Result<SmallVec<[Geometry; 3]>> {
        if window.contains(&0) {
            return Err(invalid(
                op,
                "the window",
                format!("is {window:?}, and must be at least 1 along each axis"),
            ));
        }
        let along = |axis: usize| {
            let size = |given: &Option<Sizes>, option, default| {
                given.as_ref().map_or(Ok(default), |sizes| sizes.of([axis, lens.len()], option, op))
            };
            let step = |given, option, default| match size(given, option, default)? {
                0 => Err(invalid(op, option, "is 0, and must be at least 1")),
                step => Ok(step),
            };
            let (taps, before) = (window[axis] as i128, size(&self.padding, "padding", 0)?);
            Ok(Geometry {
                len: lens[axis] as i128,
                taps,
                stride: step(&self.stride, "stride", stride(taps))?,
                dilation: step(&self.dilation, "dilation", 1)?,
                padding: [before, size(&self.padding_after, "padding_after", before)?],
            })
        };
        (0..lens.len()).map(along).collect()
    }
}

impl Geometry {
    /// The elements from the first tap to the last.
    pub fn extent(&self) -> i128 {
        (self.taps - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    pub fn padded_len(&self) -> i128 {
        self.len + self.padding[0] + self.padding[1]
    }

    /// How many windows fit along spatial axis `axis`, where the last may hang over the end by so many elements.
    pub fn windows(&self, overhang: i128, axis: usize, op: &'static str) -> Result<i128> {
        let (extent, padded) = (self.extent(), self.padded_len());
        if extent > padded + overhang {
            let cause = format!(
                "spans {extent} with its dilation, and spatial axis {axis} has only {padded} with its padding"
            );
            return Err(invalid(op, "the window", cause));
        }
        Ok((padded + overhang - extent) / self.stride + 1)
    }
}

/// `len` as the length of a result's axis.
pub(super) fn axis_len(len: i128, op: &'static str) -> Result<usize> {
    usize::try_from(len).map_err(|_| Error::AxisLength { op, len: u64::try_from(len).unwrap_or(u64::MAX) })
}

/// The methods of a builder with a field `sliding`. The arguments finish the docs of `stride` and `padding`.
macro_rules! sliding_methods {
    ($stride:literal, $padding:literal) => {
        /// How far apart neighbouring windows start.
        #[doc = $stride]
        pub fn stride(mut self, stride: impl Into<$crate::ops::Sizes>) -> Self {
            self.sliding.stride = Some(stride.into());
            self
        }

        /// The padding on both sides of each spatial axis.
        #[doc = $padding]
        pub fn padding(mut self, padding: impl Into<$crate::ops::Sizes>) -> Self {
            self.sliding.padding = Some(padding.into());
            self
        }

        /// The padding on the far side, where it differs from [`padding`](Self::padding).
        pub fn padding_after(mut self, padding: impl Into<$crate::ops::Sizes>) -> Self {
            self.sliding.padding_after = Some(padding.into());
            self
        }

        /// How far apart the elements of one window lie. It is 1 unless given.
        pub fn dilation(mut self, dilation: impl Into<$crate::ops::Sizes>) -> Self {
            self.sliding.dilation = Some(dilation.into());
            self
        }
    };
}
pub(super) use sliding_methods;
