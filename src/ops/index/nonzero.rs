//! Where a tensor is not zero.

use super::compress::Compressing;
use crate::layout::dense_strides;
use crate::run::run;
use crate::{DType, Error, Result, Tensor};

/// # Masks
impl Tensor {
    /// The index of each element that is true or not zero, in row-major order: an i64 of shape
    /// [count, rank], as NumPy's `argwhere`. This waits for the count.
    ///
    /// ```
    /// # let gpu = widetile::Gpu::new()?;
    /// let mask = widetile::Tensor::from_slice(&gpu, &[false, true, true, false], &[2, 2])?;
    /// assert_eq!(mask.nonzero()?.to_vec::<i64>()?, [0, 1, 1, 0]);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub fn nonzero(&self) -> Result<Self> {
        let find = || {
            self.gpu().engine.check_not_recording("nonzero")?;
            let is_ready = self.dtype == DType::Bool && self.is_contiguous();
            let mask = if is_ready { self.clone() } else { self.cast(DType::Bool)? };
            true_indices(&mask, mask.sum(..)?.item()?)
        };
        find().map_err(|error: Error| error.renamed("nonzero"))
    }

    /// [`nonzero`](Self::nonzero), without blocking the executor's thread. A write that is queued before
    /// this finishes may reach the result.
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub async fn nonzero_async(&self) -> Result<Self> {
        const OP: &str = "nonzero_async";
        let (engine, own) = (&self.gpu().engine, self.clone());
        // The mask is a copy, which cannot change between its count and its use.
        let start = move || own.cast(DType::Bool).and_then(|mask| Ok((mask.sum(..)?, mask)));
        let find = async {
            let (count, mask) = engine.on_helper(OP, start).await?;
            let count = count.to_vec_async().await?[0];
            engine.on_helper(OP, move || true_indices(&mask, count)).await
        };
        find.await.map_err(|error: Error| error.renamed(OP))
    }
}

/// `mask` is a row-major bool with `count` true elements.
fn true_indices(mask: &Tensor, count: i64) -> Result<Tensor> {
    let (name, shape, len) = ("nonzero", mask.shape(), mask.elements());
    let flat = mask.flatten()?;
    // Dividing is far quicker in 32 bits.
    let dtype = if shape.len() == 1 { DType::I64 } else { DType::counting_to(len) };
    let capacity = count as usize;
    let [indices, _] =
        run(&Compressing { name, x: None, axis: 0, mask: &flat, dtype, capacity, is_exact: true }.as_op())?;
    let indices = indices.unsqueeze(1)?;
    if shape.len() == 1 {
        return Ok(indices);
    }
    let row = |values: &[i64]| {
        Tensor::from_slice(mask.gpu(), values, &[values.len()]).map(|row| row.expr().cast(dtype))
    };
    let lens = Vec::from_iter(shape.iter().map(|&len| len as i64));
    indices.expr().floor_div(row(&dense_strides(shape))?).remainder(row(&lens)?).cast(DType::I64).run()
}
