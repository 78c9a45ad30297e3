//! Model weights in the safetensors format.

use std::fmt;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use safetensors::tensor::{Dtype, Metadata};

use super::file::{Array, Source, Stored};
use crate::{DType, Gpu, Result, Tensor};

/// Where the format's own reader stops.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// An open `.safetensors` file. Tensors are streamed to the device by name, so the host never holds
/// the file. One that cannot be used gives an [`Error::File`](crate::Error::File) with its path and
/// the cause.
///
/// ```no_run
/// use widetile::{Gpu, interop::Safetensors};
///
/// let gpu = Gpu::new()?;
/// let weights = Safetensors::open("model.safetensors")?;
/// for name in weights.names() {
///     println!("{name}: {:?}", weights.load(&gpu, &name)?);
/// }
/// # Ok::<(), widetile::Error>(())
/// ```
pub struct Safetensors {
    path: PathBuf,
    file: Mutex<File>,
    metadata: Metadata,
    data_start: u64,
}

impl Safetensors {
    /// Reads the file's header, and checks it against the file's length.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let source = Source { op: "Safetensors::open", path: path.as_ref() };
        let unreadable = |cause: &dyn fmt::Display| {
            source.error(format_args!("it is truncated, or not a safetensors file: {cause}"))
        };
        let mut file = source.open()?;
        let mut prefix = [0; 8];
        file.read_exact(&mut prefix).map_err(|error| unreadable(&error))?;
        let header_len = u64::from_le_bytes(prefix);
        if header_len > MAX_HEADER_BYTES {
            let cause =
                format!("its header claims {header_len} bytes, and the format allows {MAX_HEADER_BYTES}");
            return Err(unreadable(&cause));
        }
        // The crate's own reader wants the whole file in memory.
        let header = BufReader::new((&file).take(header_len));
        let metadata: Metadata = serde_json::from_reader(header).map_err(|error| unreadable(&error))?;
        let data_start = header_len + 8;
        source.check_len(&file, data_start.saturating_add(metadata.data_len() as u64))?;
        Ok(Self { path: source.path.into(), file: Mutex::new(file), metadata, data_start })
    }

    /// The names of its tensors, in the file's order.
    pub fn names(&self) -> Vec<String> {
        self.metadata.offset_keys()
    }

    /// Loads the tensor called `name`, with its own dtype. For f64, use [`load_as_f32`](Self::load_as_f32).
    pub fn load(&self, gpu: &Gpu, name: &str) -> Result<Tensor> {
        let source = Source { op: "Safetensors::load", path: &self.path };
        if self.metadata.info(name).is_some_and(|info| info.dtype == Dtype::F64) {
            return Err(
                source.error(format_args!("{name:?} holds f64, which GPUs lack; load_as_f32 converts it"))
            );
        }
        self.read(source, gpu, name)
    }

    /// Loads the tensor called `name` and converts it to f32, from f64 or from any dtype.
    pub fn load_as_f32(&self, gpu: &Gpu, name: &str) -> Result<Tensor> {
        let source = Source { op: "Safetensors::load_as_f32", path: &self.path };
        source.widen(self.read(source, gpu, name)?)
    }

    fn read(&self, source: Source, gpu: &Gpu, name: &str) -> Result<Tensor> {
        let info = self.metadata.info(name);
        let info =
            info.ok_or_else(|| source.error(format_args!("it has no tensor {name:?}; names() lists them")))?;
        let code = info.dtype.to_string().to_lowercase();
        let stored = match DType::ALL.into_iter().find(|dtype| dtype.name() == code) {
            Some(dtype) => Stored::As(dtype),
            None if info.dtype == Dtype::F64 => Stored::F64,
            None => {
                return Err(
                    source.error(format_args!("the dtype of {name:?}, {}, is not supported", info.dtype))
                );
            }
        };
        let start = self.data_start + info.data_offsets.0 as u64;
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(start)).map_err(|error| source.error(error))?;
        source.load(gpu, &file, start, &Array { shape: &info.shape, stored, is_big_endian: false })
    }
}

impl fmt::Debug for Safetensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Safetensors({:?})", self.path)
    }
}
