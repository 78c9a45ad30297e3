//! Matrix products.
//!
//! A kernel is a `loader` for each operand, a multiply and an epilogue, which `gemm` puts together. `op` checks a call,
//! and `product` cuts it into pieces that fit the device. `gemv` and `direct` take those that are bound by memory.
//! For the rest, `choose` and `estimate` pick one of the tiles that `table` lists, and `tiles` launches it.
//! `blocks` chooses for block weights and `patches` for a convolution, and `unfused` takes the formulas that a kernel has no room for.

#[cfg(test)]
mod block_tests;
mod blocks;
mod choose;
mod direct;
mod estimate;
mod gemm;
mod gemv;
mod loader;
mod op;
mod pack;
mod patches;
mod product;
mod recent;
mod rescale;
mod scaled;
mod split_k;
mod table;
#[cfg(test)]
mod tests;
mod tiles;
#[cfg(feature = "unstable-tuning")]
pub mod tuning;
mod unfused;

pub(crate) use self::estimate::chosen_tiles;
pub(crate) use self::op::own_dtype;
pub(crate) use self::patches::{PatchParams, Patches};
pub(crate) use self::product::record_product;
#[cfg(test)]
pub(crate) use self::table::tiles;
pub(crate) use self::table::{Plan, Unit};
use crate::device::speeds::Tile;
use crate::device::{Feature, Profile};
use crate::run::{dtype_method, run_methods};
use crate::{DType, Expr, Result, Scalar, Tensor, Weights};

const OP: &str = "matmul";

/// How [`Matmul`] multiplies f32 by f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// In f32.
    #[default]
    Full,
    /// As two f16 for each value, on matrix units that take only f16. At any scale of rows and columns, the
    /// error in norm is at most 1.5 times that of `Full`, or 2^-21 of the norm of |a|@|b| if that is larger.
    ///
    /// It is `Full` for other dtypes, and for devices and shapes on which it would not pay. It is also `Full`,
    /// and a little slower, for the blocks of the result near a row of a or column of b that holds a NaN or
    /// an infinity, or spans more than about 2^28, or holds a value above about 2^40 or, other than zero, below 2^-68.
    Split,
}

/// `alpha·a@b + beta·c`, with NumPy's rules for `@`. Formulas can [give the operands](Expr::matmul), and
/// [follow the product](Self::then).
///
/// Leading axes are a batch, and broadcast. A 1-d `a` is a row and a 1-d `b` a column, and the
/// result lacks that axis. Floats are summed in f32 and rounded once. Integers are exact. They give 64
/// bits, or 32 for bool and 8-bit inputs where K times the largest possible product fits those.
///
/// # Errors
/// Running it gives [`ShapeMismatch`](crate::Error::ShapeMismatch) if the shapes do not fit, [`Promotion`](crate::Error::Promotion) for u64
/// with a signed dtype, [`ResultDType`](crate::Error::ResultDType) for floats into an integer result, and
/// [`ScalarValue`](crate::Error::ScalarValue) for a fractional factor with an integer result.
///
/// ```
/// use widetile::{DType, Gpu, Tensor, ops::Matmul};
///
/// let gpu = Gpu::new()?;
/// let a = Tensor::ones(&gpu, &[2, 8], DType::F16)?;
/// let b = Tensor::ones(&gpu, &[8, 3], DType::F16)?;
/// let bias = Tensor::from_slice(&gpu, &[0.0f32, 1.0, 2.0], &[3])?;
/// let column_major = Tensor::zeros(&gpu, &[3, 2], DType::F32)?.transpose(0, 1)?;
/// Matmul::new(&a, &b).alpha(0.5).addend(&bias, 2.0).run_into(&column_major)?;
/// assert_eq!(column_major.to_vec::<f32>()?, [4.0, 6.0, 8.0, 4.0, 6.0, 8.0]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Matmul {
    a: Expr,
    b: Right,
    alpha: Scalar,
    addend: Option<(Tensor, Scalar)>,
    /// Every `then`, as one formula.
    then: Option<Expr>,
    dtype: Option<DType>,
    precision: Precision,
    /// For self-tests and tuning: the tile to use, whatever the table says.
    forced: Option<Plan>,
}

/// The second operand.
#[derive(Clone, Debug)]
enum Right {
    Formula(Expr),
    /// They are transposed.
    Weights(Weights),
}

impl Matmul {
    /// `a @ b`.
    pub fn new(a: &Tensor, b: &Tensor) -> Self {
        a.expr().matmul(b)
    }

    /// `x @ wᵀ`: a linear layer, whose weights stay in their format. `x` is [.., columns] and the result [.., rows].
    ///
    /// The result has x's dtype. Sums are f32, and x is never narrowed. Beside a 16-bit x the weights may be rounded to
    /// f16, where none can overflow it. [`Weights`] has an example.
    ///
    /// # Errors
    /// Running it gives [`ShapeMismatch`](crate::Error::ShapeMismatch) if the columns differ, and
    /// [`UnsupportedDType`](crate::Error::UnsupportedDType) unless x is a float.
    pub fn linear(x: impl Into<Expr>, weights: &Weights) -> Self {
        Self::of(x.into(), Right::Weights(weights.clone()))
    }

