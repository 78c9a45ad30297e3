//! NumPy's `.npz` archives.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use zip::ZipArchive;

use super::file::Source;
use super::npy_array::{self, Wanted};
use crate::lock::lock;
use crate::{Gpu, Result, Tensor};

/// An open `.npz` file, from `np.savez` or `np.savez_compressed`. Arrays are streamed to the device by
/// name, so the host never holds the file. One that cannot be used gives an
/// [`Error::File`](crate::Error::File) with its path and the cause.
///
/// ```no_run
/// use widetile::{Gpu, interop::Npz};
///
/// let gpu = Gpu::new()?;
/// let arrays = Npz::open("mnist.npz")?;
/// let images = arrays.load_as_f32(&gpu, "x_train")?;
/// # Ok::<(), widetile::Error>(())
/// ```
pub struct Npz {
    path: PathBuf,
    archive: Mutex<ZipArchive<File>>,
    /// One for each member.
    names: Vec<String>,
}

impl Npz {
    /// Reads the archive's directory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let source = Source::new("Npz::open", path.as_ref());
        let file = source.open()?;
        let start = source.read_start(&file)?;
        let unreadable = |error| source.unreadable(&start, "an .npz file", error);
        let archive = ZipArchive::new(file).map_err(unreadable)?;
        let names = archive
            .file_names()
            .map(|name| name.map(|name| name.strip_suffix(".npy").unwrap_or(&name).to_owned()))
            .collect::<Result<_, _>>()
            .map_err(unreadable)?;
        Ok(Self { path: source.path.into(), archive: Mutex::new(archive), names })
    }

    /// The names of its arrays, in the file's order.
    pub fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    /// Loads the array called `name`, as [`Tensor::load_npy`] does a file.
    pub fn load(&self, gpu: &Gpu, name: &str) -> Result<Tensor> {
        self.read("Npz::load", gpu, name, Wanted::Own)
    }

    /// Loads the array called `name`, as [`Tensor::load_npy_as_f32`] does a file.
    pub fn load_as_f32(&self, gpu: &Gpu, name: &str) -> Result<Tensor> {
        self.read("Npz::load_as_f32", gpu, name, Wanted::F32)
    }

    /// Loads the array called `name`, as [`Tensor::load_npy_as_bf16`] does a file.
    pub fn load_as_bf16(&self, gpu: &Gpu, name: &str) -> Result<Tensor> {
        self.read("Npz::load_as_bf16", gpu, name, Wanted::BF16)
    }

    fn read(&self, op: &'static str, gpu: &Gpu, name: &str, wanted: Wanted) -> Result<Tensor> {
        let source = Source::new(op, &self.path);
        // As in NumPy, the member's own name serves too.
        let index_of = |name| self.names.iter().position(|known| known == name);
        let index = index_of(name).or_else(|| index_of(name.strip_suffix(".npy")?));
        let index = index
            .ok_or_else(|| source.error(format_args!("it has no array {name:?}; names() lists them")))?;
        let (source, mut archive) = (Source { member: Some(name), ..source }, lock(&self.archive));
        let mut member =
            archive.by_index(index).map_err(|error| source.unreadable(&[], "an .npz file", error))?;
        let len = Some(member.size());
        npy_array::load(source, gpu, (&mut member, len), ("load", wanted))
    }
}

impl fmt::Debug for Npz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Npz({:?})", self.path)
    }
}
