//! Broadcast arithmetic, with options.

use crate::formula::{Function, Lowered, function, one_step};
use crate::run::{Trial, dtype_method, run_methods};
use crate::{DType, Error, Operand, Result, Scalar, Tensor};

/// Broadcast arithmetic, with options.
///
/// Each is a formula of one step; [`Expr`](crate::Expr) has the other functions. Shapes broadcast as in
/// NumPy, and mixed dtypes promote. Integers wrap. For two bools `add` is
/// or, `mul` is and, and `sub` is an error.
///
/// # Errors
/// Running it gives [`Error::ShapeMismatch`] if the shapes do not broadcast, [`Error::Promotion`]
/// for u64 with a signed dtype, [`Error::ResultDType`] for floats into an integer result, and
/// [`Error::ScalarValue`] for a scalar that the dtype cannot hold.
///
/// ```
/// use widetile::{DType, Gpu, Tensor, ops::Elementwise};
///
/// let gpu = Gpu::new()?;
/// let a = Tensor::from_slice(&gpu, &[200u8, 1], &[2])?;
/// let wide = Elementwise::add(&a, 100).dtype(DType::I32).run()?;
/// assert_eq!(wide.to_vec::<i32>()?, [300, 101]);
/// Elementwise::sub(&wide, &a).alpha(2).run_into(&wide)?; // in place
/// assert_eq!(wide.to_vec::<i32>()?, [-100, 99]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Elementwise {
    function: &'static Function,
    a: Tensor,
    b: Operand,
    weight: Option<Operand>,
    alpha: Option<Operand>,
    dtype: Option<DType>,
}

impl Elementwise {
    /// `a + alpha·b`.
    pub fn add(a: &Tensor, b: impl Into<Operand>) -> Self {
        Self::new(function::add, a, b.into())
    }

    /// `a − alpha·b`.
    pub fn sub(a: &Tensor, b: impl Into<Operand>) -> Self {
        Self::new(function::sub, a, b.into())
    }

    /// `a·b`.
    pub fn mul(a: &Tensor, b: impl Into<Operand>) -> Self {
        Self::new(function::mul, a, b.into())
    }

    /// `a + weight·(b − a)`, for float endpoints. It is exactly `a` at weight 0, and `b` at 1.
    pub fn lerp(a: &Tensor, b: impl Into<Operand>, weight: impl Into<Operand>) -> Self {
        Self { weight: Some(weight.into()), ..Self::new(function::lerp, a, b.into()) }
    }

    /// Scales the second operand of `add` or `sub`. It must be whole if the result is an integer.
    /// With `mul` or `lerp` it is an [`Error::UnusedOption`].
    pub fn alpha(self, alpha: impl Into<Scalar>) -> Self {
        Self { alpha: Some(alpha.into().into()), ..self }
    }

    dtype_method!();
    run_methods!(|op, out| &op.lowered(out)?.as_op::<1>());

    fn new(function: &'static Function, a: &Tensor, b: Operand) -> Self {
        Self { function, a: a.clone(), b, weight: None, alpha: None, dtype: None }
    }

    fn lowered(&self, out: Option<&Tensor>) -> Result<Lowered<'_>> {
        let op = self.function.name;
        if self.alpha.is_some() && ![function::add.name, function::sub.name].contains(&op) {
            return Err(Error::UnusedOption { op, option: "alpha" });
        }
        let others = [&self.b].into_iter().chain(&self.weight).chain(&self.alpha);
        one_step(self.function, &self.a, others, self.dtype.or(out.map(Tensor::dtype)))
    }

    fn resized(&self, trial: &Trial) -> Result<Self> {
        let weight = self.weight.as_ref().map(|weight| weight.resized(trial)).transpose()?;
        Ok(Self { a: trial.broadcast(&self.a)?, b: self.b.resized(trial)?, weight, ..self.clone() })
    }
}
