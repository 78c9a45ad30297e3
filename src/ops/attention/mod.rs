//! Attention, which never stores all its scores.
//!
//! `op` checks a call, and `problem` cuts it into pieces that fit the device. Each piece takes one of three kernels:
//! `decode` for a few rows, `cooperative` on matrices, and `tiled` for the rest. `launch` has what those share, and
//! `estimate` picks their tiles and slices. Where the keys are split, `merge` combines the partial results. `unfused`
//! stores what a kernel cannot take as it is.

mod cooperative;
mod decode;
mod estimate;
mod launch;
mod merge;
mod op;
mod problem;
#[cfg(test)]
mod tests;
mod tiled;
mod unfused;

use crate::run::{dtype_method, one_size_methods};
use crate::{DType, Expr, Scalar, Tensor};

const OP: &str = "attention";

/// Scaled dot-product attention: `softmax(scale·q@kᵀ + mask) @ v`, in scratch that does not grow with the scores.
///
/// q is `[.., H, Q, D]`, k `[.., G, K, D]` and v `[.., G, K, E]`, and the result is `[.., H, Q, E]`. G divides H, and
/// head h uses key head `h / (H / G)`. The leading axes broadcast, and a matrix is one head. The operands are floats,
/// and promote. Scores and sums are kept in f32. A query that sees no key gives zeros.
///
/// # Errors
/// Running it gives [`ShapeMismatch`](crate::Error::ShapeMismatch) for a wrong rank, head count, depth or shape, and
/// [`UnsupportedDType`](crate::Error::UnsupportedDType) for a wrong dtype. Each names the operand.
///
/// ```
/// use widetile::{DType, Gpu, Tensor, ops::Attention};
///
/// let gpu = Gpu::new()?;
/// let (q, k) = (Tensor::zeros(&gpu, &[2, 8], DType::F32)?, Tensor::ones(&gpu, &[4, 8], DType::F32)?);
/// let v = Tensor::from_slice(&gpu, &[10.0f32, 20.0, 30.0, 40.0], &[4, 1])?;
/// // Equal scores give the mean of the values that each query sees.
/// assert_eq!(Attention::new(&q, &k, &v).window(2).run()?.to_vec::<f32>()?, [25.0, 35.0]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Attention {
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: Option<Scalar>,
    is_causal: bool,
    window: Option<usize>,
    mask: Option<Tensor>,
    lengths: Option<Tensor>,
    /// Every `scores`, as one formula.
    scores: Option<Expr>,
    dtype: Option<DType>,
    /// For tests: the rows and the keys of the tile to use, whatever is quickest.
    forced: Option<[u32; 2]>,
}

impl Attention {
    /// Every query sees every key.
    pub fn new(q: &Tensor, k: &Tensor, v: &Tensor) -> Self {
        let (q, k, v) = (q.clone(), k.clone(), v.clone());
        let (scale, is_causal, window, mask, lengths, scores, dtype, forced) = Default::default();
        Self { q, k, v, scale, is_causal, window, mask, lengths, scores, dtype, forced }
    }

    /// Multiplies q·k by `scale`, in place of 1/√D.
    pub fn scale(self, scale: impl Into<Scalar>) -> Self {
        Self { scale: Some(scale.into()), ..self }
    }

    /// Hides each query's future. The last query sees the last key that counts, as a cache needs, and each earlier
    /// query one key fewer. PyTorch's `is_causal` starts from the first key instead.
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// [`causal`](Self::causal), where each query sees only its last so many `keys`, its own among them.
    pub fn window(self, keys: usize) -> Self {
        Self { window: Some(keys), ..self.causal() }
    }

    /// Masks the scores with a tensor that broadcasts to `[.., H, Q, K]`. A bool one is true where a key is seen. A
    /// float one is added in f32, and −inf hides a key.
    pub fn mask(self, mask: &Tensor) -> Self {
        Self { mask: Some(mask.clone()), ..self }
    }

    /// Says how many keys count, in integers that broadcast to the leading axes. The rest of k and v may hold anything.
    ///
    /// The lengths are read on the GPU, so one [`Program`](crate::Program) serves every position of a cache. The time
    /// follows them, but for the copies that `docs/reliability.md` lists, which cover the whole cache. A length
    /// outside 0 to K counts as 0, and a later call gives [`Index`](crate::Error::Index).
    ///
    /// ```
    /// # use widetile::{DType, Gpu, Tensor, ops::Attention};
    /// # let gpu = Gpu::new()?;
    /// let (q, k) = (Tensor::ones(&gpu, &[1, 8], DType::F32)?, Tensor::ones(&gpu, &[3, 8], DType::F32)?);
    /// let v = Tensor::from_slice(&gpu, &[1.0, 2.0, f32::NAN], &[3, 1])?;
    /// let filled = Tensor::full(&gpu, &[], 2, DType::I32)?;
    /// assert_eq!(Attention::new(&q, &k, &v).lengths(&filled).run()?.to_vec::<f32>()?, [1.5]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn lengths(self, lengths: &Tensor) -> Self {
        Self { lengths: Some(lengths.clone()), ..self }
    }

    /// Applies a [formula](Expr) to the scores, after the scale and before the mask.
    ///
    /// Its argument is f32, and its tensors broadcast to `[.., H, Q, K]`. A second formula takes what the first gives.
    ///
    /// # Errors
    /// Running it gives the formula's errors, and [`EscapedArgument`](crate::Error::EscapedArgument) comes from
    /// any call that uses the argument outside `formula`.
    ///
    /// ```
    /// # use widetile::{DType, Gpu, Tensor, ops::Attention};
    /// # let gpu = Gpu::new()?;
    /// let (q, k) = (Tensor::ones(&gpu, &[1, 1], DType::F32)?, Tensor::from_slice(&gpu, &[900.0f32, 2000.0], &[2, 1])?);
    /// let v = Tensor::from_slice(&gpu, &[1.0f32, 2.0], &[2, 1])?;
    /// let capped = Attention::new(&q, &k, &v).scores(|s| (s / 30).tanh() * 30);
    /// assert_eq!(capped.run()?.to_vec::<f32>()?, [1.5]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn scores(mut self, formula: impl FnOnce(Expr) -> Expr) -> Self {
        self.scores = Some(Expr::epilogue(self.scores, formula));
        self
    }

    dtype_method!();
    one_size_methods!(|op, out| &op.checked(&op.masked_scores(), out.map(Tensor::dtype))?.as_op());
}
