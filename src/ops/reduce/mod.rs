//! Reductions over any set of axes. Normalising and scans take their totals from here too.

mod fold;
mod lines;
mod monoid;
mod op;
mod passes;
mod row_groups;
mod teams;

pub(super) use self::fold::Fold;
pub(super) use self::lines::Lines;
pub(super) use self::monoid::{End, Monoid, MonoidOptions, MonoidParams, Rule, writing_as};
pub(super) use self::teams::{MemberParams, TeamOptions, TeamParams, Teams};
use crate::run::{Trial, dtype_method, run_methods};
use crate::{Axes, DType, Expr, Result, Tensor};

/// A reduction of a tensor or a [formula](Expr) over any set of axes, with options.
///
/// A formula is reduced as it is computed, and is never stored whole. An empty list of axes leaves the
/// shape as it is. `docs/semantics.md` has the dtypes and the error bounds.
///
/// # Errors
/// Running it gives the formula's errors, [`Axis`](crate::Error::Axis) for an axis that does not exist,
/// [`RepeatedAxis`](crate::Error::RepeatedAxis) for one that is named twice,
/// [`EmptyAxis`](crate::Error::EmptyAxis) for an extreme of nothing,
/// [`ResultDType`](crate::Error::ResultDType) for a float result into an integer dtype, and
/// [`ScalarValue`](crate::Error::ScalarValue) for an `argmax` or `argmin` into a dtype that cannot hold every index.
///
/// ```
/// use widetile::{Gpu, Tensor, ops::Reduce};
///
/// let gpu = Gpu::new()?;
/// let points = Tensor::from_slice(&gpu, &[0.0f32, 1.0, 9.0, 8.0, 1.0, 1.0], &[3, 1, 2])?;
/// let centres = Tensor::from_slice(&gpu, &[10.0f32, 10.0, 0.0, 0.0], &[2, 2])?;
/// let distances = (points.expr() - &centres).square().sum(-1).run()?;
/// assert_eq!(distances.argmin(1)?.to_vec::<i64>()?, [1, 0, 1]);
/// assert_eq!(Reduce::max(&points, [0, 2]).keep_dims().run()?.shape(), [1, 1, 1]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Reduce {
    rule: Rule,
    input: Expr,
    axes: Axes,
    keeps_dims: bool,
    dtype: Option<DType>,
}

impl Reduce {
    /// Keeps each reduced axis, with a length of 1.
    pub fn keep_dims(self) -> Self {
        Self { keeps_dims: true, ..self }
    }

    dtype_method!();
    run_methods!(|op, out| &op.checked(out.map(Tensor::dtype))?.as_op());

    fn new(rule: Rule, input: Expr, axes: Axes) -> Self {
        let input = if matches!(rule, Rule::Any | Rule::All) { input.cast(DType::Bool) } else { input };
        Self { rule, input, axes, keeps_dims: false, dtype: None }
    }

    fn resized(&self, trial: &Trial) -> Result<Self> {
        Ok(Self { input: self.input.resized(trial)?, ..self.clone() })
    }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty),*): $rule:expr;)*) => {
        /// # Reductions
        impl Reduce {$(
            $(#[$doc])*
            pub fn $name(input: impl Into<Expr>, axes: impl Into<Axes> $(, $argument: $type)*) -> Self {
                Self::new($rule, input.into(), axes.into())
            }
        )*}

        /// # Reductions
        ///
        /// Each gives a [`Reduce`], which runs the formula and the reduction as one pass.
        impl Expr {$(
            $(#[$doc])*
            pub fn $name(self, axes: impl Into<Axes> $(, $argument: $type)*) -> Reduce {
                Reduce::$name(self, axes $(, $argument)*)
            }
        )*}

        /// # Reductions
        ///
        /// Each runs at once, and drops the axes that it reduces. [`Reduce`] has the errors and the options.
        ///
        /// ```
        /// # use widetile::{Gpu, Tensor};
        /// # let gpu = Gpu::new()?;
        /// let t = Tensor::from_slice(&gpu, &[200u8, 100, 7, 9], &[2, 2])?;
        /// assert_eq!(t.sum(..)?.item::<u64>()?, 316);
        /// assert_eq!(t.mean(-1)?.to_vec::<f32>()?, [150.0, 8.0]);
        /// assert_eq!(t.argmin([0, 1])?.item::<i64>()?, 2);
        /// # Ok::<(), widetile::Error>(())
        /// ```
        impl Tensor {$(
            $(#[$doc])*
            pub fn $name(&self, axes: impl Into<Axes> $(, $argument: $type)*) -> Result<Self> {
                Reduce::$name(self, axes $(, $argument)*).run()
            }
        )*}
    };
}

reductions! {
    /// The sum over `axes`. Bools and signed integers give i64, and unsigned integers give u64.
    sum(): Rule::Sum;
    /// The product over `axes`. It widens as a sum does, and a float product meets its dtype's range only at the end.
    prod(): Rule::Product;
    /// The mean over `axes`. Integers and bools give f32.
    mean(): Rule::Mean;
    /// The squared distances from the mean over `axes`, divided by their number less `ddof`. Integers and bools give f32.
    var(ddof: usize): Rule::Variance { ddof };
    /// The largest value over `axes`, and NaN if any is.
    max(): Rule::Extreme(End::Max);
    /// The smallest value over `axes`, and NaN if any is.
    min(): Rule::Extreme(End::Min);
    /// Whether any value over `axes` is other than zero.
    any(): Rule::Any;
    /// Whether every value over `axes` is other than zero.
    all(): Rule::All;
    /// The logarithm of the sum of exponentials over `axes`, with no overflow on the way. Integers and bools give f32.
    logsumexp(): Rule::LogSumExp;
    /// The first index of the largest value or of a NaN, as i64, counted row-major among `axes`.
    argmax(): Rule::Position(End::Max);
    /// The first index of the smallest value or of a NaN, as i64, counted row-major among `axes`.
    argmin(): Rule::Position(End::Min);
}
