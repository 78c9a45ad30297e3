//! Model weights in the safetensors format.

mod save;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::fs;
use std::io::{BufReader, Read};
use std::path::{Component, Path, PathBuf};

use float8::{F8E4M3, F8E5M2};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use super::file::{Array, Source, Stored, convert, len_of};
use super::handle::Handle;
use crate::{DType, Gpu, Result, Tensor};

/// The longest header that the format's reference reader accepts.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// The most file names that an error lists.
const MAX_LISTED_FILES: usize = 8;

/// An open `.safetensors` file, or all the shards of one model. Tensors are streamed to the device by
/// name, so the host never holds a file. One that cannot be used gives an
/// [`Error::File`](crate::Error::File) with its path and the cause.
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
    shards: Vec<Shard>,
    /// The shard that holds each tensor.
    shard_of: BTreeMap<String, usize>,
}

impl Safetensors {
    /// Reads the file's header, and checks it against the file's length.
    ///
    /// A path that ends in `.json`, such as `model.safetensors.index.json`, is the index of a sharded
    /// model. Every shard is then opened. Their names must stay inside the index's folder, though they may
    /// be symbolic links, as in the hub's cache. A folder stands for the one model or index in it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let source = Source::new("Safetensors::open", path.as_ref());
        if source.path.is_dir() {
            return Self::open_folder(source);
        }
        if has_extension(source.path, "json") {
            return Self::open_index(source);
        }
        let shard = Shard::open(source, 0)?;
        let shard_of = shard.metadata.offset_keys().into_iter().map(|name| (name, 0)).collect();
        Ok(Self { path: source.path.into(), shards: vec![shard], shard_of })
    }

    /// The names of its tensors, in the order of the files.
    pub fn names(&self) -> Vec<String> {
        let of_shard = |(index, shard): (usize, &Shard)| {
            shard
                .metadata
                .offset_keys()
                .into_iter()
                .filter(move |name| self.shard_of.get(name) == Some(&index))
        };
        self.shards.iter().enumerate().flat_map(of_shard).collect()
    }

    /// The shape of the tensor called `name`, which is not loaded.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        self.locate("Safetensors::shape", name).map(|(_, info)| &info.shape[..])
    }

    /// Loads the tensor called `name`, with its own dtype. For f64, fp8 and fp4, use
    /// [`load_as_f32`](Self::load_as_f32).
    pub fn load(&self, gpu: &Gpu, name: &str) -> Result<Tensor> {
        let entry = self.find("Safetensors::load", name)?;
        entry.source.check_native(entry.stored, "load_as_f32")?;
        entry.read(gpu)
    }

    /// Loads the tensor called `name` and converts it to f32, from any dtype or from F64, F8_E4M3, F8_E5M2, F8_E8M0
    /// or F4. Scales that a quantised model keeps in other tensors are not applied.
    pub fn load_as_f32(&self, gpu: &Gpu, name: &str) -> Result<Tensor> {
        let entry = self.find("Safetensors::load_as_f32", name)?;
        entry.source.cast(entry.read(gpu)?, DType::F32)
    }

    fn open_folder(source: Source) -> Result<Self> {
        let entries = fs::read_dir(source.path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<OsString> = entries.map_err(|error| source.error(error))?;
        // macOS leaves a hidden `._model.safetensors` beside the real one.
        names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        names.sort();
        let is_index = |name: &&OsString| {
            has_extension(name.as_ref(), "json") && name.to_string_lossy().contains(".safetensors.index.")
        };
        let indices = Vec::from_iter(names.iter().filter(is_index));
        let mut files =
            Vec::from_iter(names.iter().filter(|name| has_extension(name.as_ref(), "safetensors")));
        match (&indices[..], &files[..]) {
            ([], [file]) => return Self::open(source.path.join(file)),
            ([], []) => return Err(source.error("it is a folder with no .safetensors file or index in it")),
            ([index], _) => {
                let model = Self::open(source.path.join(index))?;
                files.retain(|&file| model.shards.iter().all(|shard| shard.path != source.path.join(file)));
                if files.is_empty() {
                    return Ok(model);
                }
            }
            _ => {}
        }
        let found = Vec::from_iter(indices.into_iter().chain(files).take(MAX_LISTED_FILES));
        Err(source.error(format_args!(
            "it is a folder with several models, or shards and no index; open one of {found:?}"
        )))
    }

    fn open_index(source: Source) -> Result<Self> {
        let text = fs::read(source.path).map_err(|error| source.error(error))?;
        let unreadable = |error| source.unreadable(&text, "the index of a sharded model", error);
        let json = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        let mut index: serde_json::Map<_, _> = serde_json::from_slice(json).map_err(unreadable)?;
        let files = index.remove("weight_map");
        let files = files.ok_or_else(|| source.error("it has no weight_map, so it is no index of shards"))?;
        let mut by_file = BTreeMap::<String, Vec<String>>::new();
        for (name, file) in serde_json::from_value::<BTreeMap<String, String>>(files).map_err(unreadable)? {
            by_file.entry(file).or_default().push(name);
        }

        let (mut shards, mut shard_of) = (Vec::new(), BTreeMap::new());
        for (file, names) in by_file {
            let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            if !Path::new(&file).components().all(stays_inside) {
                return Err(source.error(format_args!("its shard {file:?} may lie outside its folder")));
            }
            let path = source.path.with_file_name(&file);
            let shard = Shard::open(Source::new(source.op, &path), shards.len())?;
            if let Some(name) = names.iter().find(|name| shard.metadata.info(name).is_none()) {
                let cause = format!("it puts {name:?} in {file:?}, which has no such tensor");
                return Err(source.error(cause));
            }
            shard_of.extend(names.into_iter().map(|name| (name, shards.len())));
            shards.push(shard);
        }
        Ok(Self { path: source.path.into(), shards, shard_of })
    }

    fn locate(&self, op: &'static str, name: &str) -> Result<(&Shard, &TensorInfo)> {
        let shard = self.shard_of.get(name).map(|&index| &self.shards[index]);
        let found = shard.and_then(|shard| Some((shard, shard.metadata.info(name)?)));
        found.ok_or_else(|| Source::new(op, &self.path).no_tensor(name))
    }

    fn find<'a>(&'a self, op: &'static str, name: &'a str) -> Result<Entry<'a>> {
        let (shard, info) = self.locate(op, name)?;
        let source = Source { op, path: &shard.path, member: Some(name) };
        let unsupported = || source.error(format_args!("its dtype, {}, is not supported", info.dtype));
        Ok(Entry { source, shard, info, stored: stored(info.dtype).ok_or_else(unsupported)? })
    }
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

