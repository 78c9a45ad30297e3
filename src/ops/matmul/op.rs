//! A product as an op: its shapes, its dtypes, and the plain data that it is planned from.

use smallvec::SmallVec;

use super::loader::{A, B, Loader};
use super::product::Product;
use super::{Matmul, OP, Right};
use crate::formula::{Formula, Input, Lowered, Pending};
use crate::kernel::{Recorder, View};
use crate::layout::{Domain, MAX_RANK, Shape, broadcast_shapes, check_broadcasts};
use crate::ops::elementwise::fill;
use crate::run::{InPlace, Op, Record, Trial};
use crate::{DType, Error, Expr, Gpu, Result, Scalar, Tensor, Weights};

/// A product whose arguments have all been checked.
pub(crate) struct Multiplication<'a> {
    call: &'a Matmul,
    operands: [Source<'a>; 2],
    /// Whether each operand is 1-d, so that the result lacks its axis.
    are_vectors: [bool; 2],
    depth: usize,
    accumulator: DType,
    /// It gives the result's dtype.
    epilogue: Lowered<'a>,
    pub(super) shape: Shape,
}

/// An operand. Most are tensors, which are spared the time that lowering takes.
enum Source<'a> {
    Tensor(Input<'a>),
    /// It gives the accumulator's type.
    Formula(Box<Lowered<'a>>),
    /// Each of their bands is a product of its own. Until one takes its place, the operand is this formula of nothing.
    Weights(&'a Weights, Box<Formula>),
}

impl<'a> Source<'a> {
    fn inputs(&self) -> &[Input<'a>] {
        match self {
            Self::Tensor(input) => std::slice::from_ref(input),
            Self::Formula(lowered) => &lowered.inputs,
            Self::Weights(..) => &[],
        }
    }
}

/// An operand before the accumulator is known, which depends on both.
enum Argument<'a> {
    Tensor(&'a Tensor),
    Formula(Box<Pending<'a>>),
    /// They count as having this dtype, which is x's.
    Weights(&'a Weights, DType),
}

impl<'a> Argument<'a> {
    fn new(operand: &'a Expr) -> Result<Self> {
        Ok(match operand.as_tensor() {
            Some(tensor) => Self::Tensor(tensor),
            None => Self::Formula(operand.pending(OP)?.into()),
        })
    }

    /// For weights that multiply an x of this `shape` and `dtype`.
    fn beside(weights: &'a Weights, shape: &[usize], dtype: DType) -> Result<Self> {
        if !dtype.is_float() {
            return Err(Error::UnsupportedDType {
                op: OP,
                dtype,
                rule: Some("linear() takes an x of floats"),
            });
        }
        if shape.last() != weights.shape().last() {
            let rule = "in linear(), x's last axis must be as long as a row of the weights";
            return Err(Error::shapes(OP, shape, &weights.shape(), rule));
        }
        Ok(Self::Weights(weights, dtype))
    }

    fn shape_and_dtype(&self) -> Result<(Shape, DType)> {
        Ok(match self {
            Self::Tensor(tensor) => (Shape::from_slice(tensor.shape()), tensor.dtype),
            Self::Formula(pending) => (pending.shape()?, pending.dtype()),
            Self::Weights(weights, dtype) => (weights.shape().into_iter().rev().collect(), *dtype),
        })
    }

    fn read_as(self, accumulator: DType) -> Result<Source<'a>> {
        Ok(match self {
            Self::Tensor(tensor) => Source::Tensor(tensor.into()),
            Self::Formula(pending) => Source::Formula(pending.read_as(accumulator)?.into()),
            Self::Weights(weights, _) => Source::Weights(weights, Box::default()),
        })
    }
}

impl Matmul {
    /// `out` is the dtype of the view that it is to write into.
    pub(crate) fn checked(&self, out: Option<DType>) -> Result<Multiplication<'_>> {
        let left = Argument::new(&self.a)?;
        let (a_shape, a) = left.shape_and_dtype()?;
        let right = match &self.b {
            Right::Formula(formula) => Argument::new(formula)?,
            Right::Weights(weights) => Argument::beside(weights, &a_shape, a)?,
        };
        let (b_shape, b) = right.shape_and_dtype()?;
        let (shape, depth) = (result_shape(&a_shape, &b_shape)?, a_shape[a_shape.len() - 1]);
        let promoted = a.promote(b, OP)?;
        let own = own_dtype([a, b], promoted, depth as u64);
        let result = self.dtype.or(out).unwrap_or(own);
        let summed = if self.then.is_some() { self.argument_dtype(own, result) } else { result };
        summed.accept(promoted, OP)?;
        if let Some((c, _)) = &self.addend {
            summed.accept(c.dtype, OP)?;
            check_broadcasts(c.shape(), &shape, OP, "the addend must broadcast to the result")?;
        }

        let (accumulator, mut epilogue) =
            (summed.sum_accumulator(depth as u64), self.scaled_sum(summed, depth)?);
        if let Some(then) = &self.then {
            epilogue = then.as_epilogue(epilogue, result, &shape)?;
        }
        let (operands, are_vectors) = (
            [left.read_as(accumulator)?, right.read_as(accumulator)?],
            [a_shape.len() == 1, b_shape.len() == 1],
        );
        let checked =
            Multiplication { call: self, operands, are_vectors, depth, accumulator, epilogue, shape };
        checked.weights().map_or(Ok(()), |weights| weights.check_on(checked.gpu(), OP))?;
        Ok(checked)
    }

    /// The dtype of what `then` is given, for a product whose `own` dtype is to end as `result`.
    fn argument_dtype(&self, own: DType, result: DType) -> DType {
        let is_fraction = |factor: &Scalar| factor.to_integer().is_none();
        let brings_floats = is_fraction(&self.alpha)
            || self.addend.iter().any(|(c, beta)| c.dtype.is_float() || is_fraction(beta));
        let is_bare = self.alpha.to_integer() == Some(1) && self.addend.is_none();
        let is_negative = |factor: &Scalar| factor.to_f64() < 0.0;
        let is_signed = own.is_signed_integer()
            || is_negative(&self.alpha)
            || self.addend.iter().any(|(c, beta)| c.dtype.is_signed_integer() || is_negative(beta));
        if own.is_float() || (result.is_float() && brings_floats) {
            DType::F32
        } else if is_bare || result == own {
            own
        } else {
            // Alpha and the addend may take the sum out of its own range, and the chosen dtype may hold that value.
            DType::integer(8, is_signed)
        }
    }

    /// `alpha·sum + beta·c`, as a `dtype`.
    fn scaled_sum(&self, dtype: DType, depth: usize) -> Result<Lowered<'_>> {
        let beta = self.addend.as_ref().map_or(Scalar::ZERO, |(_, beta)| *beta);
        let addend = self.addend.as_ref().filter(|_| beta.to_f64() != 0.0).map(|(c, _)| c);
        let (mut alpha, beta) = (self.alpha.factor(dtype, "alpha", OP)?, beta.factor(dtype, "beta", OP)?);
        if depth == 0 && dtype.is_float() {
            // An empty sum is +0 whatever alpha is. Times -1 it is -0, which leaves even an addend of -0 as it is.
            alpha = (if addend.is_some() { -1f32 } else { 1.0 }).to_bits().into();
        }
        let formula = Formula::linear(dtype.sum_accumulator(depth as u64), alpha, addend.map(|_| beta));
        Ok(Lowered {
            op: OP,
            formula,
            inputs: addend.into_iter().map(Input::from).collect(),
            dtypes: [dtype].into(),
        })
    }

    pub(super) fn resized(&self, trial: &Trial) -> Result<Self> {
        let Right::Formula(b) = &self.b else { return self.with_resized_rows(trial) };
        // The result's axes have the names that broadcasting gives them, as the epilogue needs.
        let is_vector =
            |formula| Argument::new(formula)?.shape_and_dtype().map(|(shape, _)| shape.len() == 1);
        let are_vectors = [is_vector(&self.a)?, is_vector(b)?];
        let [has_rows, has_cols] = are_vectors.map(|is_vector| usize::from(!is_vector));
        let (rows, cols, depth) = (has_cols, 0, MAX_RANK);
        let operand = |formula: &Expr, side: usize, matrix: [usize; 2]| {
            formula.map_tensors(OP, |tensor| {
                trial.tensor(tensor, |axis| match tensor.rank() - 1 - axis {
                    _ if are_vectors[side] => depth,
                    from_end @ 0..2 => matrix[1 - from_end],
                    from_end => from_end - 2 + has_rows + has_cols,
                })
            })
        };
        let (a, b) = (operand(&self.a, A, [rows, depth])?, operand(b, B, [depth, cols])?);
        let addend =
            self.addend.as_ref().map(|(c, beta)| trial.broadcast(c).map(|c| (c, *beta))).transpose()?;
        let then = self.then.as_ref().map(|then| then.resized(trial)).transpose()?;
        Ok(Self { a, b: Right::Formula(b), addend, then, ..*self })
    }

    /// Weights have one shape, which fixes the last axis of every tensor.
    fn with_resized_rows(&self, trial: &Trial) -> Result<Self> {
        let resized = |formula: &Expr| formula.map_tensors(OP, |tensor| trial.leading(tensor));
        let addend =
            self.addend.as_ref().map(|(c, beta)| trial.leading(c).map(|c| (c, *beta))).transpose()?;
        Ok(Self {
            a: resized(&self.a)?,
            addend,
            then: self.then.as_ref().map(resized).transpose()?,
            ..self.clone()
        })
    }
}

impl Expr {
    /// Lowers this `then` to follow `start`, and to give a result of that `dtype` and `shape`.
    pub(crate) fn as_epilogue<'a>(
        &'a self,
        start: Lowered<'a>,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Lowered<'a>> {
        let epilogue = self.continuing(start, dtype).map_err(|error| {
            error.advising(|dtype| {
                format!("choose another .dtype(), or end then() with .cast(DType::{dtype:?})")
            })
        })?;
        let rule = "the tensors of then() must broadcast to the result";
        epilogue
            .inputs
            .iter()
            .try_for_each(|input| check_broadcasts(input.shape(), shape, epilogue.op, rule))?;
        Ok(epilogue)
    }
}

fn result_shape(a: &[usize], b: &[usize]) -> Result<Shape> {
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

/// The dtype of a product, unless one is chosen. Integers give 32 bits if the inputs are bytes and no sum of K products
/// can pass those.
pub(crate) fn own_dtype(dtypes: [DType; 2], promoted: DType, depth: u64) -> DType {
    if promoted.is_float() {
        return promoted;
    }
    let is_signed = promoted.is_signed_integer() || promoted == DType::Bool;
    let short = DType::integer(4, is_signed);
    let [a, b] = dtypes.map(DType::integers).map(|all| [all.start, all.end - 1]);
    let fits = dtypes.iter().all(|dtype| dtype.size() == 1)
        && a.iter().all(|a| b.iter().all(|b| short.integers().contains(&(a * b * i128::from(depth)))));
    if fits { short } else { DType::integer(8, is_signed) }
}

impl Multiplication<'_> {
    /// The box [batch…, M, N, K], with the accesses of the output and then of each input.
    fn domain(&self, out: &View) -> Domain {
        let later = self.epilogue.inputs.iter().map(|input| input.access(&self.shape));
        let mut domain = Domain::new(&self.shape, [out.access(&self.shape)].into_iter().chain(later));
        for side in [B, A].into_iter().filter(|&side| self.are_vectors[side]) {
            domain.insert(domain.rank() + side - 1);
        }
        let (m, n) = (domain.rank() - 2, domain.rank() - 1);
        domain.append(self.depth);
        let mut operand = 1;
        for side in [A, B] {
            // A vector is a row either way. The columns of a matrix b are its lines.
            let (mut shape, is_transposed) =
                (Shape::from_slice(&domain.shape[..m]), side == B && !self.are_vectors[B]);
            shape.extend(if is_transposed {
                [self.depth, domain.shape[n]]
            } else {
                [domain.shape[m + side], self.depth]
            });
            for input in self.operands[side].inputs() {
                let mut access = input.access(&shape);
                if is_transposed {
                    access.strides.swap(m, n);
                }
                access.strides.insert(n - side, 0);
                domain.accesses.insert(operand, access);
                operand += 1;
            }
        }
        domain
    }

    fn loader(&self, side: usize) -> Loader<'_> {
        let lowered = match &self.operands[side] {
            Source::Tensor(_) => return Loader::Dense,
            Source::Formula(lowered) => lowered,
            Source::Weights(_, formula) => {
                return Loader::Formula { formula, inputs: 0, dtype: DType::F32, most_stored: 0 };
            }
        };
        let (formula, dtype, kind) = (&lowered.formula, lowered.dtype(), self.accumulator);
        if formula.is_copy() {
            return Loader::Dense;
        }
        let holds_kind = dtype.is_float() == kind.is_float() && dtype.size() <= kind.size();
        Loader::Formula {
            formula,
            inputs: lowered.inputs.len(),
            dtype: if holds_kind { dtype } else { kind },
            most_stored: 0,
        }
    }

    pub(super) fn product(&self, recorder: &Recorder, out: &View) -> Product<'_> {
        let inputs = self.operands.iter().flat_map(Source::inputs).chain(&self.epilogue.inputs);
        let inputs = inputs.map(|input| input.place(recorder));
        Product {
            places: SmallVec::from_iter([out.place].into_iter().chain(inputs)),
            domain: self.domain(out),
            loaders: [A, B].map(|side| self.loader(side)),
            epilogue: &self.epilogue.formula,
            accumulator: self.accumulator,
            precision: self.call.precision,
            forced: self.call.forced,
        }
    }

    pub(super) fn gpu(&self) -> &Gpu {
        self.operands[A].inputs()[0].tensor.gpu()
    }

    fn weights(&self) -> Option<&Weights> {
        if let Source::Weights(weights, _) = self.operands[B] { Some(weights) } else { None }
    }

    pub fn as_op(&self) -> Op<'_, 1, impl Record> {
        let results = Ok([(self.shape.clone(), self.epilogue.dtype())]);
        Op::new(OP, self.gpu(), results, |recorder, [out]| self.record(recorder, out))
            .reading_inputs(self.operands[A].inputs(), InPlace::Unsafe)
            .reading_inputs(self.operands[B].inputs(), InPlace::Unsafe)
            .reading(self.weights().into_iter().flat_map(Weights::tensors), InPlace::Unsafe)
            .reading_inputs(&self.epilogue.inputs, InPlace::Safe)
            .choosing(Some(self.epilogue.dtype()))
    }

    fn record(&self, recorder: &Recorder, out: &View) -> Result<()> {
        let product = self.product(recorder, out);
        if self.depth > 0 {
            return match self.weights() {
                Some(weights) => product.record_bands(recorder, weights),
                None => product.record(recorder),
            };
        }
        // With no terms, every sum is zero.
        let zero = recorder.scratch_view(&[], self.accumulator)?;
        fill(recorder, &zero, 0)?;
        product.finish_sums(recorder, zero.place, zero.access(&product.domain.shape))
    }
}
