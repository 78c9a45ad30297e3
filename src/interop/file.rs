//! Streaming a tensor's bytes out of a file.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::layout::Layout;
use crate::ops::transfer::from_chunks;
use crate::{DType, Error, Gpu, Result, Tensor};

/// Files that are often given by mistake: the magic bytes of each, what it is, and what to do with it.
const MISTAKEN: [(&[u8], &str, &str); 4] = [
    (b"version https://git-lfs", "a Git LFS pointer", "whose data `git lfs pull` fetches"),
    (b"PK\x03\x04", "an .npz file", "which interop::Npz opens, or another zip archive such as PyTorch saves"),
    (b"\x93NUMPY", "an .npy file", "which Tensor::load_npy reads"),
    (b"GGUF", "a GGUF file", "which interop::Gguf opens"),
];
/// The length of the longest magic in `MISTAKEN`.
const START_BYTES: u64 = 23;
/// The usual reasons why a binary file's length changes unnoticed.
const USUAL_DAMAGE: &str = "Its line ends may have been converted, or its download resumed badly";

/// A public call and its file, which every error about that file names.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub op: &'static str,
    pub path: &'a Path,
    /// The name of the array, in a file that holds several.
    pub member: Option<&'a str>,
}

/// How a file stores each element.
#[derive(Clone, Copy)]
pub(super) enum Stored {
    As(DType),
    /// A float that GPUs lack, which the host makes f32.
    Foreign {
        name: &'static str,
        bits: usize,
        to_f32: fn(&[u8], &mut [u8]),
    },
}

impl Stored {
    pub const F64: Self = Self::Foreign {
        name: "f64",
        bits: 64,
        to_f32: |from, to| convert(from, to, |bytes| f64::from_le_bytes(bytes) as f32),
    };

    /// The bytes that so many elements take in the file.
    pub fn bytes_of(self, elements: u64) -> u64 {
        match self {
            Self::As(dtype) => elements.saturating_mul(dtype.bytes()),
            Self::Foreign { bits, .. } => (elements.saturating_mul(bits as u64 / 4)).div_ceil(2),
        }
    }
}

pub(super) fn convert<const N: usize>(from: &[u8], to: &mut [u8], one: impl Fn([u8; N]) -> f32) {
    for (single, &bytes) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
        *single = one(bytes).to_le_bytes();
    }
}

/// An array of row-major elements in a file.
pub(super) struct Array<'a> {
    pub shape: &'a [usize],
    pub stored: Stored,
    pub is_big_endian: bool,
    /// The byte at which it starts.
    pub start: u64,
}

/// The file's length, or `None` for a pipe or a device.
pub(super) fn len_of(file: &File) -> Option<u64> {
    file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
}

impl<'a> Source<'a> {
    pub fn new(op: &'static str, path: &'a Path) -> Self {
        Self { op, path, member: None }
    }

    pub fn error(&self, cause: impl Display) -> Error {
        let cause = self.member.map_or_else(|| cause.to_string(), |name| format!("{name:?}: {cause}"));
        Error::File { op: self.op, path: self.path.into(), cause }
    }

    #[cfg(any(feature = "gguf", feature = "safetensors"))]
    pub fn no_tensor(&self, name: &str) -> Error {
        self.error(format_args!("it has no tensor {name:?}; names() lists them"))
    }

    pub fn open(&self) -> Result<File> {
        File::open(self.path).map_err(|error| self.error(error))
    }

    /// Takes the first bytes, for [`Self::unreadable`].
    pub fn read_start(&self, reader: impl Read) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        reader.take(START_BYTES).read_to_end(&mut start).map_err(|error| self.error(error))?;
        Ok(start)
    }

    /// For a file with this `start` that could not be parsed as `format`.
    pub fn unreadable(&self, start: &[u8], format: &str, cause: impl Display) -> Error {
        match MISTAKEN.into_iter().find(|&(magic, other, _)| start.starts_with(magic) && other != format) {
            Some((_, other, advice)) => self.error(format_args!("it is not {format} but {other}, {advice}")),
            None => self.error(format_args!("it is truncated, or not {format}: {cause}. {USUAL_DAMAGE}")),
        }
    }

    /// Checks that the file is as long as its header claims, before any memory is allocated for that claim.
    pub fn check_len(&self, len: Option<u64>, claimed: u64) -> Result<()> {
        let Some(len) = len.filter(|&len| len < claimed) else { return Ok(()) };
        Err(self.error(format_args!("it is truncated: its header claims {claimed} bytes, and it has {len}")))
    }

    /// For a file that goes on past the `claimed` bytes. Its values have most likely moved.
    pub fn too_long(&self, claimed: u64) -> Error {
        self.error(format_args!(
            "it is longer than the {claimed} bytes that its header claims. {USUAL_DAMAGE}"
        ))
    }

    /// Refuses a float that only the call `converting` can load.
    pub fn check_native(&self, stored: Stored, converting: &str) -> Result<()> {
        let Stored::Foreign { name, .. } = stored else { return Ok(()) };
        Err(self.error(format_args!("it holds {name}, which is no dtype of ours; {converting} converts it")))
    }

    /// Loads `array` from a `file` of `len` bytes, which must be positioned at the array's first byte.
    pub fn load(&self, gpu: &Gpu, mut file: impl Read, len: Option<u64>, array: &Array) -> Result<Tensor> {
        let (dtype, size) = (
            if let Stored::As(dtype) = array.stored { dtype } else { DType::F32 },
            array.stored.bytes_of(1) as usize,
        );
        let layout = Layout::dense(array.shape, "its header").map_err(|error| self.error(error))?;
        self.check_len(len, array.start.saturating_add(array.stored.bytes_of(layout.elements())))?;
        let mut read = |bytes: &mut [u8]| {
            file.read_exact(bytes).map_err(|error| self.error(error))?;
            if array.is_big_endian {
                bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            Ok(())
        };
        let mut foreign = Vec::new();
        from_chunks(gpu, self.op, array.shape, dtype, |chunk| {
            let Stored::Foreign { to_f32, .. } = array.stored else { return read(chunk) };
            foreign.resize(array.stored.bytes_of(chunk.len() as u64 / 4) as usize, 0);
            read(&mut foreign).map(|()| to_f32(&foreign, chunk))
        })
    }

    pub fn cast(&self, tensor: Tensor, dtype: DType) -> Result<Tensor> {
        if tensor.dtype == dtype {
            return Ok(tensor);
        }
        tensor.cast(dtype).map_err(|error| error.renamed(self.op))
    }
}
