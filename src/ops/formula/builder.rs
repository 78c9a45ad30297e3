//! Broadcast arithmetic, with options.

use smallvec::SmallVec;

use crate::kernel::{Input, Recorder, View};
use crate::layout::{Access, Domain, Shape, broadcast_shapes};
use crate::ops::builder::builder_methods;
use crate::ops::elementwise::{Formula, Map};
use crate::ops::op::{InPlace, Op};
use crate::{DType, Error, Gpu, Result, Scalar, Tensor};

/// A tensor or a scalar, as an operand of an elementwise op.
#[derive(Clone, Debug)]
pub struct Operand(Value);

#[derive(Clone, Debug)]
enum Value {
    Tensor(Tensor),
    Scalar(Scalar),
}

impl From<Tensor> for Operand {
    fn from(tensor: Tensor) -> Self {
        Self(Value::Tensor(tensor))
    }
}

impl From<&Tensor> for Operand {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone().into()
    }
}

impl<T: Into<Scalar>> From<T> for Operand {
    fn from(scalar: T) -> Self {
        Self(Value::Scalar(scalar.into()))
    }
}

impl Operand {
    fn tensor(&self) -> Option<&Tensor> {
        if let Value::Tensor(tensor) = &self.0 { Some(tensor) } else { None }
    }

    /// Its dtype beside a tensor of `other`, which a scalar takes if it can.
    fn dtype_beside(&self, other: DType, op: &'static str) -> Result<DType> {
        match &self.0 {
            Value::Tensor(tensor) => Ok(tensor.dtype),
            Value::Scalar(scalar) if scalar.is_float() && !other.is_float() => Ok(DType::F32),
            Value::Scalar(scalar) => scalar.bits(other, "the scalar operand", op).map(|_| other),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Add,
    Sub,
    /// The second operand less the first, for a scalar on the left of `-`.
    SubFrom,
    Mul,
    Lerp,
}

/// Broadcast arithmetic, with options.
///
/// Shapes broadcast as in NumPy, and mixed dtypes promote. Integers wrap. For two bools `add` is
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
    kind: Kind,
    a: Tensor,
    b: Operand,
    weight: Option<Operand>,
    alpha: Option<Scalar>,
    dtype: Option<DType>,
}

impl Elementwise {
    /// `a + alpha·b`.
    pub fn add(a: &Tensor, b: impl Into<Operand>) -> Self {
        Self::new(Kind::Add, a, b.into())
    }

    /// `a − alpha·b`.
    pub fn sub(a: &Tensor, b: impl Into<Operand>) -> Self {
        Self::new(Kind::Sub, a, b.into())
    }

    /// `a·b`.
    pub fn mul(a: &Tensor, b: impl Into<Operand>) -> Self {
        Self::new(Kind::Mul, a, b.into())
    }

    /// `a + weight·(b − a)`, for float endpoints. It is exactly `a` at weight 0, and `b` at 1.
    pub fn lerp(a: &Tensor, b: impl Into<Operand>, weight: impl Into<Operand>) -> Self {
        Self { weight: Some(weight.into()), ..Self::new(Kind::Lerp, a, b.into()) }
    }

    /// Scales the second operand of `add` or `sub`. It must be whole if the result is an integer.
    /// With `mul` or `lerp` it is an [`Error::UnusedOption`].
    pub fn alpha(mut self, alpha: impl Into<Scalar>) -> Self {
        self.alpha = Some(alpha.into());
        self
    }

    builder_methods!();

    pub(super) fn new(kind: Kind, a: &Tensor, b: Operand) -> Self {
        Self { kind, a: a.clone(), b, weight: None, alpha: None, dtype: None }
    }

    fn others(&self) -> impl Iterator<Item = &Operand> {
        std::iter::once(&self.b).chain(&self.weight)
    }

    fn formula(&self, result: DType) -> Result<Formula> {
        let factor = |scalar: Scalar| scalar.factor(result, "alpha", self.name());
        let negated = |bits: u64| if result.is_float() { bits ^ 1 << 31 } else { bits.wrapping_neg() };
        let (one, alpha) = (factor(Scalar::ONE)?, factor(self.alpha.unwrap_or(Scalar::ONE)));
        match (self.kind, self.alpha) {
            (Kind::Add, _) => Ok(Formula::Add([one, alpha?])),
            (Kind::Sub, _) => Ok(Formula::Add([one, negated(alpha?)])),
            (Kind::SubFrom, _) => Ok(Formula::Add([negated(one), one])),
            (_, Some(_)) => Err(Error::UnusedOption { op: self.name(), option: "alpha" }),
            (Kind::Mul, None) => Ok(Formula::Mul),
            (Kind::Lerp, None) => Ok(Formula::Lerp),
        }
    }
}

impl Op for Elementwise {
    fn name(&self) -> &'static str {
        match self.kind {
            Kind::Add => "add",
            Kind::Sub | Kind::SubFrom => "sub",
            Kind::Mul => "mul",
            Kind::Lerp => "lerp",
        }
    }

