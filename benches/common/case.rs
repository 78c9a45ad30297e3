//! One timed call as plain data, so that `compare.py` can build the same one for PyTorch.

use serde_json::{Value, json};
use widetile::ops::{Elementwise, Matmul, Normalize, Scan};
use widetile::{DType, Gpu, Result, Tensor};

/// Prime, so that the repeats of the random block never line up with a row or a tile.
const BLOCK: usize = 1_000_003;

#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub shape: Vec<usize>,
    pub dtype: DType,
    /// Whether its last two axes are swapped in memory.
    pub transposed: bool,
    /// How many elements into its storage it starts.
    pub offset: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Matmul,
    MatmulIntoColumns,
    Add,
    Sub,
    Mul,
    Lerp,
    Div,
    Gt,
    IfElse,
    Exp,
    Tanh,
    /// GELU's tanh form, written out.
    Gelu,
    SumOfProducts,
    /// These two take only their shape and dtype from their input.
    Uniform,
    Normal,
    Cast(DType),
    Copy,
    Cumsum(isize),
    Cumprod(isize),
    ReverseExclusiveSum(isize),
    Cummax(isize),
    /// The second input marks the segments' starts.
    SegmentedSum(isize),
    LinearScan(isize),
    Sum(&'static [isize]),
    Mean(&'static [isize]),
    Var(&'static [isize]),
    Max(&'static [isize]),
    Any(&'static [isize]),
    Argmax(isize),
    Argmin(isize),
    Logsumexp(&'static [isize]),
    /// The sum of squared differences, over the last axis.
    Distances,
    Softmax(isize),
    LogSoftmax(isize),
    /// These two go over the last axis, with a weight, and the first with a bias too.
    LayerNorm,
    RmsNorm,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub op: Op,
    pub inputs: Vec<Input>,
}

impl Input {
    pub fn new(shape: &[usize], dtype: DType) -> Self {
        Self { shape: shape.into(), dtype, transposed: false, offset: 0 }
    }

    /// Random values: floats between -1 and 1, and integers from 0 to 1.
    pub fn make(&self, gpu: &Gpu) -> Result<Tensor> {
        let count = self.shape.iter().product::<usize>();
        let (len, mut random) = (count + self.offset, fastrand::Rng::with_seed(count as u64));
        let is_float = matches!(self.dtype, DType::F16 | DType::BF16 | DType::F32);
        let value = |unit: f32| if is_float { 2.0 * unit - 1.0 } else { unit.round() };
        let values: Vec<f32> = (0..len.min(BLOCK)).map(|_| value(random.f32())).collect();
        let block = Tensor::from_slice(gpu, &values, &[values.len()])?.cast(self.dtype)?;
        let flat = Tensor::zeros(gpu, &[len], self.dtype)?;
        for start in (0..len).step_by(BLOCK) {
            let part = BLOCK.min(len - start);
            flat.narrow(0, start, part)?.copy_from(&block.narrow(0, 0, part)?)?;
        }
        let (flat, mut shape, rank) =
            (flat.narrow(0, self.offset, count)?, self.shape.clone(), self.shape.len());
        if self.transposed {
            shape.swap(rank - 2, rank - 1);
            return flat.reshape(&shape)?.transpose(-1, -2);
        }
        flat.reshape(&shape)
    }
}

impl Case {
    pub fn is_matmul(&self) -> bool {
        matches!(self.op, Op::Matmul | Op::MatmulIntoColumns)
    }

    pub fn make(&self, gpu: &Gpu) -> Result<Vec<Tensor>> {
        self.inputs.iter().map(|input| input.make(gpu)).collect()
    }

    /// The public call that is timed. `earlier` is its last result, which one op writes over.
    pub fn call(&self, inputs: &[Tensor], earlier: Option<&Tensor>) -> Result<Tensor> {
        let (a, b) = (&inputs[0], &inputs[inputs.len() - 1]);
        match self.op {
            Op::Matmul => a.matmul(b),
            Op::MatmulIntoColumns => {
                let new =
                    || Tensor::zeros(a.gpu(), &[b.shape()[1], a.shape()[0]], a.dtype())?.transpose(0, 1);
                let out = earlier.cloned().map_or_else(new, Ok)?;
                Matmul::new(a, b).run_into(&out).map(|()| out)
            }
            Op::Add => a.add(b),
            Op::Sub => Elementwise::sub(a, b).alpha(2).run(),
            Op::Mul => a.mul(b),
            Op::Lerp => a.lerp(b, 0.25),
            Op::Div => a.div(b),
            Op::Gt => a.gt(b),
            Op::IfElse => a.if_else(&inputs[1], b),
            Op::Exp => a.exp(),
            Op::Tanh => a.tanh(),
            Op::Gelu => {
                let inner = 0.797_884_6 * (a.expr() + 0.044_715 * a.expr() * a * a);
                (0.5 * a.expr() * (1 + inner.tanh())).run()
            }
            Op::SumOfProducts => {
                let product = |first: usize| inputs[first].expr() * &inputs[first + 1];
                (product(0) + product(2) + product(4)).run()
            }
            Op::Uniform => Tensor::uniform(a.gpu(), a.shape(), 1, a.dtype()),
            Op::Normal => Tensor::normal(a.gpu(), a.shape(), 1, a.dtype()),
            Op::Cast(dtype) => a.cast(dtype),
            Op::Copy => a.copy(),
            Op::Cumsum(axis) => a.cumsum(axis),
            Op::Cumprod(axis) => a.cumprod(axis),
            Op::ReverseExclusiveSum(axis) => Scan::sum(a, axis).reverse().exclusive().run(),
            Op::Cummax(axis) => a.cummax(axis),
            Op::SegmentedSum(axis) => Scan::sum(a, axis).segments(b).run(),
            Op::LinearScan(axis) => Scan::linear(a, b, axis).run(),
            Op::Sum(axes) => a.sum(axes),
            Op::Mean(axes) => a.mean(axes),
            Op::Var(axes) => a.var(axes, 1),
            Op::Max(axes) => a.max(axes),
            Op::Any(axes) => a.any(axes),
            Op::Argmax(axis) => a.argmax(axis),
            Op::Argmin(axis) => a.argmin(axis),
            Op::Logsumexp(axes) => a.logsumexp(axes),
            Op::Distances => (a.expr() - b).square().sum(-1).run(),
            Op::Softmax(axis) => a.softmax(axis),
            Op::LogSoftmax(axis) => a.log_softmax(axis),
            Op::LayerNorm => Normalize::layer(a, -1, 1e-5).weight(&inputs[1]).bias(b).run(),
            Op::RmsNorm => Normalize::rms(a, -1, 1e-5).weight(b).run(),
        }
    }

    /// The call, ready to repeat, and the bytes of its inputs and result.
    pub fn prepare(&self, inputs: Vec<Tensor>) -> Result<(impl FnMut() -> Result<()>, u64)> {
        let result = self.call(&inputs, None)?;
        result.gpu().sync()?;
        let read = if matches!(self.op, Op::Uniform | Op::Normal) { &[] } else { &inputs[..] };
        let bytes =
            read.iter().chain([&result]).map(|each| each.elements() * each.dtype().size() as u64).sum();
        let kept = matches!(self.op, Op::MatmulIntoColumns).then_some(result);
        Ok((move || self.call(&inputs, kept.as_ref()).map(drop), bytes))
    }

    pub fn describe(&self) -> Value {
        let (op, argument) = match self.op {
            Op::Matmul => ("matmul", Value::Null),
            Op::MatmulIntoColumns => ("matmul_into_columns", Value::Null),
            Op::Add => ("add", Value::Null),
            Op::Sub => ("sub", Value::Null),
            Op::Mul => ("mul", Value::Null),
            Op::Lerp => ("lerp", Value::Null),
            Op::Div => ("div", Value::Null),
            Op::Gt => ("gt", Value::Null),
            Op::IfElse => ("if_else", Value::Null),
            Op::Exp => ("exp", Value::Null),
            Op::Tanh => ("tanh", Value::Null),
            Op::Gelu => ("gelu", Value::Null),
            Op::SumOfProducts => ("sum_of_products", Value::Null),
            Op::Uniform => ("uniform", Value::Null),
            Op::Normal => ("normal", Value::Null),
            Op::Cast(dtype) => ("cast", dtype.to_string().into()),
            Op::Copy => ("copy", Value::Null),
            Op::Cumsum(axis) => ("cumsum", axis.into()),
            Op::Cumprod(axis) => ("cumprod", axis.into()),
            Op::ReverseExclusiveSum(axis) => ("reverse_exclusive_sum", axis.into()),
            Op::Cummax(axis) => ("cummax", axis.into()),
            Op::SegmentedSum(axis) => ("segmented_sum", axis.into()),
            Op::LinearScan(axis) => ("linear_scan", axis.into()),
            Op::Sum(axes) => ("sum", axes.into()),
            Op::Mean(axes) => ("mean", axes.into()),
            Op::Var(axes) => ("var", axes.into()),
            Op::Max(axes) => ("max", axes.into()),
            Op::Any(axes) => ("any", axes.into()),
            Op::Argmax(axis) => ("argmax", axis.into()),
            Op::Argmin(axis) => ("argmin", axis.into()),
            Op::Logsumexp(axes) => ("logsumexp", axes.into()),
            Op::Distances => ("distances", Value::Null),
            Op::Softmax(axis) => ("softmax", axis.into()),
            Op::LogSoftmax(axis) => ("log_softmax", axis.into()),
            Op::LayerNorm => ("layer_norm", Value::Null),
            Op::RmsNorm => ("rms_norm", Value::Null),
        };
        let input = |Input { shape, dtype, transposed, offset }: &Input| json!({"shape": shape, "dtype": dtype.to_string(), "transposed": transposed, "offset": offset});
        json!({"name": self.name, "op": op, "argument": argument, "inputs": Vec::from_iter(self.inputs.iter().map(input))})
    }
}
