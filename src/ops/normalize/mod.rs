//! Softmax and its kin: each element, rescaled by statistics of its line.

mod op;
mod passes;

use crate::ops::reduce::Rule;
use crate::run::{Trial, dtype_method, run_methods};
use crate::{Axes, DType, Expr, Result, Tensor};

/// A softmax or a norm of a tensor or a [formula](Expr), over any set of axes, with options.
///
/// It takes floats, and computes in f32. The formula, the weight and the bias run in the same kernel.
///
/// # Errors
/// Running it gives the formula's errors, [`Axis`](crate::Error::Axis) or
/// [`RepeatedAxis`](crate::Error::RepeatedAxis) for bad axes,
/// [`UnsupportedDType`](crate::Error::UnsupportedDType) for an input that is not a float,
/// [`Negative`](crate::Error::Negative) for an `eps` below zero or NaN,
/// [`ShapeMismatch`](crate::Error::ShapeMismatch) for a weight or bias that does not broadcast to the input,
/// and [`UnusedOption`](crate::Error::UnusedOption) for either of them on a softmax.
///
/// ```
/// use widetile::{Gpu, Tensor, ops::Normalize};
///
/// let gpu = Gpu::new()?;
/// let x = Tensor::from_slice(&gpu, &[1.0f32, 3.0, 40.0, 20.0], &[2, 2])?;
/// let [residual, weight] = [[1.0f32, 1.0], [2.0, 3.0]].map(|row| Tensor::from_slice(&gpu, &row, &[2]));
/// Normalize::layer(x.expr() + residual?, -1, 1e-5).weight(&weight?).run_into(&x)?;
/// assert_eq!(x.round()?.to_vec::<f32>()?, [-2.0, 3.0, 2.0, -3.0]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Normalize {
    rule: Rule,
    input: Expr,
    axes: Axes,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    dtype: Option<DType>,
}

impl Normalize {
    /// Each exponential's share of their sum over `axes`. A −inf gets 0, and a line of nothing else NaN.
    pub fn softmax(input: impl Into<Expr>, axes: impl Into<Axes>) -> Self {
        Self::new(Rule::Softmax, input.into(), axes.into())
    }

    /// The logarithm of the softmax, which stays finite where the softmax rounds to 0.
    pub fn log_softmax(input: impl Into<Expr>, axes: impl Into<Axes>) -> Self {
        Self::new(Rule::LogSoftmax, input.into(), axes.into())
    }

    /// `(x − mean) / sqrt(variance + eps)`, with the mean and the variance over `axes`.
    pub fn layer(input: impl Into<Expr>, axes: impl Into<Axes>, eps: f64) -> Self {
        Self::new(Rule::Layer { eps }, input.into(), axes.into())
    }

    /// `x / sqrt(mean(x²) + eps)`, with the mean over `axes`.
    pub fn rms(input: impl Into<Expr>, axes: impl Into<Axes>, eps: f64) -> Self {
        Self::new(Rule::Rms { eps }, input.into(), axes.into())
    }

    /// Multiplies a norm by `weight`, which broadcasts to the input and never changes the result's dtype.
    pub fn weight(self, weight: &Tensor) -> Self {
        Self { weight: Some(weight.clone()), ..self }
    }

    /// Adds `bias` to a norm, after the weight and under the same rules.
    pub fn bias(self, bias: &Tensor) -> Self {
        Self { bias: Some(bias.clone()), ..self }
    }

    dtype_method!();
    run_methods!(|op, out| &op.as_op(out.map(Tensor::dtype))?);

    fn new(rule: Rule, input: Expr, axes: Axes) -> Self {
        Self { rule, input, axes, weight: None, bias: None, dtype: None }
    }

    fn resized(&self, trial: &Trial) -> Result<Self> {
        let input = self.input.resized(trial)?;
        let (weight, bias) = (trial.optional(self.weight.as_ref())?, trial.optional(self.bias.as_ref())?);
        Ok(Self { input, weight, bias, ..self.clone() })
    }
}

/// # Normalising
///
/// [`Normalize`] has the rules, the errors and the options.
///
/// ```
/// # use widetile::{Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let scores = Tensor::from_slice(&gpu, &[1000.0f32, f32::NEG_INFINITY, 1000.0], &[3])?;
/// assert_eq!(scores.softmax(-1)?.to_vec::<f32>()?, [0.5, 0.0, 0.5]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// Each exponential's share of their sum over `axes`.
    pub fn softmax(&self, axes: impl Into<Axes>) -> Result<Self> {
        Normalize::softmax(self, axes).run()
    }

    /// The logarithm of the softmax over `axes`.
    pub fn log_softmax(&self, axes: impl Into<Axes>) -> Result<Self> {
        Normalize::log_softmax(self, axes).run()
    }

    /// `(self − mean) / sqrt(variance + eps)`, with the mean and the variance over `axes`.
    pub fn layer_norm(&self, axes: impl Into<Axes>, eps: f64) -> Result<Self> {
        Normalize::layer(self, axes, eps).run()
    }

    /// `self / sqrt(mean(self²) + eps)`, with the mean over `axes`.
    pub fn rms_norm(&self, axes: impl Into<Axes>, eps: f64) -> Result<Self> {
        Normalize::rms(self, axes, eps).run()
    }
}
