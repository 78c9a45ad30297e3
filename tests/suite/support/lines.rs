//! Reductions, normalising and scans as plain loops over each line, in f64 or i128.

use widetile::DType::{self, *};
use widetile::Expr;
use widetile::ops::{Normalize, Reduce};

use super::numbers::{Expected, Number, ROUNDING, is_signed, range};
use super::reference::{Array, positions};

/// For each line in row-major order, the places of its elements in a row-major array of `shape`.
pub fn lines(shape: &[usize], axes: &[usize]) -> Vec<Vec<usize>> {
    let [starts, within] = [false, true].map(|is_reduced| {
        let own = (0..shape.len()).filter(|axis| axes.contains(axis) == is_reduced);
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as i64;
        let (lens, strides): (Vec<_>, Vec<_>) = own.map(|axis| (shape[axis], stride(axis))).unzip();
        positions(&lens, &strides, 0)
    });
    starts.iter().map(|start| within.iter().map(|place| start + place).collect()).collect()
}

/// The dtype of a sum or a product.
pub fn widened(dtype: DType) -> DType {
    match dtype {
        _ if dtype.is_float() => dtype,
        _ if is_signed(dtype) || dtype == Bool => I64,
        _ => U64,
    }
}

/// Whether `new` takes the place of `best`, as a maximum or else a minimum. The first NaN stays.
fn beats(new: Number, best: Number, is_max: bool) -> bool {
    match (new, best) {
        (Number::Whole(new), Number::Whole(best)) => new != best && (new > best) == is_max,
        _ if best.real().is_nan() => false,
        _ => new.real().is_nan() || (new != best && (new.real() > best.real()) == is_max),
    }
}

/// The bound for normalising, `logsumexp` and `var`.
fn closely(value: f64) -> Expected {
    Expected::near(value, 1e-5 * value.abs() + 1e-6)
}

fn mean(line: &[f64]) -> f64 {
    line.iter().sum::<f64>() / line.len() as f64
}

fn squares(line: &[f64], about: f64) -> f64 {
    line.iter().map(|x| (x - about).powi(2)).sum()
}

/// The largest finite value, and the sum of exponentials beside it.
fn exponentials(line: &[f64]) -> (f64, f64) {
    let peak = line.iter().copied().filter(|x| x.is_finite()).reduce(f64::max).unwrap_or(0.0);
    (peak, line.iter().map(|x| (x - peak).exp()).sum())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Sum,
    Prod,
    Mean,
    Var(usize),
    Max,
    Min,
    Any,
    All,
    LogSumExp,
    ArgMax,
    ArgMin,
}

impl Reduction {
    pub const ALL: [Self; 12] = {
        use Reduction::*;
        [Sum, Prod, Mean, Var(0), Var(1), Max, Min, Any, All, LogSumExp, ArgMax, ArgMin]
    };

    pub fn of(self, input: impl Into<Expr>, axes: &[isize]) -> Reduce {
        let input = input.into();
        match self {
            Self::Sum => input.sum(axes),
            Self::Prod => input.prod(axes),
            Self::Mean => input.mean(axes),
            Self::Var(ddof) => input.var(axes, ddof),
            Self::Max => input.max(axes),
            Self::Min => input.min(axes),
            Self::Any => input.any(axes),
            Self::All => input.all(axes),
            Self::LogSumExp => input.logsumexp(axes),
            Self::ArgMax => input.argmax(axes),
            Self::ArgMin => input.argmin(axes),
        }
    }

    pub fn dtype(self, input: DType) -> DType {
        match self {
            Self::Sum | Self::Prod => widened(input),
            Self::Any | Self::All => Bool,
            Self::ArgMax | Self::ArgMin => I64,
            Self::Mean | Self::Var(_) | Self::LogSumExp if !input.is_float() => F32,
            _ => input,
        }
    }

    pub fn picks_an_element(self) -> bool {
        matches!(self, Self::Max | Self::Min | Self::ArgMax | Self::ArgMin)
    }

    pub fn expected(self, x: &Array, axes: &[usize], result: DType) -> Vec<Expected> {
        let values = |line: Vec<usize>| Vec::from_iter(line.into_iter().map(|at| x.values[at]));
        lines(&x.shape, axes).into_iter().map(|line| self.of_line(&values(line), result)).collect()
    }

