//! Matrix products.
//!
//! `product` cuts the work into pieces that fit the device. `thin` and `tiles` launch the kernels for
//! one piece, and `estimate` chooses among the tiles that `table` lists.

mod estimate;
mod pack;
mod product;
mod recent;
mod rescale;
mod scaled;
mod split_k;
mod table;
#[cfg(test)]
mod tests;
mod thin;
mod tiles;
#[cfg(feature = "unstable-tuning")]
pub mod tuning;

pub(crate) use self::estimate::chosen_tiles;
use self::product::Product;
use self::table::Plan;
pub(crate) use self::table::Unit;
use super::elementwise::{apply, fill};
use crate::device::speeds::Tile;
use crate::device::{Feature, Profile};
use crate::formula::Formula;
use crate::kernel::{Input, Recorder, View};
use crate::layout::{Access, Domain, MAX_RANK, Shape, broadcast_shapes};
use crate::run::{InPlace, Op, Resizable, Trial, dtype_method, run_methods};
use crate::{DType, Error, Gpu, Result, Scalar, Tensor};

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

/// `alpha·a@b + beta·c`, with NumPy's rules for `@`.
///
/// Leading axes are a batch, and broadcast. A 1-d `a` is a row and a 1-d `b` a column, and the
/// result lacks that axis. Floats are summed in f32 and rounded once. Integers are exact. They give 64
/// bits, or 32 for bool and 8-bit inputs where K times the largest possible product fits those.
///
/// # Errors
/// Running it gives [`Error::ShapeMismatch`] if the shapes do not fit, [`Error::Promotion`] for u64
/// with a signed dtype, [`Error::ResultDType`] for floats into an integer result, and
/// [`Error::ScalarValue`] for a fractional factor with an integer result.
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
    a: Tensor,
    b: Tensor,
    alpha: Scalar,
    addend: Option<(Tensor, Scalar)>,
    dtype: Option<DType>,
    precision: Precision,
    /// For self-tests and tuning: the tile to use, whatever the table says.
    forced: Option<Plan>,
}

impl Matmul {
    /// `a @ b`.
    pub fn new(a: &Tensor, b: &Tensor) -> Self {
        let (a, b, precision) = (a.clone(), b.clone(), Precision::Full);
        Self { a, b, alpha: Scalar::ONE, addend: None, dtype: None, precision, forced: None }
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
    run_methods!(|op, _| op);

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
        Self { forced: Some(Plan { unit, tile, parts: 1 }), ..self }
    }

    fn read_addend(&self) -> Option<&Tensor> {
        self.addend.as_ref().filter(|(_, beta)| beta.to_f64() != 0.0).map(|(c, _)| c)
    }

    fn factors(&self, result: DType) -> Result<[u64; 2]> {
        let beta = self.addend.as_ref().map_or(Scalar::ZERO, |(_, beta)| *beta);
        Ok([self.alpha.factor(result, "alpha", OP)?, beta.factor(result, "beta", OP)?])
    }

    fn result_shape(&self) -> Result<Shape> {
        let (a, b) = (self.a.shape(), self.b.shape());
        let refuse = |rule| Error::shapes(OP, a, b, rule);
        if a.is_empty() || b.is_empty() {
            return Err(refuse("neither may be 0-d; use mul() for a scalar"));
        }
        let (a_batch, a_matrix) = a.split_at(a.len().saturating_sub(2));
        let (b_batch, b_matrix) = b.split_at(b.len().saturating_sub(2));
        if a_matrix.last() != b_matrix.first() {
            return Err(refuse("the first's columns must be as many as the second's rows"));
        }
        let mut shape =
            broadcast_shapes(a_batch, b_batch).ok_or_else(|| refuse("the batch axes must broadcast"))?;
        shape.extend_from_slice(&a_matrix[..a_matrix.len() - 1]);
        shape.extend_from_slice(&b_matrix[1..]);
        Ok(shape)
    }

    /// The dtype that holds a product of integers: 32 bits if the inputs are bytes and no sum of K products can pass those.
    fn integer_result(&self, promoted: DType) -> DType {
        let is_signed = promoted.is_signed_integer() || promoted == DType::Bool;
        let (narrow, depth) = (DType::integer(4, is_signed), self.a.shape()[self.a.rank() - 1] as i128);
        let [a, b] =
            [&self.a, &self.b].map(|operand| operand.dtype.integers()).map(|all| [all.start, all.end - 1]);
        let fits = [&self.a, &self.b].iter().all(|operand| operand.dtype.size() == 1)
            && a.iter().all(|a| b.iter().all(|b| narrow.integers().contains(&(a * b * depth))));
        if fits { narrow } else { DType::integer(8, is_signed) }
    }

