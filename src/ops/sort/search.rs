//! Binary search, as a formula: a loop of lookups. It inherits every size, layout and pair of dtypes from those.

use crate::formula::Lowered;
use crate::run::run_one;
use crate::{DType, Error, Expr, Result, Tensor};

/// # Searching
///
/// This tensor has one axis, in the ascending order of [`sort`](Self::sort), where NaN comes last. The result is i64,
/// with the shape of `values`. The two dtypes may differ, and are compared exactly. Any other number of axes is an
/// [`Error::ShapeMismatch`].
///
/// ```
/// # use widetile::{Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let edges = Tensor::from_slice(&gpu, &[1, 2, 2, 5], &[4])?;
/// let values = Tensor::from_slice(&gpu, &[0.5f32, 2.0, 9.0], &[3])?;
/// assert_eq!(edges.search_sorted(&values)?.to_vec::<i64>()?, [0, 1, 4]);
/// assert_eq!(edges.search_sorted_right(&values)?.to_vec::<i64>()?, [0, 3, 4]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// For each of `values`, how many elements come before it: the first index at which it could be inserted.
    pub fn search_sorted(&self, values: &Self) -> Result<Self> {
        self.search("search_sorted", |element| !(element.clone().ge(values) | element.is_nan()))
    }

    /// For each of `values`, how many elements do not come after it: the last index at which it could be inserted.
    pub fn search_sorted_right(&self, values: &Self) -> Result<Self> {
        self.search("search_sorted_right", |element| element.le(values) | values.expr().is_nan())
    }

    /// Counts the elements for which `is_before` holds, which are the first ones.
    fn search(&self, op: &'static str, is_before: impl FnOnce(Expr) -> Expr) -> Result<Self> {
        let &[len] = self.shape() else {
            let found = format!("shape {:?} has {}", self.shape(), self.rank());
            return Err(Error::one_shape(
                op,
                [self.shape(); 2],
                "the sorted tensor must have one axis",
                found,
            ));
        };
        let range = [0, len].map(|end| Expr::from(end as u64).cast(DType::counting_to(2 * len as u64)));
        let halvings = (usize::BITS - len.leading_zeros()) as usize;
        let [count, _] = Expr::repeat(halvings, range, |[low, high]| {
            let middle = (&low + &high) >> 1;
            let is_before = is_before(self.at_or([&middle], false));
            (
                low.clone().lt(&high),
                [is_before.clone().if_else(&middle + 1, low), is_before.if_else(high, middle)],
            )
        });
        let count = count.cast(DType::I64);
        run_one(&Lowered { op, ..count.lowered(&[])? }.as_op())
    }
}
