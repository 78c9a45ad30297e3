//! A product as an op: its shapes, its dtypes, and the plain data that it is planned from.

use super::loader::Loader;
use super::product::Product;
use super::{Matmul, OP};
use crate::formula::Formula;
use crate::kernel::{Recorder, View};
use crate::layout::{Domain, MAX_RANK, Shape, broadcast_shapes};
use crate::ops::elementwise::fill;
use crate::run::{InPlace, Op, Resizable, Trial};
use crate::{DType, Error, Gpu, Result, Scalar, Tensor};

impl Matmul {
    fn read_addend(&self) -> Option<&Tensor> {
        self.addend.as_ref().filter(|(_, beta)| beta.to_f64() != 0.0).map(|(c, _)| c)
    }

    fn factors(&self, result: DType) -> Result<[u64; 2]> {
        let beta = self.addend.as_ref().map_or(Scalar::ZERO, |(_, beta)| *beta);
        Ok([self.alpha.factor(result, "alpha", OP)?, beta.factor(result, "beta", OP)?])
    }

    pub(super) fn result_shape(&self) -> Result<Shape> {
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
        let mut domain = Domain::new(
            shape,
            [out.access(shape)].into_iter().chain(self.read_addend().map(|c| c.access(shape))),
        );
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

    pub(super) fn epilogue(&self, result: DType) -> Result<Formula> {
        let (depth, [mut alpha, beta]) = (self.a.shape()[self.a.rank() - 1], self.factors(result)?);
        if depth == 0 && result.is_float() {
            // An empty sum is not scaled, and -0 is what leaves every addend as it is.
            alpha = (if self.read_addend().is_some() { -1f32 } else { 1.0 }).to_bits().into();
        }
        Ok(Formula::linear(result.sum_accumulator(depth as u64), alpha, self.read_addend().map(|_| beta)))
    }

    pub(super) fn product<'a>(&self, recorder: &Recorder, out: &View, epilogue: &'a Formula) -> Product<'a> {
        Product {
            places: [out.place]
                .into_iter()
                .chain(self.inputs().map(|(input, _)| input.place(recorder)))
                .collect(),
            domain: self.domain(out),
            loaders: [Loader::Dense; 2],
            epilogue,
            accumulator: epilogue.result_kind(),
            precision: self.precision,
            forced: self.forced,
        }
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
        let epilogue = self.epilogue(out.place.dtype)?;
        let product = self.product(recorder, out, &epilogue);
        if product.lens()[2] > 0 {
            return product.record(recorder);
        }
        // With no terms, every sum is zero.
        let zero = recorder.scratch_view(&[], product.accumulator)?;
        fill(recorder, &zero, 0)?;
        product.finish_sums(recorder, zero.place, zero.access(&product.domain.shape))
    }
}