    fn of(a: Expr, b: Right) -> Self {
        let (alpha, precision) = (Scalar::ONE, Precision::Full);
        Self { a, b, alpha, addend: None, then: None, dtype: None, precision, forced: None }
    }

    /// Scales the product.
    pub fn alpha(mut self, alpha: impl Into<Scalar>) -> Self {
        self.alpha = alpha.into();
        self
    }

    /// Adds `beta·c`, broadcast to the result's shape. With a `beta` of 0, `c` is not read.
    pub fn addend(mut self, c: &Tensor, beta: impl Into<Scalar>) -> Self {
        self.addend = Some((c.clone(), beta.into()));
        self
    }

    /// Applies a [formula](Expr) to the product before it is stored, in the same kernel wherever it fits.
    ///
    /// The argument is the finished product, after `alpha` and the addend, and is not rounded: it is f32 for
    /// floats, and an integer at least as wide as the product's own otherwise. The formula's tensors broadcast to the
    /// result's shape, and may be the output itself. The result keeps the product's dtype unless
    /// [one is chosen](Self::dtype), and is rounded once. A second `then` takes what the first gives.
    ///
    /// # Errors
    /// Running it gives the formula's errors, and [`EscapedArgument`](crate::Error::EscapedArgument) comes from
    /// any call that uses the argument outside `formula`.
    ///
    /// ```
    /// use widetile::{DType, Gpu, Tensor, ops::Matmul};
    ///
    /// let gpu = Gpu::new()?;
    /// let x = Tensor::from_slice(&gpu, &[1.0f32, 2.0], &[1, 2])?;
    /// let w = Tensor::from_slice(&gpu, &[1.0f32, -1.0, 3.0, -3.0], &[2, 2])?;
    /// let bias = Tensor::full(&gpu, &[2], 0.5, DType::F32)?;
    /// let layer = Matmul::new(&x, &w).then(|y| (y + &bias).maximum(0));
    /// assert_eq!(layer.run()?.to_vec::<f32>()?, [7.5, 0.0]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn then(mut self, formula: impl FnOnce(Expr) -> Expr) -> Self {
        self.then = Some(Expr::epilogue(self.then, formula));
        self
    }

    /// Chooses how f32 operands are multiplied.
    ///
    /// ```
    /// use widetile::{DType, Gpu, Tensor, ops::{Matmul, Precision}};
    ///
    /// let a = Tensor::full(&Gpu::new()?, &[64, 64], 4097, DType::F32)?;
    /// let product = Matmul::new(&a, &Tensor::ones(a.gpu(), &[64, 64], DType::F32)?);
    /// assert_eq!(product.precision(Precision::Split).run()?.to_vec::<f32>()?, [64.0 * 4097.0; 64 * 64]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = precision;
        self
    }

    dtype_method!();
    run_methods!(|op, out| &op.checked(out.map(Tensor::dtype))?.as_op());

    /// For a self-test: held to a tile that is quick to build, of the kernel that `feature` stands for, if the
    /// device has room for it.
    pub(crate) fn on_small_tile(self, profile: &Profile, feature: Feature) -> Option<Self> {
        let unit = Unit::ALL.into_iter().find(|unit| unit.feature() == Some(feature))?;
        // Two fragments along K are the two halves of a split.
        let tile = Tile::new([32, 32, 2 * profile.matrices?.side], [16, 16], [1, 1]);
        unit.takes(&tile, profile, DType::F32).then(|| self.on_tile(unit, tile))
    }

    /// Held to one tile, which `unit` must take, and with K whole.
    pub(crate) fn on_tile(self, unit: Unit, tile: Tile) -> Self {
        Self { forced: Some(Plan { unit, tile, slices: 1 }), ..self }
    }
}

impl Expr {
    /// `self @ other`, where either may be a formula. The result is as if the formulas had been run first, but that
    /// their floats may stay unrounded.
    ///
    /// A cheap formula, such as dequantising, is computed as the kernel loads it, and so is any matrix beside a few
    /// rows. Others are stored a piece at a time. [`Matmul`] has the rules, the errors and the options.
    ///
    /// ```
    /// # use widetile::{Gpu, Tensor};
    /// # let gpu = Gpu::new()?;
    /// let x = Tensor::from_slice(&gpu, &[1.0f32, 2.0], &[2])?;
    /// let weights = Tensor::from_slice(&gpu, &[100i8, -4, 50, 8], &[2, 2])?;
    /// let scales = Tensor::from_slice(&gpu, &[0.5f32, 0.25], &[2])?;
    /// assert_eq!(x.expr().matmul(weights.expr() * &scales).run()?.to_vec::<f32>()?, [100.0, 3.0]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn matmul(self, other: impl Into<Self>) -> Matmul {
        Matmul::of(self, Right::Formula(other.into()))
    }
}

impl Tensor {
    /// `self @ other`. [`Matmul`] has the rules, the errors and the options.
    ///
    /// ```
    /// # use widetile::{Gpu, Tensor};
    /// # let gpu = Gpu::new()?;
    /// let v = Tensor::from_slice(&gpu, &[100i8, -100], &[2])?;
    /// assert_eq!(v.matmul(&v)?.item::<i32>()?, 20_000);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        Matmul::new(self, other).run()
    }
}
