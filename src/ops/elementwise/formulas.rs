//! Several formulas in one pass.

use crate::run::{Explanation, Pipelines, explain, run, run_into};
use crate::{Expr, Result, Tensor};

/// Several [formulas](Expr) that run as one pass, with a result for each.
///
/// They broadcast together, and each result has that shape. A step that they share is computed once.
///
/// # Errors
/// Those of an [`Expr`]. The limit of 4,096 functions and casts is on them all together.
///
/// ```
/// use widetile::{Gpu, Tensor, ops::Formulas};
///
/// let gpu = Gpu::new()?;
/// let position = Tensor::from_slice(&gpu, &[0.0f32, 4.0], &[2])?;
/// let speed = Tensor::from_slice(&gpu, &[1.0f32, 0.0], &[2])?;
/// let new_speed = speed.expr() - position.expr() * 0.5;
/// Formulas::new([&new_speed + &position, new_speed]).run_into([&position, &speed])?;
/// assert_eq!((position.to_vec::<f32>()?, speed.to_vec::<f32>()?), (vec![1.0, 2.0], vec![1.0, -2.0]));
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until run() or run_into()"]
pub struct Formulas<const N: usize>(Expr);

impl<const N: usize> Formulas<N> {
    /// The results come in the order of `formulas`.
    pub fn new(formulas: [Expr; N]) -> Self {
        Self(Expr::together(formulas))
    }

    /// Queues them, and returns each result as a new row-major tensor.
    ///
    /// # Errors
    /// Those of the formulas, and [`OutOfMemory`](crate::Error::OutOfMemory).
    pub fn run(&self) -> Result<[Tensor; N]> {
        run(&self.0.lowered(&[])?.as_op::<N>())
    }

    /// Queues them to write into `outputs`, any views of the results' shape. Each view's dtype is its result's. They
    /// may share storage with the inputs, which all count as read first.
    ///
    /// # Errors
    /// Those of the formulas, [`ShapeMismatch`](crate::Error::ShapeMismatch) for another shape,
    /// [`SelfOverlap`](crate::Error::SelfOverlap) for a broadcast view, and
    /// [`OutputsOverlap`](crate::Error::OutputsOverlap).
    pub fn run_into(&self, outputs: [&Tensor; N]) -> Result<()> {
        run_into(&self.0.lowered(&outputs.map(Tensor::dtype))?.as_op::<N>(), outputs)
    }

    /// Says which kernels [`run`](Self::run) would use, and in how many pieces.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn explain(&self) -> Result<Explanation> {
        self.plan_only(None, Pipelines::Skip)
    }

    /// Says which kernels [`run_into`](Self::run_into) would use, and in how many pieces.
    ///
    /// # Errors
    /// As [`run_into`](Self::run_into).
    pub fn explain_into(&self, outputs: [&Tensor; N]) -> Result<Explanation> {
        self.plan_only(Some(outputs), Pipelines::Skip)
    }

    /// Builds exactly the pipelines that [`run`](Self::run) would use, and does not run it.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn warm_up(&self) -> Result<()> {
        self.plan_only(None, Pipelines::Build).map(drop)
    }

    /// Builds exactly the pipelines that [`run_into`](Self::run_into) would use, and does not run it.
    ///
    /// # Errors
    /// As [`run_into`](Self::run_into).
    pub fn warm_up_into(&self, outputs: [&Tensor; N]) -> Result<()> {
        self.plan_only(Some(outputs), Pipelines::Build).map(drop)
    }

    fn plan_only(&self, outputs: Option<[&Tensor; N]>, wanted: Pipelines) -> Result<Explanation> {
        let chosen = Vec::from_iter(outputs.into_iter().flatten().map(Tensor::dtype));
        explain(&self.0.lowered(&chosen)?.as_op::<N>(), outputs, wanted)
    }
}
