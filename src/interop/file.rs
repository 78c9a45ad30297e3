//! Streaming a tensor's bytes out of a file.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::layout::Layout;
use crate::ops::transfer::from_chunks;
use crate::{DType, Error, Gpu, Result, Tensor};

/// A public call and its file, which every error about that file names.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub op: &'static str,
    pub path: &'a Path,
}

/// How a file stores each element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stored {
    As(DType),
    F64,
}

/// An array of row-major elements in a file.
pub(super) struct Array<'a> {
    pub shape: &'a [usize],
    pub stored: Stored,
    pub is_big_endian: bool,
}

impl Source<'_> {
    pub fn error(&self, cause: impl Display) -> Error {
        Error::File { op: self.op, path: self.path.into(), cause: cause.to_string() }
    }

    pub fn open(&self) -> Result<File> {
        File::open(self.path).map_err(|error| self.error(error))
    }

    /// Checks that the file is as long as its header says, before any memory is taken on its word.
    pub fn check_len(&self, file: &File, claimed: u64) -> Result<()> {
        let metadata = file.metadata().map_err(|error| self.error(error))?;
        if metadata.is_file() && metadata.len() < claimed {
            let len = metadata.len();
            return Err(self.error(format_args!(
                "it is truncated: its header claims {claimed} bytes, and it has {len}"
            )));
        }
        Ok(())
    }

    /// Loads `array`, which starts at byte `start` of `file`, where the file must stand. An f64
    /// array becomes f32.
    pub fn load(&self, gpu: &Gpu, mut file: &File, start: u64, array: &Array) -> Result<Tensor> {
        let (dtype, size) = match array.stored {
            Stored::As(dtype) => (dtype, dtype.size()),
            Stored::F64 => (DType::F32, 8),
        };
        let layout = Layout::dense(array.shape, "its header").map_err(|error| self.error(error))?;
        self.check_len(file, start.saturating_add(layout.elements() * size as u64))?;
        let mut read = |bytes: &mut [u8]| {
            file.read_exact(bytes).map_err(|error| self.error(error))?;
            if array.is_big_endian {
                bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            Ok(())
        };
        let mut doubles = Vec::<f64>::new();
        from_chunks(gpu, self.op, array.shape, dtype, |chunk| {
            if array.stored != Stored::F64 {
                return read(chunk);
            }
            doubles.resize(chunk.len() / 4, 0.0);
            read(bytemuck::cast_slice_mut(&mut doubles))?;
            for (single, &double) in chunk.chunks_exact_mut(4).zip(&doubles) {
                single.copy_from_slice(&(double as f32).to_le_bytes());
            }
            Ok(())
        })
    }

    pub fn widen(&self, tensor: Tensor) -> Result<Tensor> {
        if tensor.dtype == DType::F32 {
            return Ok(tensor);
        }
        tensor.cast(DType::F32).map_err(|error| error.renamed(self.op))
    }
}
