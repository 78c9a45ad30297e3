//! Random tensors.

use super::{generate, record_in_order};
use crate::kernel::{Count, Recorder, View, Wide, kernel};
use crate::{DType, Error, Gpu, Result, Tensor};

kernel! {
    "random/philox",
    options Philox { distribution: &'static str, int64: bool }
    params PhiloxParams { items: Count, seed: Wide, counter: Wide }
}

/// # Random tensors
///
/// Both use Philox4x32-10, with `seed` as its key. Row-major element i takes word i mod 4 of counter i / 4,
/// so a seed gives the same stream for any shape.
///
/// # Errors
/// [`Error::UnsupportedDType`] unless `dtype` is a float, and those of [`zeros`](Self::zeros).
///
/// ```
/// # use widetile::{DType, Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let draws = Tensor::uniform(&gpu, &[1000], 7, DType::F32)?.to_vec::<f32>()?;
/// assert!(draws.iter().all(|draw| (0.0..1.0).contains(draw)));
/// assert_eq!(Tensor::uniform(&gpu, &[2, 5], 7, DType::F32)?.to_vec::<f32>()?, draws[..10]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// Uniform in [0, 1), with the same bits on every device. Each value is the top bits of its word, as many
    /// as `dtype` has digits.
    pub fn uniform(gpu: &Gpu, shape: &[usize], seed: u64, dtype: DType) -> Result<Self> {
        random(gpu, "uniform", shape, seed, dtype)
    }

    /// Normal, with mean 0 and deviation 1, and always finite. Its last bits may differ between devices.
    pub fn normal(gpu: &Gpu, shape: &[usize], seed: u64, dtype: DType) -> Result<Self> {
        random(gpu, "normal", shape, seed, dtype)
    }
}

fn random(gpu: &Gpu, op: &'static str, shape: &[usize], seed: u64, dtype: DType) -> Result<Tensor> {
    if !dtype.is_float() {
        return Err(Error::UnsupportedDType { op, dtype, rule: None });
    }
    generate(gpu, op, shape, dtype, |recorder, out| record_random(recorder, out, op, seed, 0))
}

/// `distribution` is `uniform` or `normal`. The first four elements take `counter`.
pub(crate) fn record_random(
    recorder: &Recorder,
    out: &View,
    distribution: &'static str,
    seed: u64,
    counter: u64,
) -> Result<()> {
    record_in_order(recorder, out, DType::F32, |first, items| {
        let params = PhiloxParams { items, seed: Wide(seed), counter: Wide(counter + first / 4) };
        (Philox { distribution, int64: recorder.profile.int64 }, params)
    })
}