fn stored(dtype: Dtype) -> Option<Stored> {
    let byte = |name, to_f32| Some(Stored::Foreign { name, bits: 8, to_f32 });
    match dtype {
        Dtype::F64 => Some(Stored::F64),
        Dtype::F8_E4M3 => {
            byte("F8_E4M3", |from, to| convert(from, to, |[bits]| F8E4M3::from_bits(bits).to_f32()))
        }
        Dtype::F8_E5M2 => {
            byte("F8_E5M2", |from, to| convert(from, to, |[bits]| F8E5M2::from_bits(bits).to_f32()))
        }
        Dtype::F8_E8M0 => byte("F8_E8M0", |from, to| convert(from, to, |[bits]| power_of_two(bits))),
        Dtype::F4 => Some(Stored::Foreign { name: "F4", bits: 4, to_f32: widen_f4 }),
        _ => {
            DType::ALL.into_iter().find(|own| own.name() == dtype.to_string().to_lowercase()).map(Stored::As)
        }
    }
}

/// An F8_E8M0, which is the exponent of an f32 alone. It has no zero and no infinity.
fn power_of_two(exponent: u8) -> f32 {
    match exponent {
        0 => f32::MIN_POSITIVE / 2.0,
        255 => f32::NAN,
        _ => f32::from_bits(u32::from(exponent) << 23),
    }
}

/// A byte holds two F4, the first in its low bits. Each is a sign, two bits of exponent and one of fraction.
fn widen_f4(from: &[u8], to: &mut [u8]) {
    const MAGNITUDES: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    let codes = from.iter().flat_map(|byte| [byte & 15, byte >> 4]);
    for (single, code) in to.as_chunks_mut().0.iter_mut().zip(codes) {
        *single = (MAGNITUDES[usize::from(code & 7)].to_bits() | u32::from(code & 8) << 28).to_le_bytes();
    }
}

struct Shard {
    path: PathBuf,
    handle: Handle,
    metadata: Metadata,
    data_start: u64,
}

impl Shard {
    fn open(source: Source, index: usize) -> Result<Self> {
        let file = source.open()?;
        let start = source.read_start(&file)?;
        let unreadable = |cause: &dyn fmt::Display| source.unreadable(&start, "a safetensors file", cause);
        let (prefix, rest) = start.split_first_chunk().ok_or_else(|| unreadable(&"it has no header"))?;
        let header_len = u64::from_le_bytes(*prefix);
        if header_len > MAX_HEADER_BYTES {
            let cause =
                format!("its header claims {header_len} bytes, and the format allows {MAX_HEADER_BYTES}");
            return Err(unreadable(&cause));
        }
        // The crate's own reader wants the whole file in memory.
        let header = BufReader::new(rest.chain(&file).take(header_len));
        let metadata: Metadata = serde_json::from_reader(header).map_err(|error| unreadable(&error))?;
        let data_start = header_len + 8;
        let (len, claimed) = (len_of(&file), data_start.saturating_add(metadata.data_len() as u64));
        source.check_len(len, claimed)?;
        if len > Some(claimed) {
            return Err(source.too_long(claimed));
        }
        let handle = Handle::new(source, file, index)?;
        Ok(Self { path: source.path.into(), handle, metadata, data_start })
    }
}

/// One tensor of a shard.
struct Entry<'a> {
    source: Source<'a>,
    shard: &'a Shard,
    info: &'a TensorInfo,
    stored: Stored,
}

impl Entry<'_> {
    fn read(&self, gpu: &Gpu) -> Result<Tensor> {
        let Self { source, shard, info, stored } = *self;
        let start = shard.data_start + info.data_offsets.0 as u64;
        let array = Array { shape: &info.shape, stored, is_big_endian: false, start };
        shard.handle.read_at(source, start, |file| source.load(gpu, file, len_of(file), &array))
    }
}

impl fmt::Debug for Safetensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Safetensors({:?})", self.path)
    }
}
