//! ndarray's arrays.

use ndarray::{ArrayD, ArrayRef, Dimension};

use crate::ops::transfer::from_chunks;
use crate::{Element, Error, Gpu, Result, Tensor};

/// # ndarray
///
/// These need the `ndarray` feature.
///
/// ```
/// use widetile::{Gpu, Tensor, ndarray::array};
///
/// let gpu = Gpu::new()?;
/// let a = array![[1.0f32, 2.0], [3.0, 4.0]];
/// let sums = Tensor::from_ndarray(&gpu, &a.t())?.cumsum(1)?.to_ndarray::<f32>()?;
/// assert_eq!(sums, array![[1.0, 4.0], [2.0, 6.0]].into_dyn());
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// A row-major tensor with the values of `array`, which may have any strides.
    pub fn from_ndarray<T: Element, D: Dimension>(gpu: &Gpu, array: &ArrayRef<T, D>) -> Result<Self> {
        const OP: &str = "from_ndarray";
        if let Some(values) = array.as_slice() {
            return Self::from_slice(gpu, values, array.shape()).map_err(|error| error.renamed(OP));
        }
        let mut values = array.iter();
        from_chunks(gpu, OP, array.shape(), T::DTYPE, |chunk| {
            for (bytes, value) in chunk.chunks_exact_mut(size_of::<T>()).zip(&mut values) {
                bytes.copy_from_slice(bytemuck::bytes_of(value));
            }
            Ok(())
        })
    }

    /// The values as a row-major array.
    ///
    /// # Errors
    /// As [`to_vec`](Self::to_vec).
    pub fn to_ndarray<T: Element>(&self) -> Result<ArrayD<T>> {
        const OP: &str = "to_ndarray";
        self.check_dtype(T::DTYPE, OP)?;
        ArrayD::from_shape_vec(self.shape(), self.read_new(OP)?)
            .map_err(|_| Error::TooManyElements { op: OP, shape: self.shape().to_vec() })
    }
}
