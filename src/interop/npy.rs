//! NumPy's `.npy` files.

use std::path::Path;

use ndarray_npy::npy::header::{Header, Layout};

use super::file::{Source, len_of};
use super::npy_array::{self, Wanted, type_code};
use super::replace::{check_savable, replace, write_values};
use crate::{Gpu, Result, Tensor};

/// # NumPy's files
///
/// These need the `npy` feature. They stream, so the host never holds a whole file. A file that
/// cannot be used gives an [`Error::File`](crate::Error::File) with its path and the cause.
///
/// ```
/// # use widetile::{Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("counts.npy");
/// Tensor::from_slice(&gpu, &[1u8, 2, 3], &[3])?.save_npy(&path)?;
/// assert_eq!(Tensor::load_npy(&gpu, &path)?.to_vec::<u8>()?, [1, 2, 3]);
/// assert_eq!(Tensor::load_npy_as_f32(&gpu, &path)?.to_vec::<f32>()?, [1.0, 2.0, 3.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Tensor {
    /// Loads a file with its own dtype, in either byte order. One in Fortran order gives a
    /// column-major tensor. For f64, use [`load_npy_as_f32`](Self::load_npy_as_f32).
    pub fn load_npy(gpu: &Gpu, path: impl AsRef<Path>) -> Result<Self> {
        load(Source::new("load_npy", path.as_ref()), gpu, Wanted::Own)
    }

    /// Loads a file and converts it to f32, from f64 or from any dtype.
    pub fn load_npy_as_f32(gpu: &Gpu, path: impl AsRef<Path>) -> Result<Self> {
        load(Source::new("load_npy_as_f32", path.as_ref()), gpu, Wanted::F32)
    }

    /// Loads bf16 that was saved through ml_dtypes. Such a file says only that each element has two bytes,
    /// so this call takes your word for it. A file of f16 or f32 is converted.
    pub fn load_npy_as_bf16(gpu: &Gpu, path: impl AsRef<Path>) -> Result<Self> {
        load(Source::new("load_npy_as_bf16", path.as_ref()), gpu, Wanted::BF16)
    }

    /// Saves the tensor in row-major order. A finished file is renamed to `path`, so the old one stays whole until
    /// then, and its other hard links keep it. Symbolic links are followed.
    /// NumPy has no bf16, so cast that to f32 first, or save it as safetensors.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let target = Source::new("save_npy", path.as_ref());
        check_savable(target, self)?;
        let code = type_code(self.dtype).ok_or_else(|| {
            target.error("NumPy has no bf16; cast() it to f32 first, or use Safetensors::save")
        })?;
        let order = if self.dtype.size() == 1 { '|' } else { '<' };
        let type_descriptor = format!("'{order}{code}'").parse().map_err(|error| target.error(error))?;
        let header = Header { type_descriptor, layout: Layout::Standard, shape: self.shape().to_vec() };
        replace(target, |file| {
            header.write(&mut *file).map_err(|error| target.error(error))?;
            write_values(target, self, file)
        })
    }
}

fn load(source: Source, gpu: &Gpu, wanted: Wanted) -> Result<Tensor> {
    let file = source.open()?;
    npy_array::load(source, gpu, (&file, len_of(&file)), ("load_npy", wanted))
}
