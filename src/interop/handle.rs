//! One shard of a model, whose header has been parsed and whose tensors are read later.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

use super::file::Source;
use crate::Result;
use crate::lock::lock;

/// The most shards that are kept open. A process may have as few as 256 file handles.
const MAX_OPEN_SHARDS: usize = 32;

pub(super) enum Handle {
    Open(Mutex<File>),
    /// The file is reopened for each load, by an absolute path in case the working directory changes. Its parsed
    /// header is trusted while its length and modification time still match `version`.
    Closed {
        path: PathBuf,
        version: (u64, Option<SystemTime>),
    },
}

fn version_of(file: &File) -> io::Result<(u64, Option<SystemTime>)> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

impl Handle {
    /// For the shard that has this `index` in its model.
    pub fn new(source: Source, file: File, index: usize) -> Result<Self> {
        if index < MAX_OPEN_SHARDS {
            return Ok(Self::Open(Mutex::new(file)));
        }
        let failed = |error| source.error(error);
        Ok(Self::Closed {
            path: std::path::absolute(source.path).map_err(failed)?,
            version: version_of(&file).map_err(failed)?,
        })
    }

    /// Gives `read` the file, positioned at byte `start`.
    pub fn read_at<T>(&self, source: Source, start: u64, read: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let failed = |error| source.error(error);
        let from_start =
            |mut file: &File| file.seek(SeekFrom::Start(start)).map_err(failed).and_then(|_| read(file));
        let (path, version) = match self {
            Self::Open(file) => return from_start(&lock(file)),
            Self::Closed { path, version } => (path, version),
        };
        let file = File::open(path).map_err(failed)?;
        if version_of(&file).map_err(failed)? != *version {
            return Err(source.error("the shard has changed since the model was opened; open it again"));
        }
        from_start(&file)
    }
}
