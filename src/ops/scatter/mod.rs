//! Deterministic scatters.
//!
//! Sums of 32- and 64-bit integers are exact in any order, so they use atomics. Any other scatter whose duplicate
//! indices could conflict is a sort and a segmented reduction.

mod atomics;
mod op;
mod put;
mod sort_reduce;

use crate::ops::reduce::{End, Rule};
use crate::run::{dtype_method, run_methods};
use crate::{DType, Operand, Tensor};

/// A tensor with values set, added or compared in at the indices of one axis.
///
/// The result is `target` with the values applied, and `run_into(&target)` works in place. `indices` has
/// the target's rank, or is 1-d and runs along the axis. Off the axis it broadcasts to the target's shape,
/// and `values` broadcasts to that shape of the indices. Duplicates give the same bits every time. The work
/// is done in the target's dtype, and a chosen one only converts the finished result.
///
/// Indices are of any integer dtype, and a negative one counts from the end. No call waits to check them.
/// One that is out of range writes nothing, and a later call gives an [`Index`](crate::Error::Index) error. A new
/// result stays an error. A tensor that was written into gives the error once, and then has every other value applied.
///
/// # Errors
/// Running it gives [`Axis`](crate::Error::Axis) for an axis that does not exist,
/// [`DTypeMismatch`](crate::Error::DTypeMismatch) for indices that are not integers,
/// [`ShapeMismatch`](crate::Error::ShapeMismatch) for shapes that do not broadcast,
/// [`ResultDType`](crate::Error::ResultDType) for floats into an integer target,
/// [`ScalarValue`](crate::Error::ScalarValue) for a scalar to set or add that the target cannot hold, and
/// [`EmptyAxis`](crate::Error::EmptyAxis) for indices into an axis of length 0.
///
/// ```
/// use widetile::{DType, Gpu, Tensor, ops::Scatter};
///
/// let gpu = Gpu::new()?;
/// let labels = Tensor::from_slice(&gpu, &[2u8, 0, 2, 9], &[4])?;
/// let counts = Tensor::zeros(&gpu, &[3], DType::I32)?;
/// Scatter::add(&counts, 0, &labels, 1).skip_outside().run_into(&counts)?;
/// assert_eq!(counts.to_vec::<i32>()?, [1, 0, 2]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Scatter {
    /// How a value is combined with the element that is there. Without a rule it replaces that.
    rule: Option<Rule>,
    target: Tensor,
    axis: isize,
    indices: Tensor,
    values: Operand,
    skips_outside: bool,
    dtype: Option<DType>,
}

impl Scatter {
    /// Replaces each element that an index names. Among duplicates the last is kept.
    pub fn set(target: &Tensor, axis: isize, indices: &Tensor, values: impl Into<Operand>) -> Self {
        let (target, indices, values) = (target.clone(), indices.clone(), values.into());
        Self { rule: None, target, axis, indices, values, skips_outside: false, dtype: None }
    }

    /// Adds to each element that an index names. Floats are summed in f32 and rounded once, integers wrap,
    /// and for bools it is or.
    pub fn add(target: &Tensor, axis: isize, indices: &Tensor, values: impl Into<Operand>) -> Self {
        Self { rule: Some(Rule::Sum), ..Self::set(target, axis, indices, values) }
    }

    /// Keeps the largest of each element and its values. One that the target's dtype cannot hold saturates, and NaN
    /// is passed on.
    pub fn max(target: &Tensor, axis: isize, indices: &Tensor, values: impl Into<Operand>) -> Self {
        Self { rule: Some(Rule::Extreme(End::Max)), ..Self::set(target, axis, indices, values) }
    }

    /// Keeps the smallest of each element and its values, which saturate as in [`max`](Self::max).
    pub fn min(target: &Tensor, axis: isize, indices: &Tensor, values: impl Into<Operand>) -> Self {
        Self { rule: Some(Rule::Extreme(End::Min)), ..Self::set(target, axis, indices, values) }
    }

    /// Ignores an index that is out of range. A negative one then is, since −1 is the usual mark for "none".
    pub fn skip_outside(self) -> Self {
        Self { skips_outside: true, ..self }
    }

    dtype_method!();
    run_methods!(|op, out| &op.as_op(out.map(Tensor::dtype)));
}