    /// The box [batch…, M, N, K], with the accesses of the output, a, b and the addend.
    fn domain(&self, out: &View) -> Domain {
        let shape = out.shape();
        let addend = self.read_addend().map_or_else(|| Access::still(shape.len()), |c| c.access(shape));
        let mut domain = Domain::new(shape, [out.access(shape), addend]);
        if self.b.rank() == 1 {
            domain.insert(domain.rank());
        }
        if self.a.rank() == 1 {
            domain.insert(domain.rank() - 1);
        }
        let (m, n, k) = (domain.rank() - 2, domain.rank() - 1, domain.rank());
        domain.insert(k);
        domain.shape[k] = self.a.shape()[self.a.rank() - 1];

        let (batch, depth) = (&domain.shape[..m], domain.shape[k]);
        let over = |tensor: &Tensor, matrix: &[usize]| tensor.access(&[batch, matrix].concat());
        let mut a = over(&self.a, &[domain.shape[m], depth]);
        a.strides.insert(n, 0);
        let mut b = over(&self.b, &if self.b.rank() == 1 { [1, depth] } else { [depth, domain.shape[n]] });
        if self.b.rank() > 1 {
            b.strides.swap(m, n);
        }
        b.strides.insert(m, 0);
        domain.accesses.insert_many(1, [a, b]);
        domain
    }

    fn product(&self, recorder: &Recorder, out: &View) -> Result<Product> {
        Ok(Product {
            dst: out.place,
            a: Input::Memory(self.a.place(recorder)),
            b: self.b.place(recorder),
            c: self.read_addend().map(|c| c.place(recorder)),
            factors: self.factors(out.place.dtype)?,
            accumulator: out.place.dtype.sum_accumulator(self.a.shape()[self.a.rank() - 1] as u64),
            domain: self.domain(out),
            precision: self.precision,
            forced: self.forced,
        })
    }

    /// With no terms to sum, only the addend is left.
    fn record_addend(&self, recorder: &Recorder, out: &View, beta: u64) -> Result<()> {
        let Some(c) = self.read_addend() else { return fill(recorder, out, 0) };
        let (shape, formula) = (out.shape(), Formula::linear(out.place.dtype.accumulator(), beta, None));
        apply(
            recorder,
            &formula,
            out.place,
            &[c.place(recorder)],
            Domain::new(shape, [out.access(shape), c.access(shape)]),
        )
    }
}

impl Resizable for Matmul {
    fn resized(&self, trial: &Trial) -> Result<Self> {
        // The result's axes have the names that broadcasting gives them, as the addend needs.
        let [has_rows, has_cols] = [&self.a, &self.b].map(|operand| usize::from(operand.rank() > 1));
        let (rows, cols, depth) = (has_cols, 0, MAX_RANK);
        let operand = |tensor: &Tensor, matrix: [usize; 2]| {
            trial.tensor(tensor, |axis| match tensor.rank() - 1 - axis {
                _ if tensor.rank() == 1 => depth,
                from_end @ 0..2 => matrix[1 - from_end],
                from_end => from_end - 2 + has_rows + has_cols,
            })
        };
        let (a, b) = (operand(&self.a, [rows, depth])?, operand(&self.b, [depth, cols])?);
        let addend = self.addend.as_ref().map(|(c, beta)| trial.broadcast(c).map(|c| (c, *beta)));
        Ok(Self { a, b, addend: addend.transpose()?, ..*self })
    }
}

impl Op for Matmul {
    fn name(&self) -> &'static str {
        OP
    }

    fn gpu(&self) -> &Gpu {
        self.a.gpu()
    }

    fn inputs(&self) -> impl Iterator<Item = (&Tensor, InPlace)> {
        let addend = self.read_addend().map(|c| (c, InPlace::Safe));
        [(&self.a, InPlace::Unsafe), (&self.b, InPlace::Unsafe)].into_iter().chain(addend)
    }

    fn chosen_dtype(&self) -> Option<DType> {
        self.dtype
    }

    fn results(&self, chosen: Option<DType>) -> Result<[(Shape, DType); 1]> {
        let (shape, dtypes) = (self.result_shape()?, [self.a.dtype, self.b.dtype]);
        let promoted = dtypes[0].promote(dtypes[1], OP)?;
        let result =
            chosen.unwrap_or(if promoted.is_float() { promoted } else { self.integer_result(promoted) });
        result.accept(promoted, OP)?;
        if let Some((c, _)) = &self.addend {
            result.accept(c.dtype, OP)?;
            if broadcast_shapes(c.shape(), &shape).as_ref() != Some(&shape) {
                return Err(Error::shapes(OP, c.shape(), &shape, "the addend must broadcast to the result"));
            }
        }
        self.factors(result)?;
        Ok([(shape, result)])
    }

    fn record(&self, recorder: &Recorder, [out]: &[View; 1]) -> Result<()> {
        let product = self.product(recorder, out)?;
        if product.lens()[2] == 0 {
            self.record_addend(recorder, out, product.factors[1])
        } else {
            product.record(recorder)
        }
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
