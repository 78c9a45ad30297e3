//! Joining tensors along an axis.

use crate::layout::Shape;
use crate::ops::elementwise::copy_view;
use crate::run::{InPlace, Op, Record, Results, run_one};
use crate::{DType, Error, Result, Tensor};

/// There is at least one part.
pub(in crate::ops) fn joining<'a>(
    name: &'static str,
    parts: &'a [&Tensor],
    axis: usize,
) -> Op<'a, 1, impl Record> {
    let op = Op::new(name, parts[0].gpu(), joined(name, parts, axis), move |recorder, [out]| {
        let mut end = 0;
        parts.iter().filter(|part| part.elements() > 0).try_for_each(|part| {
            let start = end;
            end += part.shape()[axis];
            copy_view(recorder, &out.narrowed(axis, start..end), &part.view(recorder))
        })
    });
    op.reading(parts.iter().copied(), InPlace::Unsafe)
}

fn joined(op: &'static str, parts: &[&Tensor], axis: usize) -> Results {
    let first = parts[0].shape();
    let mut len = 0u64;
    for part in parts.iter().map(|part| part.shape()) {
        if part.len() != first.len()
            || (0..first.len()).any(|other| other != axis && part[other] != first[other])
        {
            return Err(Error::shapes(op, first, part, "the parts must have one shape off the axis"));
        }
        len = len.saturating_add(part[axis] as u64);
    }
    let mut shape = Shape::from_slice(first);
    shape[axis] = usize::try_from(len).map_err(|_| Error::AxisLength { op, len })?;
    // A float holds any integer, even two that have no dtype in common.
    let mut dtypes = parts.iter().map(|part| part.dtype);
    let start = dtypes.clone().find(|dtype| dtype.is_float()).unwrap_or(DType::Bool);
    Ok([(shape, dtypes.try_fold(start, |all, next| all.promote(next, op))?)])
}

/// # Joining
///
/// Each takes any number of parts, whose dtypes promote, and gives a new row-major tensor. It gives
/// [`Error::NoParts`] for none, [`Error::Axis`] for an axis that does not exist, and
/// [`Error::ShapeMismatch`] for shapes that do not agree.
///
/// ```
/// # use widetile::{Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let a = Tensor::from_slice(&gpu, &[1, 2], &[2])?;
/// let b = Tensor::from_slice(&gpu, &[3u8, 4], &[2])?;
/// assert_eq!(Tensor::concat(&[&a, &b], 0)?.to_vec::<i32>()?, [1, 2, 3, 4]);
/// assert_eq!(Tensor::stack(&[&a, &b], -1)?.to_vec::<i32>()?, [1, 3, 2, 4]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// The parts end to end along `axis`. Their other axes must agree.
    pub fn concat(parts: &[&Self], axis: isize) -> Result<Self> {
        let name = "concat";
        let axis = parts.first().ok_or(Error::NoParts { op: name })?.layout.axis(axis, name)?;
        run_one(&joining(name, parts, axis))
    }

    /// The parts, which have one shape, side by side along a new axis. That is `axis` of the result.
    pub fn stack(parts: &[&Self], axis: isize) -> Result<Self> {
        let name = "stack";
        let first = parts.first().ok_or(Error::NoParts { op: name })?;
        let widened = |part: &&Self| match part.shape() == first.shape() {
            true => Ok(part.with_layout(part.layout.unsqueeze(axis, name)?)),
            false => Err(Error::shapes(name, first.shape(), part.shape(), "the parts must have one shape")),
        };
        let parts = parts.iter().map(widened).collect::<Result<Vec<_>>>()?;
        let axis = parts[0].layout.axis(axis, name)?;
        run_one(&joining(name, &Vec::from_iter(&parts), axis))
    }
}
