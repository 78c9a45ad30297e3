//! Saving over a file, so that the old one stays whole until the new one is.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::file::Source;
use crate::ops::transfer::{for_each_block, is_too_large_to_read};
use crate::{Result, Tensor};

/// The most of the target's name that goes into the temporary's, which must also stay within a file system's 255 bytes.
const MAX_NAME_BYTES: usize = 200;

/// Refuses a tensor that could not be written out, before any file is made.
pub(super) fn check_savable(target: Source, tensor: &Tensor) -> Result<()> {
    tensor.gpu().engine.check_not_recording(target.op)?;
    if is_too_large_to_read(tensor) {
        let cause = format!("refused to write a view of {} bytes; save a narrower one", tensor.bytes());
        return Err(target.error(cause));
    }
    Ok(())
}

/// Streams the tensor's elements into `file`, in row-major order.
pub(super) fn write_values(target: Source, tensor: &Tensor, file: &mut File) -> Result<()> {
    for_each_block(&tensor.gpu().call(target.op), tensor, |block| {
        file.write_all(&block.read_new(target.op)?).map_err(|error| target.error(error))
    })
}

/// Has `write` fill a new file beside the target, and only then renames that to it. If the process dies first,
/// `weights.npy` leaves a visible `weights.npy.Ab12Cd.tmp`.
pub(super) fn replace(target: Source, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let failed = |error| target.error(error);
    let path = follow_links(target.path).map_err(failed)?;
    let old = writable_metadata(&path).map_err(failed)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let prefix = format!("{}.", &name[..name.floor_char_boundary(MAX_NAME_BYTES)]);
    // It gets the default permissions, since tempfile's private ones would hide it from other users.
    let mut new = tempfile::Builder::new()
        .prefix(&prefix)
        .suffix(".tmp")
        .make_in(path.parent().unwrap_or(&path), |path| File::create_new(path))
        .map_err(|error| {
            target.error(format_args!("no new file can be made in its folder: {}", error.kind()))
        })?;
    if let Some(old) = old {
        #[cfg(unix)]
        keep_owners(new.as_file(), &old);
        new.as_file().set_permissions(old.permissions()).map_err(failed)?;
    }
    write(new.as_file_mut())?;
    new.as_file().sync_all().map_err(failed)?;
    new.persist(path).map(drop).map_err(|error| failed(error.error))
}

/// Where symbolic links lead, whether or not a file is there yet. A loop of them is an error.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    if path.try_exists()? {
        return fs::canonicalize(path);
    }
    match fs::read_link(path) {
        Ok(link) => follow_links(&path.with_file_name(link)),
        Err(_) => std::path::absolute(path),
    }
}

/// The old file's metadata, if it exists. A rename checks only the folder's permission, so this checks the file's.
fn writable_metadata(path: &Path) -> io::Result<Option<Metadata>> {
    let Ok(metadata) = fs::metadata(path) else { return Ok(None) };
    if !metadata.is_file() || metadata.permissions().readonly() {
        return Err(io::Error::other("it exists, and is not a writable file"));
    }
    File::options().write(true).open(path).map(|_| Some(metadata))
}

/// Gives `new` the old file's group and owner, each as far as this process may.
#[cfg(unix)]
fn keep_owners(new: &File, old: &Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};
    _ = fchown(new, None, Some(old.gid()));
    _ = fchown(new, Some(old.uid()), None);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn midway_the_old_file_is_whole_beside_a_temporary_that_is_named_after_it() {
        let folder = tempfile::tempdir().unwrap();
        let [path, link] = ["a.npy", "link"].map(|name| folder.path().join(name));
        fs::write(&path, "old").and_then(|()| fs::hard_link(&path, &link)).unwrap();
        let midway = |file: &mut File| {
            file.write_all(b"new").unwrap();
            let entries = folder.path().read_dir().unwrap();
            let mut names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
            assert!(names.any(|name| name.starts_with("a.npy.") && name.ends_with(".tmp")));
            assert_eq!(fs::read(&path).unwrap(), b"old");
            Ok(())
        };
        replace(Source::new("test", &path), midway).unwrap();
        assert_eq!([path, link].map(|name| fs::read(name).unwrap()), [b"new", b"old"]);
    }
}
