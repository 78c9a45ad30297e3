//! Convolutions and pools.
//!
//! `op` and `pool` check a call, and describe it as a `problem`. A transposed convolution is several of those, by its
//! `phases`. `pieces` cuts a problem to fit the device. `gemm` hands a piece to matmul's tiles with a loader of patches,
//! and `direct` takes the rest.

mod direct;
mod gemm;
mod op;
mod phases;
mod pieces;
mod pool;
mod problem;
mod sizes;
#[cfg(test)]
mod tests;

pub use self::pool::Pool;
pub use self::sizes::Sizes;
use self::sizes::{Sliding, sliding_methods};
use crate::ops::matmul::Plan;
use crate::run::{dtype_method, one_size_methods};
use crate::{DType, Expr, Tensor};

/// A convolution over 1 to 3 spatial axes, as PyTorch's `conv1d` to `conv3d`. Like those it does not flip its filters.
///
/// `x` is [N, C, ..], the filters `w` are [F, C / groups, ..], and the result is [N, F, ..]. Channels-last data is a
/// permuted view, as an input and for [`run_into`](Self::run_into). No patches are stored. The dtypes and the error
/// bounds are [`Matmul`](super::Matmul)'s, where K is the number of terms in one filter.
///
/// # Errors
/// Running it gives [`ShapeMismatch`](crate::Error::ShapeMismatch) if the ranks or the channels do not fit, and
/// [`InvalidOption`](crate::Error::InvalidOption) for a zero stride or dilation, groups that do not divide the channels,
/// a list of the wrong length, a window that does not fit, or a padding that takes all of a transposed result. An empty
/// spatial axis in a transposed one gives [`EmptyAxis`](crate::Error::EmptyAxis). Its errors about dtypes are `Matmul`'s.
///
/// ```
/// use widetile::{Gpu, Tensor, ops::Conv};
///
/// let gpu = Gpu::new()?;
/// let signal = Tensor::from_slice(&gpu, &[1.0f32, 4.0, 9.0, 7.0], &[1, 1, 4])?;
/// let slope = Tensor::from_slice(&gpu, &[-1.0f32, 0.0, 1.0], &[1, 1, 3])?;
/// let rises = Conv::new(&signal, &slope).padding(1).then(|y| y.maximum(0)).run()?;
/// assert_eq!(rises.to_vec::<f32>()?, [4.0, 8.0, 3.0, 0.0]);
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Conv {
    x: Tensor,
    w: Tensor,
    is_transposed: bool,
    sliding: Sliding,
    output_padding: Option<Sizes>,
    groups: usize,
    /// Every `then`, as one formula.
    then: Option<Expr>,
    dtype: Option<DType>,
    /// For tests: the tile to use, whatever the table says.
    forced: Option<Plan>,
}

impl Conv {
    /// The convolution of `x` by the filters `w`, with a stride of 1 and no padding.
    pub fn new(x: &Tensor, w: &Tensor) -> Self {
        let (x, w, sliding) = (x.clone(), w.clone(), Sliding::default());
        Self {
            x,
            w,
            is_transposed: false,
            sliding,
            output_padding: None,
            groups: 1,
            then: None,
            dtype: None,
            forced: None,
        }
    }

    /// The transposed convolution, as PyTorch's `conv_transpose1d` to `conv_transpose3d`. `w` is [C, F / groups, ..].
    /// Each element of `x` adds its multiple of the filter to the result, `stride` further on than the one before.
    /// `padding` is then cut off the result's two ends.
    ///
    /// ```
    /// # use widetile::{Gpu, Tensor, ops::Conv};
    /// # let gpu = Gpu::new()?;
    /// let x = Tensor::from_slice(&gpu, &[1.0f32, 2.0], &[1, 1, 2])?;
    /// let w = Tensor::from_slice(&gpu, &[1.0f32, 10.0, 100.0], &[1, 1, 3])?;
    /// assert_eq!(Conv::transposed(&x, &w).stride(2).run()?.to_vec::<f32>()?, [1.0, 10.0, 102.0, 20.0, 200.0]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn transposed(x: &Tensor, w: &Tensor) -> Self {
        Self { is_transposed: true, ..Self::new(x, w) }
    }

    sliding_methods!("It is 1 unless given.", "It holds zeros.");

    /// Lengthens the far end of a transposed convolution's result. It must be less than the stride or the dilation.
    pub fn output_padding(self, padding: impl Into<Sizes>) -> Self {
        Self { output_padding: Some(padding.into()), ..self }
    }

    /// Splits the channels and the filters into so many groups, each of which is a convolution of its own. With one
    /// group for each channel, it is depthwise.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Applies a [formula](Expr) to the result before it is stored, as [`Matmul::then`](super::Matmul::then) does. A bias
    /// for each filter of a 2-d convolution has the shape [F, 1, 1].
    pub fn then(mut self, formula: impl FnOnce(Expr) -> Expr) -> Self {
        self.then = Some(Expr::epilogue(self.then, formula));
        self
    }

    #[cfg(test)]
    pub(crate) fn on_tile(self, forced: Option<Plan>) -> Self {
        Self { forced, ..self }
    }

    dtype_method!();
    one_size_methods!(|op, out| &op.checked(out.map(Tensor::dtype))?.as_op());
}