    fn gpu(&self) -> &Gpu {
        self.a.gpu()
    }

    fn inputs(&self) -> impl Iterator<Item = (&Tensor, InPlace)> {
        std::iter::once(&self.a)
            .chain(self.others().filter_map(Operand::tensor))
            .map(|input| (input, InPlace::Safe))
    }

    fn chosen_dtype(&self) -> Option<DType> {
        self.dtype
    }

    fn results(&self, chosen: Option<DType>) -> Result<[(Shape, DType); 1]> {
        let op = self.name();
        let mut shape = self.a.layout.shape.clone();
        for other in self.others().filter_map(Operand::tensor) {
            shape = broadcast_shapes(&shape, other.shape())
                .ok_or_else(|| Error::shapes(op, &shape, other.shape(), "they must broadcast together"))?;
        }
        let dtypes = [self.a.dtype, self.b.dtype_beside(self.a.dtype, op)?];
        let promoted = dtypes[0].promote(dtypes[1], op)?;
        let undefined = match self.kind {
            Kind::Sub | Kind::SubFrom => Some(promoted).filter(|&dtype| dtype == DType::Bool),
            Kind::Lerp => dtypes.into_iter().find(|dtype| !dtype.is_float()),
            Kind::Add | Kind::Mul => None,
        };
        if let Some(dtype) = undefined {
            return Err(Error::UnsupportedDType { op, dtype });
        }
        let result = chosen.unwrap_or(promoted);
        result.accept(promoted, op)?;
        self.formula(result)?;
        Ok([(shape, result)])
    }

    fn record(&self, recorder: &Recorder, [out]: &[View; 1]) -> Result<()> {
        let shape = out.shape();
        let mut domain = Domain::new(shape, [out.access(shape), self.a.access(shape)]);
        let mut inputs = SmallVec::<[Input; 3]>::from_slice(&[Input::Memory(self.a.place(recorder))]);
        for other in self.others() {
            let (input, access) = match &other.0 {
                Value::Tensor(tensor) => (Input::Memory(tensor.place(recorder)), tensor.access(shape)),
                Value::Scalar(scalar) => (
                    Input::Constant(scalar.factor(out.place.dtype, "the scalar operand", recorder.op)?),
                    Access::still(shape.len()),
                ),
            };
            inputs.push(input);
            domain.accesses.push(access);
        }
        let formula = self.formula(out.place.dtype)?;
        Map { formula, accumulator: out.place.dtype.accumulator(), dst: out.place, inputs: &inputs }
            .record(recorder, domain)
    }
}

/// # Arithmetic
///
/// [`Elementwise`] has the rules, the errors and the options. `+`, `-` and `*` give a `Result` too.
///
/// ```
/// # use widetile::{Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let column = Tensor::from_slice(&gpu, &[0.0f32, 10.0], &[2, 1])?;
/// let row = Tensor::from_slice(&gpu, &[1.0f32, 2.0], &[2])?;
/// assert_eq!(column.add(&row)?.to_vec::<f32>()?, [1.0, 2.0, 11.0, 12.0]);
/// assert_eq!(row.mul(3)?.sub(&row)?.to_vec::<f32>()?, [2.0, 4.0]);
/// assert_eq!(row.lerp(5.0, 0.25)?.to_vec::<f32>()?, [2.0, 2.75]);
/// assert_eq!((1.0 - (&row * &row)?)?.to_vec::<f32>()?, [0.0, -3.0]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// `self + other`.
    pub fn add(&self, other: impl Into<Operand>) -> Result<Self> {
        Elementwise::add(self, other).run()
    }

    /// `self − other`.
    pub fn sub(&self, other: impl Into<Operand>) -> Result<Self> {
        Elementwise::sub(self, other).run()
    }

    /// `self·other`, element by element.
    pub fn mul(&self, other: impl Into<Operand>) -> Result<Self> {
        Elementwise::mul(self, other).run()
    }

    /// `self + weight·(end − self)`.
    pub fn lerp(&self, end: impl Into<Operand>, weight: impl Into<Operand>) -> Result<Self> {
        Elementwise::lerp(self, end, weight).run()
    }
}
