//! Saving over a file, so that a failure leaves the old file or the new one whole, and every name for the
//! file still leads to it.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::file::Source;
use crate::Result;

/// Has `write` fill a new file beside the target, and only then puts that in its place.
pub(super) fn replace(target: Source, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let failed = |error| target.error(error);
    let path = follow_links(target.path).map_err(failed)?;
    let old = open_old(&path).map_err(failed)?;
    // Made as any new file is, since a temporary's own permissions would hide it from other users.
    let mut new = tempfile::Builder::new()
        .make_in(path.parent().unwrap_or(&path), |path| File::create_new(path))
        .map_err(|error| {
            target.error(format_args!("no new file can be made in its folder: {}", error.kind()))
        })?;
    let mut to_overwrite = None;
    if let Some((old, metadata)) = old {
        to_overwrite = (!take_after(new.as_file(), &metadata)).then_some(old);
        new.as_file().set_permissions(metadata.permissions()).map_err(failed)?;
    }
    write(new.as_file_mut())?;
    new.as_file().sync_all().map_err(failed)?;
    match to_overwrite {
        Some(old) => copy_over(target, new, old),
        None => new.persist(path).map(drop).map_err(|error| failed(error.error)),
    }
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

/// Renaming asks only the folder's permission, so the file's own is asked by opening it.
fn open_old(path: &Path) -> io::Result<Option<(File, Metadata)>> {
    let Ok(metadata) = fs::metadata(path) else { return Ok(None) };
    if !metadata.is_file() || metadata.permissions().readonly() {
        return Err(io::Error::other("it exists, and is not a writable file"));
    }
    Ok(Some((File::options().write(true).open(path)?, metadata)))
}

/// Gives `new` the old file's owners. Returns false if renaming would lose those, or its other names.
#[cfg(unix)]
fn take_after(new: &File, old: &Metadata) -> bool {
    use std::os::unix::fs::{MetadataExt, fchown};
    old.nlink() == 1 && fchown(new, Some(old.uid()), Some(old.gid())).is_ok()
}

#[cfg(not(unix))]
fn take_after(_new: &File, _old: &Metadata) -> bool {
    true
}

fn copy_over(target: Source, mut new: NamedTempFile<File>, mut old: File) -> Result<()> {
    let mut copy = || {
        new.as_file_mut().rewind()?;
        // If this is cut short, a load then finds the file truncated, and not a mix of two.
        old.set_len(0)?;
        io::copy(new.as_file_mut(), &mut old)?;
        old.sync_all()
    };
    copy().map_err(|error| {
        new.disable_cleanup(true);
        target.error(format_args!(
            "it was left half written ({error}); the new one is whole at {:?}",
            new.path()
        ))
    })
}
