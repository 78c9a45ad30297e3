//! One timed call as plain data, so that `compare.py` can build the same one for PyTorch.

use serde_json::{Value, json};
use widetile::ops::{Elementwise, Matmul, Normalize, Precision, Scan, Scatter, Sort};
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
    pub values: Values,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Values {
    /// A block of floats between -1 and 1, or integers from 0 to 1, over and over.
    Repeating,
    /// Floats between -1 and 1, with no period. The next two put those in order.
    Random,
    Sorted,
    Reversed,
    /// Integers under this, with no period.
    Below(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Matmul,
    MatmulIntoColumns,
    SplitMatmul,
    /// These three take a bias third. The last adds it and applies GELU in a second call.
    MatmulRelu,
    MatmulGelu,
    MatmulThenGelu,
    /// By i8 weights, with a scale for each column third.
    DequantisedMatmul,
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
    /// These two go over an axis, and give indices too.
    Sort(isize),
    TopK(isize, usize),
    /// These take their indices or their mask second, along the first axis but for `TakeAlong`.
    Take,
    TakeAlong,
    ScatterAdd,
    Histogram,
    Compress,
    Concat(isize),
}

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub op: Op,
    pub inputs: Vec<Input>,
}

impl Input {
    pub fn new(shape: &[usize], dtype: DType) -> Self {
        Self { shape: shape.into(), dtype, transposed: false, offset: 0, values: Values::Repeating }
    }

    pub fn make(&self, gpu: &Gpu) -> Result<Tensor> {
        let unit = |seed| Tensor::uniform(gpu, &self.shape, seed, DType::F32).map(|values| values.expr());
        let signed = || (unit(1)? * 2 - 1).cast(self.dtype).run();
        // One float has too few digits.
        let digits = |seed| unit(seed).map(|unit| (unit * (1 << 24)).cast(DType::I64));
        match self.values {
            Values::Repeating => self.repeating(gpu),
            Values::Random => signed(),
            Values::Sorted => signed()?.sort(-1),
            Values::Reversed => signed()?.sort(-1)?.flip(-1)?.copy(),
            Values::Below(limit) => ((digits(1)? << 24) | digits(2)?).remainder(limit).cast(self.dtype).run(),
        }
    }

    fn repeating(&self, gpu: &Gpu) -> Result<Tensor> {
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
        self.describe()["op"].as_str().is_some_and(|name| name.contains("matmul"))
    }

    pub fn make(&self, gpu: &Gpu) -> Result<Vec<Tensor>> {
        self.inputs.iter().map(|input| input.make(gpu)).collect()
    }

    /// The public call that is timed. `earlier` is its last result, which one op writes over.
    pub fn call(&self, inputs: &[Tensor], earlier: Option<&Tensor>) -> Result<Tensor> {
        let (a, b) = (&inputs[0], &inputs[inputs.len() - 1]);
        match self.op {
            Op::Matmul => a.matmul(b),
            Op::SplitMatmul => Matmul::new(a, b).precision(Precision::Split).run(),
            Op::MatmulRelu => Matmul::new(a, &inputs[1]).then(|y| (y + b).maximum(0)).run(),
            Op::MatmulGelu => Matmul::new(a, &inputs[1]).then(|y| (y + b).gelu()).run(),
            Op::MatmulThenGelu => (a.matmul(&inputs[1])?.expr() + b).gelu().run(),
            Op::DequantisedMatmul => a.expr().matmul(inputs[1].expr() * b).run(),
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
            Op::Sort(axis) => Sort::new(a, axis).run().map(|(values, _)| values),
            Op::TopK(axis, k) => a.top_k(axis, k).map(|(values, _)| values),
            Op::Take => a.take(0, b),
            Op::TakeAlong => a.take_along(-1, b),
            Op::ScatterAdd => Scatter::add(a, 0, &inputs[1], b).run(),
            Op::Histogram => Scatter::add(a, 0, b, 1).run(),
            Op::Compress => a.compress(0, b),
            Op::Concat(axis) => Tensor::concat(&[a, b], axis),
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
            Op::Matmul | Op::SplitMatmul => ("matmul", Value::Null),
            Op::MatmulIntoColumns => ("matmul_into_columns", Value::Null),
            Op::MatmulRelu => ("matmul_relu", Value::Null),
            Op::MatmulGelu | Op::MatmulThenGelu => ("matmul_gelu", Value::Null),
            // One row is bound by memory, and so is tabled beside a copy.
            Op::DequantisedMatmul if self.inputs[0].shape[0] == 1 => ("streaming_matmul", Value::Null),
            Op::DequantisedMatmul => ("matmul_dequantised", Value::Null),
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
            Op::Sort(axis) => ("sort", axis.into()),
            Op::TopK(axis, k) => ("top_k", json!([k, axis])),
            Op::Take => ("take", Value::Null),
            Op::TakeAlong => ("take_along", Value::Null),
            Op::ScatterAdd => ("scatter_add", Value::Null),
            Op::Histogram => ("histogram", Value::Null),
            Op::Compress => ("compress", Value::Null),
            Op::Concat(axis) => ("concat", axis.into()),
        };
        let input = |Input { shape, dtype, transposed, offset, values }: &Input| {
            let values =
                if let Values::Below(limit) = values { json!(limit) } else { json!(format!("{values:?}")) };
            json!({"shape": shape, "dtype": dtype.to_string(), "transposed": transposed, "offset": offset, "values": values})
        };
        json!({"name": self.name, "op": op, "argument": argument, "inputs": Vec::from_iter(self.inputs.iter().map(input))})
    }
}
