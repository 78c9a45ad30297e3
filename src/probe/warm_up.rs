//! Building pipelines ahead of their first use.

use crate::ops::{Elementwise, Matmul, Scan};
use crate::{DType, Gpu, Operand, Result, Tensor};

const OP: &str = "warm_up";

/// A family of ops, for [`Gpu::warm_up`](crate::Gpu::warm_up).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OpKind {
    /// `matmul`.
    Matmul,
    /// `add` and `sub`.
    Add,
    /// `mul`.
    Mul,
    /// `lerp`, which is skipped for dtypes that are not floats.
    Lerp,
    /// `cumsum`.
    Cumsum,
    /// `cumprod`.
    Cumprod,
}

impl Gpu {
    /// Runs the self-tests, and builds the pipelines that `ops` use on small and on large row-major
    /// tensors of each of `dtypes`. A pipeline takes from 20 ms to a second to build.
    ///
    /// Other layouts, odd sizes and work in place have kernels of their own. A builder's
    /// [`warm_up`](Matmul::warm_up) or [`warm_up_into`](Matmul::warm_up_into) builds exactly those of one call,
    /// and its [`warm_up_all_sizes`](Matmul::warm_up_all_sizes) those of that call at any lengths.
    ///
    /// # Errors
    /// [`Error::Compile`](crate::Error::Compile) and [`Error::DeviceLost`](crate::Error::DeviceLost).
    ///
    /// ```
    /// use widetile::{DType, Gpu, ops::OpKind};
    ///
    /// let gpu = Gpu::new()?;
    /// gpu.warm_up(&[OpKind::Add], &[DType::F32])?;
    /// assert!(gpu.pipeline_count() > 0);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn warm_up(&self, ops: &[OpKind], dtypes: &[DType]) -> Result<()> {
        self.self_tests().and_then(|_| self.compile_typical(ops, dtypes)).map_err(|error| error.renamed(OP))
    }

    /// [`warm_up`](Self::warm_up), without blocking the executor's thread. In a browser, ops use
    /// only the portable kernels until this has run.
    ///
    /// # Errors
    /// As [`warm_up`](Self::warm_up).
    pub async fn warm_up_async(&self, ops: &[OpKind], dtypes: &[DType]) -> Result<()> {
        self.warm_up_aside(ops, dtypes).await.map_err(|error| error.renamed("warm_up_async"))
    }

    #[cfg(not(target_family = "wasm"))]
    async fn warm_up_aside(&self, ops: &[OpKind], dtypes: &[DType]) -> Result<()> {
        let (gpu, ops, dtypes) = (self.clone(), ops.to_vec(), dtypes.to_vec());
        crate::queue::off_thread(OP, move || gpu.warm_up(&ops, &dtypes)).await
    }

    #[cfg(target_family = "wasm")]
    async fn warm_up_aside(&self, ops: &[OpKind], dtypes: &[DType]) -> Result<()> {
        self.engine.check_not_recording(OP)?;
        super::self_test::run_all(self).await?;
        self.compile_typical(ops, dtypes)?;
        self.engine.pipelines_built().await;
        // This time a kernel that the browser rejected is an error.
        self.compile_typical(ops, dtypes)
    }

    fn compile_typical(&self, ops: &[OpKind], dtypes: &[DType]) -> Result<()> {
        // No tensor is allocated, but a result that the budget could never hold would be refused.
        let sides =
            [4, 256, 2048].into_iter().filter(|&side| 8 * (side * side) as u64 <= self.memory().budget);
        for (side, &dtype) in sides.flat_map(|side| dtypes.iter().map(move |dtype| (side, dtype))) {
            let square = Tensor::imagined(self, &[side, side], dtype, OP)?;
            let row = square.narrow(0, 0, 1)?;
            for kind in ops {
                match kind {
                    OpKind::Matmul => {
                        [&square, &row].into_iter().try_for_each(|a| Matmul::new(a, &square).warm_up())
                    }
                    OpKind::Add => warm_up_sums(&square, &row),
                    OpKind::Mul => (square.expr() * &row).warm_up().and((square.expr() * 1).warm_up()),
                    OpKind::Lerp if dtype.is_float() => Elementwise::lerp(&square, &row, 0.5).warm_up(),
                    OpKind::Lerp => Ok(()),
                    OpKind::Cumsum => (0..2).try_for_each(|axis| Scan::sum(&square, axis).warm_up()),
                    OpKind::Cumprod => (0..2).try_for_each(|axis| Scan::product(&square, axis).warm_up()),
                }?;
            }
        }
        Ok(())
    }
}

/// `add` and `sub`, with a tensor or a scalar, and with or without `alpha`.
fn warm_up_sums(a: &Tensor, b: &Tensor) -> Result<()> {
    for other in [Operand::from(b), 1.into()] {
        Elementwise::add(a, other.clone()).warm_up()?;
        Elementwise::add(a, other.clone()).alpha(1).warm_up()?;
        if a.dtype != DType::Bool {
            Elementwise::sub(a, other).warm_up()?;
        }
    }
    if a.dtype == DType::Bool { Ok(()) } else { (1 - a.expr()).warm_up() }
}
