//! NumPy's `.npy` files.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use ndarray_npy::npy::header::{Header, Layout};

use super::file::{Array, Source, Stored};
use super::replace::replace;
use crate::ops::transfer::{for_each_block, is_too_large_to_read};
use crate::{DType, Gpu, Result, Tensor};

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
        let source = Source { op: "load_npy", path: path.as_ref() };
        let npy = Npy::open(source)?;
        if npy.stored == Stored::F64 {
            return Err(source.error("it holds f64, which GPUs lack; load_npy_as_f32 converts it"));
        }
        npy.load(gpu)
    }

    /// Loads a file and converts it to f32, from f64 or from any dtype.
    pub fn load_npy_as_f32(gpu: &Gpu, path: impl AsRef<Path>) -> Result<Self> {
        let source = Source { op: "load_npy_as_f32", path: path.as_ref() };
        source.widen(Npy::open(source)?.load(gpu)?)
    }

    /// Saves the tensor in row-major order. A file at `path` is replaced only once the new one is
    /// complete. Symbolic links are followed, and on Unix a file keeps its hard links and its owner.
    /// NumPy has no bf16, so cast that to f32 first.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let target = Source { op: "save_npy", path: path.as_ref() };
        let code =
            type_code(self.dtype).ok_or_else(|| target.error("NumPy has no bf16; cast() it to f32 first"))?;
        if is_too_large_to_read(self) {
            let bytes = self.bytes();
            return Err(
                target.error(format_args!("refused to write a view of {bytes} bytes; save a narrower one"))
            );
        }
        let order = if self.dtype.size() == 1 { '|' } else { '<' };
        let type_descriptor = format!("'{order}{code}'").parse().map_err(|error| target.error(error))?;
        let header = Header { type_descriptor, layout: Layout::Standard, shape: self.shape().to_vec() };
        replace(target, |file| {
            header.write(&mut *file).map_err(|error| target.error(error))?;
            for_each_block(&self.gpu().call(target.op), self, |block| {
                file.write_all(&block.read_new(target.op)?).map_err(|error| target.error(error))
            })
        })
    }
}

fn type_code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::BF16 => return None,
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed_integer() => 'i',
        _ => 'u',
    };
    Some(format!("{kind}{}", dtype.size()))
}

/// A header that we can use opens two, and each byte of its length may look like another.
const MAX_BRACKETS: usize = 6;

/// The parser takes as much memory as a header claims. One that we can use needs under a kilobyte.
const MAX_HEADER_BYTES: u32 = 1 << 20;

/// Keeps a deeply nested header from the parser, whose time doubles with each level.
struct FewBrackets<R> {
    file: R,
    opened: usize,
}

impl<R: Read> Read for FewBrackets<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(bytes)?;
        self.opened += bytes[..len].iter().filter(|byte| b"([{".contains(byte)).count();
        if self.opened > MAX_BRACKETS { Err(io::ErrorKind::InvalidData.into()) } else { Ok(len) }
    }
}

/// A file that stands at the start of its data.
struct Npy<'a> {
    source: Source<'a>,
    file: File,
    header: Header,
    stored: Stored,
    is_big_endian: bool,
}

impl<'a> Npy<'a> {
    fn open(source: Source<'a>) -> Result<Self> {
        let mut file = source.open()?;
        let unreadable =
            |cause: &dyn Display| source.error(format_args!("it is truncated, or not an .npy file: {cause}"));
        let mut start = [0; 12];
        file.read_exact(&mut start).map_err(|error| unreadable(&error))?;
        if let [0x93, b'N', b'U', b'M', b'P', b'Y', 2 | 3, _, len @ ..] = start
            && let len @ MAX_HEADER_BYTES.. = u32::from_le_bytes(len)
        {
            return Err(source.error(format_args!("its header claims {len} bytes, which is not supported")));
        }
        let mut reader = FewBrackets { file: start.chain(&mut file), opened: 0 };
        let header = Header::from_reader(&mut reader).map_err(|error| match reader.opened {
            ..=MAX_BRACKETS => unreadable(&error),
            _ => source.error("its header is nested, as for a structured dtype, which is not supported"),
        })?;
        let descriptor = header.type_descriptor.as_string().map_or("", String::as_str);
        let code = descriptor.trim_start_matches(['<', '>', '|', '=']);
        let stored = match DType::ALL.into_iter().find(|&dtype| type_code(dtype).as_deref() == Some(code)) {
            Some(dtype) => Stored::As(dtype),
            None if code == "f8" => Stored::F64,
            None => {
                return Err(
                    source.error(format_args!("its dtype, {}, is not supported", header.type_descriptor))
                );
            }
        };
        Ok(Self { source, file, is_big_endian: descriptor.starts_with('>'), header, stored })
    }

    fn load(mut self, gpu: &Gpu) -> Result<Tensor> {
        let mut shape = self.header.shape;
        let is_fortran = self.header.layout.is_fortran();
        if is_fortran {
            shape.reverse();
        }
        // A pipe has no position, and no length to check against either.
        let start = self.file.stream_position().unwrap_or(0);
        let array = Array { shape: &shape, stored: self.stored, is_big_endian: self.is_big_endian };
        let tensor = self.source.load(gpu, &self.file, start, &array)?;
        if is_fortran {
            tensor.permute(&(0..shape.len() as isize).rev().collect::<Vec<_>>())
        } else {
            Ok(tensor)
        }
    }
}
