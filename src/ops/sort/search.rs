//! Binary search, as a formula: a loop of lookups. It inherits every size, layout and pair of dtypes from those.

use crate::formula::{CACHED_TABLE_BYTES, Lowered};
use crate::run::run_one;
use crate::{DType, Error, Expr, Result, Tensor};

/// The fewest elements that one element of a sample stands for.
const MIN_BLOCK: u64 = 64;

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
        self.search("search_sorted", values, |element| !(element.clone().ge(values) | element.is_nan()))
    }

    /// For each of `values`, how many elements do not come after it: the last index at which it could be inserted.
    pub fn search_sorted_right(&self, values: &Self) -> Result<Self> {
        self.search("search_sorted_right", values, |element| element.le(values) | values.expr().is_nan())
    }

    /// Counts the elements for which `is_before` holds, which are the first ones.
    fn search(&self, op: &'static str, values: &Self, is_before: impl Fn(Expr) -> Expr) -> Result<Self> {
        let &[len] = self.shape() else {
            let found = format!("shape {:?} has {}", self.shape(), self.rank());
            return Err(Error::one_shape(
                op,
                [self.shape(); 2],
                "the sorted tensor must have one axis",
                found,
            ));
        };
        let index = |value: usize| Expr::from(value as u64).cast(DType::counting_to(2 * len as u64));
        let count = if self.bytes() <= CACHED_TABLE_BYTES || values.elements() < len as u64 {
            self.bisect([index(0), index(len)], len, &is_before)
        } else {
            // The first steps of every search read a few elements that lie far apart, each of which would take a whole
            // cache line. So the last element of each block is copied into a dense sample, which is searched first.
            // The block is odd, since a power of two would crowd the reads into a few of the cache's sets.
            let block = (self.bytes().div_ceil(CACHED_TABLE_BYTES).max(MIN_BLOCK) | 1) as usize;
            let ends =
                self.narrow(0, block - 1, len - (block - 1)).and_then(|rest| rest.step(0, block)?.copy());
            let ends = ends.map_err(|error| error.renamed(op))?;
            let first = ends.bisect([index(0), index(len / block)], len / block, &is_before) * index(block);
            let end = (&first + index(block - 1)).minimum(index(len));
            self.bisect([first, end], block - 1, &is_before)
        };
        let count = count.cast(DType::I64);
        run_one(&Lowered { op, ..count.lowered(&[])? }.as_op())
    }

    /// The first index at which `is_before` fails, in a `range` of at most `len` elements, or else its end.
    fn bisect(&self, range: [Expr; 2], len: usize, is_before: &impl Fn(Expr) -> Expr) -> Expr {
        let halvings = (usize::BITS - len.leading_zeros()) as usize;
        let [index, _] = Expr::repeat(halvings, range, |[low, high]| {
            let middle = (&low + &high) >> 1;
            let is_before = is_before(self.at_or([&middle], false));
            (
                low.clone().lt(&high),
                [is_before.clone().if_else(&middle + 1, low), is_before.if_else(high, middle)],
            )
        });
        index
    }
}
