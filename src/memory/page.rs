//! One wgpu buffer of a storage, and how much of it wgpu would still zero-initialise.
//!
//! wgpu fills a range with zeros at its first binding, in a command buffer of its own. That work would lie outside
//! our bound on a submission and outside its completion mark. So the queue fills each range first.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::device::AsyncError;

pub(crate) struct Page {
    /// A number that no other page ever has, so that it can key a cache.
    pub id: u64,
    pub size: u64,
    pub buffer: wgpu::Buffer,
    /// Whether a caller created the buffer. Any of its bytes may then hold their data.
    pub is_foreign: bool,
    /// The error that a browser may report for creating the buffer.
    pub creation_error: AsyncError,
    /// Queued work has written all bytes before this one. In our own pages it has touched none after.
    /// It moves only under the queue's lock.
    filled: AtomicU64,
}

/// A range of bytes in a page.
#[derive(Clone)]
pub(crate) struct Span {
    pub page: Arc<Page>,
    pub offset: u64,
    pub size: u64,
}

impl Page {
    pub(crate) fn own((buffer, creation_error): (wgpu::Buffer, AsyncError)) -> Arc<Self> {
        // A mappable page was made mapped, and the host has filled it.
        let is_filled = buffer.usage().contains(wgpu::BufferUsages::MAP_WRITE);
        Self::new(buffer, false, is_filled, creation_error)
    }

    pub(crate) fn foreign(buffer: wgpu::Buffer) -> Arc<Self> {
        Self::new(buffer, true, false, AsyncError::default())
    }

    fn new(buffer: wgpu::Buffer, is_foreign: bool, is_filled: bool, creation_error: AsyncError) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, size) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), buffer.size());
        // A browser does its own filling, whatever we do.
        let filled = if is_filled || cfg!(target_family = "wasm") { size } else { 0 };
        Arc::new(Self { id, size, buffer, is_foreign, creation_error, filled: filled.into() })
    }

    pub(crate) fn filled(&self) -> u64 {
        self.filled.load(Ordering::Relaxed)
    }
}

impl Span {
    pub fn end(&self) -> u64 {
        self.offset + self.size
    }

    /// The span's identity, as a key for the cache of bind groups.
    pub fn key(&self) -> [u64; 3] {
        [self.page.id, self.offset, self.size]
    }

    /// Records that work which writes the whole span has been queued.
    pub fn note_filled(&self) {
        if self.offset <= self.page.filled() {
            self.page.filled.fetch_max(self.end(), Ordering::Relaxed);
        }
    }
}