    fn of_line(self, line: &[Number], result: DType) -> Expected {
        let (reals, count) = (Vec::from_iter(line.iter().map(|x| x.real())), line.len() as f64);
        let (wholes, size) = (line.iter().map(|x| x.whole()), reals.iter().map(|x| x.abs()).sum::<f64>());
        let whole = |value: i128| Expected::exactly(Number::Whole(value));
        let best = |is_max| {
            (0..line.len()).fold(0, |best, at| if beats(line[at], line[best], is_max) { at } else { best })
        };
        match self {
            Self::Sum if result.is_float() => Expected::near(reals.iter().sum(), 1e-5 * size),
            Self::Sum => whole(wholes.fold(0, i128::wrapping_add)),
            Self::Prod if result.is_float() => {
                let product: f64 = reals.iter().product();
                Expected::near(product, product.abs() * ROUNDING * (count + 1.0))
            }
            Self::Prod => whole(wholes.fold(1, i128::wrapping_mul)),
            Self::Mean => Expected::near(mean(&reals), 1e-5 * size / count),
            Self::Var(ddof) => closely(squares(&reals, mean(&reals)) / (count - ddof as f64).max(0.0)),
            Self::Max | Self::Min => Expected::exactly(line[best(self == Self::Max)]),
            Self::ArgMax | Self::ArgMin => whole(best(self == Self::ArgMax) as i128),
            Self::Any => whole(reals.iter().any(|&x| x != 0.0).into()),
            Self::All => whole(reals.iter().all(|&x| x != 0.0).into()),
            Self::LogSumExp => {
                let (peak, weight) = exponentials(&reals);
                closely(peak + weight.ln())
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    Softmax,
    LogSoftmax,
    Layer(f64),
    Rms(f64),
}

impl Norm {
    pub const ALL: [Self; 4] = [Self::Softmax, Self::LogSoftmax, Self::Layer(1e-5), Self::Rms(1e-5)];

    pub fn of(self, input: impl Into<Expr>, axes: &[isize]) -> Normalize {
        match self {
            Self::Softmax => Normalize::softmax(input, axes),
            Self::LogSoftmax => Normalize::log_softmax(input, axes),
            Self::Layer(eps) => Normalize::layer(input, axes, eps),
            Self::Rms(eps) => Normalize::rms(input, axes, eps),
        }
    }

    pub fn expected(self, x: &Array, axes: &[usize]) -> Vec<Expected> {
        let mut results = vec![closely(0.0); x.values.len()];
        for line in lines(&x.shape, axes) {
            let values = Vec::from_iter(line.iter().map(|&at| x.values[at].real()));
            let (peak, weight) = exponentials(&values);
            let weight = if weight.is_finite() { weight } else { f64::NAN };
            let centre = if matches!(self, Self::Layer(_)) { mean(&values) } else { 0.0 };
            let spread = squares(&values, centre) / values.len() as f64;
            for (at, x) in line.into_iter().zip(values) {
                results[at] = closely(match self {
                    Self::Softmax => (x - peak).exp() / weight,
                    Self::LogSoftmax => x - peak - weight.ln(),
                    Self::Layer(eps) | Self::Rms(eps) => (x - centre) / (spread + eps).sqrt(),
                });
            }
        }
        results
    }
}

#[derive(Clone, Copy, Default)]
pub enum Running<'a> {
    #[default]
    Sum,
    Product,
    Max,
    Min,
    /// With these terms, of the factors' shape.
    Linear(&'a Array),
}

#[derive(Clone, Copy, Default)]
pub struct ScanOptions<'a> {
    pub running: Running<'a>,
    pub reverse: bool,
    pub exclusive: bool,
    /// Of the input's shape.
    pub starts: Option<&'a Array>,
}

pub fn scan(x: &Array, axis: usize, options: ScanOptions, result: DType) -> Vec<Expected> {
    let mut results = vec![closely(0.0); x.values.len()];
    let is_start = |at: usize| options.starts.is_some_and(|starts| starts.values[at].whole() != 0);
    for line in lines(&x.shape, &[axis]) {
        for segment in line.chunk_by(|_, &next| !is_start(next)) {
            let mut order = segment.to_vec();
            if options.reverse {
                order.reverse();
            }
            let (mut state, mut size) = (options.running.start(x.dtype, result), 0.0);
            for (count, at) in (1..).zip(order) {
                let before = state;
                (state, size) = options.running.step((state.value, size), x.values[at], at, count);
                results[at] = if options.exclusive { before } else { state };
            }
        }
    }
    results
}

impl Running<'_> {
    fn start(self, input: DType, result: DType) -> Expected {
        let number =
            |value: i128| if result.is_float() { Number::Real(value as f64) } else { Number::Whole(value) };
        Expected::exactly(match self {
            Self::Sum | Self::Linear(_) => number(0),
            Self::Product => number(1),
            Self::Max if input.is_float() => Number::Real(f64::NEG_INFINITY),
            Self::Min if input.is_float() => Number::Real(f64::INFINITY),
            Self::Max => Number::Whole(*range(input).start()),
            Self::Min => Number::Whole(*range(input).end()),
        })
    }

    /// Takes in `x`, the `count`th element, which lies `at`. `size` is the same scan of the magnitudes.
    fn step(self, (state, size): (Number, f64), x: Number, at: usize, count: u32) -> (Expected, f64) {
        let exactly = |value| (Expected::exactly(value), 0.0);
        let near = |value, size: f64, share: f64| (Expected::near(value, share * size), size);
        let roundings = ROUNDING * f64::from(count + 1);
        match (self, state) {
            (Self::Sum, Number::Whole(sum)) => exactly(Number::Whole(sum.wrapping_add(x.whole()))),
            (Self::Sum, Number::Real(sum)) => near(sum + x.real(), size + x.real().abs(), 1e-5),
            (Self::Product, Number::Whole(product)) => {
                exactly(Number::Whole(product.wrapping_mul(x.whole())))
            }
            (Self::Product, Number::Real(product)) => {
                near(product * x.real(), (product * x.real()).abs(), roundings)
            }
            (Self::Max | Self::Min, _) => {
                exactly(if beats(x, state, matches!(self, Self::Max)) { x } else { state })
            }
            (Self::Linear(terms), _) => {
                let term = terms.values[at].real();
                near(x.real() * state.real() + term, x.real().abs() * size + term.abs(), 2.0 * roundings)
            }
        }
    }
}
