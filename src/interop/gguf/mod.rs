//! Models in llama.cpp's format, GGUF.
//!
//! The parser is our own. The crates that read GGUF either bring a model runtime or a command line with them, or reserve
//! memory by a header's counts, which lets a damaged file end the process. `docs/architecture.md` has the details.

mod header;
mod shard;
mod value;

use std::any::type_name;
use std::collections::HashMap;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use self::header::TensorInfo;
use self::shard::Shard;
pub use self::value::GgufValue;
use super::file::{Array, Source, Stored, len_of};
use crate::ops::weights::as_matrix;
use crate::{DType, Gpu, Result, Tensor, Weights};

/// An open `.gguf` file of version 2 or 3, or all the shards of one model. Tensors are streamed to the device by name, so
/// the host never holds a file. One that cannot be used gives an [`Error::File`](crate::Error::File) with its path and
/// the cause.
///
/// Shapes are in row-major order, as PyTorch would print them. That is the reverse of ggml's.
///
/// ```no_run
/// use widetile::{Gpu, interop::Gguf, ops::Matmul};
///
/// let (gpu, file) = (Gpu::new()?, Gguf::open("model.gguf")?);
/// let layers: usize = file.metadata("llama.block_count")?;
/// let norm = file.load(&gpu, "output_norm.weight")?;
/// let output = file.load_weights(&gpu, "output.weight")?;
/// let logits = Matmul::linear(&norm, &output).run()?;
/// # Ok::<(), widetile::Error>(())
/// ```
pub struct Gguf {
    path: PathBuf,
    /// The first has the model's metadata.
    shards: Vec<Shard>,
    /// Each tensor's shard, and its place in that.
    index: HashMap<String, [usize; 2]>,
}

impl Gguf {
    /// Reads the file's header, and checks it against the file's length. The name of any one shard, such as
    /// `model-00002-of-00003.gguf`, opens them all.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let source = Source::new("Gguf::open", path.as_ref());
        let (shards, mut index) = (Shard::open_all(source)?, HashMap::new());
        for (number, shard) in shards.iter().enumerate() {
            for (place, TensorInfo { name, .. }) in shard.header.tensors.iter().enumerate() {
                if index.insert(name.clone(), [number, place]).is_some() {
                    return Err(source.error(format_args!("it has two tensors called {name:?}")));
                }
            }
        }
        Ok(Self { path: source.path.into(), shards, index })
    }

    /// The names of its tensors, in the order of the files.
    pub fn names(&self) -> Vec<String> {
        self.shards.iter().flat_map(|shard| &shard.header.tensors).map(|tensor| tensor.name.clone()).collect()
    }

    /// The shape of the tensor called `name`, which is not loaded.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        self.find("Gguf::shape", name).map(|entry| &entry.info.shape[..])
    }

    /// The keys of its metadata, in alphabetical order.
    pub fn keys(&self) -> Vec<String> {
        self.shards[0].header.metadata.keys().cloned().collect()
    }

    /// The value of `key`, as any [`GgufValue`] that can hold it.
    pub fn metadata<T: GgufValue>(&self, key: &str) -> Result<T> {
        let missing = || format!("it has no metadata {key:?}; keys() lists them");
        self.value("Gguf::metadata", key)?
            .ok_or_else(|| Source::new("Gguf::metadata", &self.path).error(missing()))
    }

    /// [`metadata`](Self::metadata), or `default` if the file has no such key.
    pub fn metadata_or<T: GgufValue>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.value("Gguf::metadata_or", key)?.unwrap_or(default))
    }

    /// Loads the tensor called `name` as a matrix in its own format. Its leading axes become rows.
    pub fn load_weights(&self, gpu: &Gpu, name: &str) -> Result<Weights> {
        self.find("Gguf::load_weights", name)?.weights(gpu)
    }

    /// Loads the tensor called `name` with its own dtype. For blocks, use [`load_weights`](Self::load_weights) or
    /// [`load_as_f32`](Self::load_as_f32).
    pub fn load(&self, gpu: &Gpu, name: &str) -> Result<Tensor> {
        let entry = self.find("Gguf::load", name)?;
        let Some(stored) = entry.info.elements() else {
            let in_blocks = |format| {
                format!("it is in blocks of {format}; load_weights keeps those, and load_as_f32 decodes them")
            };
            return Err(entry
                .source
                .error(entry.info.format().map_or_else(|| entry.info.lacking(), in_blocks)));
        };
        entry.source.check_native(stored, "load_as_f32")?;
        entry.tensor(gpu, stored)
    }

    /// Loads the tensor called `name` and converts it to f32, from blocks, from f64 or from any dtype.
    pub fn load_as_f32(&self, gpu: &Gpu, name: &str) -> Result<Tensor> {
        let entry = self.find("Gguf::load_as_f32", name)?;
        if let Some(stored) = entry.info.elements() {
            return entry.source.cast(entry.tensor(gpu, stored)?, DType::F32);
        }
        let decoded = entry.weights(gpu)?.to_tensor(DType::F32);
        decoded
            .and_then(|matrix| matrix.reshape(&entry.info.shape))
            .map_err(|error| error.renamed(entry.source.op))
    }

    fn value<T: GgufValue>(&self, op: &'static str, key: &str) -> Result<Option<T>> {
        let Some(value) = self.shards[0].header.metadata.get(key) else { return Ok(None) };
        let cause = || {
            let wanted = type_name::<T>().replace("alloc::string::", "").replace("alloc::vec::", "");
            format!("its metadata {key:?} is {}, which {wanted} cannot hold", value.describe())
        };
        value.get().map(Some).ok_or_else(|| Source::new(op, &self.path).error(cause()))
    }

    fn find(&self, op: &'static str, name: &str) -> Result<Entry<'_>> {
        let &[shard, place] =
            self.index.get(name).ok_or_else(|| Source::new(op, &self.path).no_tensor(name))?;
        let (shard, info) = (&self.shards[shard], &self.shards[shard].header.tensors[place]);
        Ok(Entry { source: Source { op, path: &shard.path, member: Some(&info.name) }, shard, info })
    }
}

/// One tensor of a shard.
struct Entry<'a> {
    source: Source<'a>,
    shard: &'a Shard,
    info: &'a TensorInfo,
}

impl Entry<'_> {
    fn tensor(&self, gpu: &Gpu, stored: Stored) -> Result<Tensor> {
        let Self { source, shard, info } = *self;
        let array = Array { shape: &info.shape, stored, is_big_endian: false, start: shard.start_of(info) };
        shard.handle.read_at(source, array.start, |file| source.load(gpu, file, len_of(file), &array))
    }

    fn weights(&self, gpu: &Gpu) -> Result<Weights> {
        let Self { source, shard, info } = *self;
        let format = info.format().ok_or_else(|| match info.elements() {
            Some(_) => source
                .error("it holds integers or f64, which are no format of weights; load_as_f32 converts them"),
            None => source.error(info.lacking()),
        })?;
        let (shape, start) = (as_matrix(&info.shape, source.op)?, shard.start_of(info));
        shard.handle.read_at(source, start, |mut file| {
            source.check_len(len_of(file), start + Weights::bytes_for(shape, format, source.op)?)?;
            let mut read = |chunk: &mut [u8]| file.read_exact(chunk).map_err(|error| source.error(error));
            Weights::upload(gpu, source.op, shape, format, &mut read)
        })
    }
}

impl fmt::Debug for Gguf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gguf({:?})", self.path)
    }
}
