//! Writing a safetensors file.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};

use super::{MAX_HEADER_BYTES, Safetensors};
use crate::interop::file::Source;
use crate::interop::replace::{check_savable, replace, write_values};
use crate::{Result, Tensor};

impl Safetensors {
    /// Saves tensors of any dtype under their names, each in row-major order. A finished file is renamed to `path`, so the
    /// old one stays whole until then. Symbolic links are followed.
    ///
    /// ```
    /// use widetile::{DType, Gpu, Tensor, interop::Safetensors};
    ///
    /// let gpu = Gpu::new()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// Safetensors::save(&path, [("scale", &Tensor::ones(&gpu, &[2, 3], DType::BF16)?)])?;
    /// assert_eq!(Safetensors::open(&path)?.shape("scale")?, [2, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn save<'a, Name: AsRef<str>>(
        path: impl AsRef<Path>,
        tensors: impl IntoIterator<Item = (Name, &'a Tensor)>,
    ) -> Result<()> {
        let (target, mut tensors) =
            (Source::new("Safetensors::save", path.as_ref()), Vec::from_iter(tensors));
        // The widest go first, so that a reader which maps the file finds each one aligned.
        tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype.size()));
        let header = header(target, &tensors)?;
        replace(target, |file| {
            let prefixed = [&(header.len() as u64).to_le_bytes(), &header[..]].concat();
            file.write_all(&prefixed).map_err(|error| target.error(error))?;
            tensors.iter().try_for_each(|(_, tensor)| write_values(target, tensor, file))
        })
    }
}

fn header(target: Source, tensors: &[(impl AsRef<str>, &Tensor)]) -> Result<Vec<u8>> {
    let (mut names, mut infos, mut end) = (HashSet::new(), Vec::new(), 0usize);
    for (name, tensor) in tensors {
        let member = Source { member: Some(name.as_ref()), ..target };
        check_savable(member, tensor)?;
        if name.as_ref() == "__metadata__" {
            return Err(member.error("the format keeps that name for itself"));
        }
        if !names.insert(name.as_ref()) {
            return Err(member.error("two tensors have that name"));
        }
        let dtype = serde_json::from_value(tensor.dtype.name().to_uppercase().into());
        let (start, bytes) = (end, usize::try_from(tensor.bytes()).ok());
        end = bytes
            .and_then(|bytes| start.checked_add(bytes))
            .ok_or_else(|| member.error("it is too large"))?;
        let dtype = dtype.map_err(|error| member.error(error))?;
        infos.push((
            name.as_ref().into(),
            TensorInfo { dtype, shape: tensor.shape().into(), data_offsets: (start, end) },
        ));
    }
    let metadata = Metadata::new(None, infos).map_err(|error| target.error(error))?;
    let mut header = serde_json::to_vec(&metadata).map_err(|error| target.error(error))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > MAX_HEADER_BYTES {
        return Err(
            target.error(format_args!("the names take more than the format's {MAX_HEADER_BYTES} bytes"))
        );
    }
    Ok(header)
}
