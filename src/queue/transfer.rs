//! Ranges of bytes to and from a storage, through bounded staging.

use std::ops::Range;
use std::sync::Arc;

use wgpu::{COPY_BUFFER_ALIGNMENT as WORD, MapMode};

use super::batch::{MAX_STAGED_BYTES, Work};
use super::call::Call;
use super::effect::{Effect, Written};
use crate::device::Fault;
use crate::memory::{Contents, Span, Staging, Storage, bytes_per_thread, fill_and_unmap};
use crate::parallel::{Until, in_parallel};
use crate::{Element, Error, MemoryUsage, Result};

/// Below this, a staged copy is quicker than mapping a new page.
const MIN_MAPPED_BYTES: usize = 256 << 10;
/// The cost of a byte that crosses the bus, which is some 16 times slower than the device's memory.
const BUS_BYTE_COST: u64 = 16;
/// A chunk is this many bytes short of a power of two, so that rounding it out to words never doubles its buffer.
const CHUNK_SLACK_BYTES: u64 = 256;

/// A range of bytes on its way to the host.
pub(crate) struct Download {
    /// The batch that must retire before [`Self::finish`].
    pub serial: u64,
    staging: Arc<Staging>,
    /// The wanted bytes within the staging, which holds whole words.
    wanted: Range<u64>,
    contents: Contents,
}

impl Call<'_> {
    /// The most bytes that one download may take.
    pub fn chunk_bytes(&self) -> u64 {
        MAX_STAGED_BYTES.min(self.profile.page) - CHUNK_SLACK_BYTES
    }

    /// New storage that holds `data`.
    pub fn upload_new(&self, data: &[u8]) -> Result<Arc<Storage>> {
        // With unified memory the host writes new pages directly, which saves the staged copy.
        let direct = self.profile.mappable_pages && data.len() >= MIN_MAPPED_BYTES;
        let mut allocation = self.allocate(data.len() as u64, direct)?;
        let mapped = std::mem::take(&mut allocation.mapped);
        let page_size = self.profile.page as usize;
        let parts = || data.chunks(page_size).enumerate();
        let filled =
            parts().filter(|(index, _)| mapped.binary_search(index).is_ok()).try_for_each(|(index, part)| {
                fill_and_unmap(&self.engine.device, &allocation.pages[index].buffer, part)
            });
        if filled.is_err() {
            // Some are still mapped, and must not reach the pool.
            allocation.pages.clear();
        }
        let storage = Storage::new(&self.engine.memory, data.len() as u64, allocation);
        filled.map_err(|fault| fault.during(self.op))?;
        for (index, part) in parts().filter(|(index, _)| mapped.binary_search(index).is_err()) {
            self.upload(&storage, index as u64 * self.profile.page, part)?;
        }
        Ok(storage)
    }

    /// Queues `data` into `storage` from byte `start`, which begins a word. Copies move whole
    /// words, so up to three bytes after the data are overwritten too.
    pub fn upload(&self, storage: &Storage, mut start: u64, mut data: &[u8]) -> Result<()> {
        while !data.is_empty() {
            let room = storage.page_size - start % storage.page_size;
            let (part, rest) = data.split_at((data.len() as u64).min(room).min(self.chunk_bytes()) as usize);
            let span = span(storage, start..start + part.len() as u64);
            let staging = self.staging(MapMode::Write, span.size)?;
            fill_and_unmap(&self.engine.device, &staging.buffer, part)
                .map_err(|fault| fault.during(self.op))?;
            let mut effect = Effect::new();
            effect.writes.push(self.written(storage));
            let cost = BUS_BYTE_COST * span.size;
            self.enqueue(Work::Upload(staging, span), cost, effect, storage.is_shared());
            (start, data) = (start + part.len() as u64, rest);
        }
        Ok(())
    }

    /// Queues a download of `bytes`, which lie in one page and are at most a chunk.
    pub fn download(&self, storage: &Storage, bytes: Range<u64>) -> Result<Download> {
        let skipped = bytes.start % WORD;
        let wanted = skipped..skipped + bytes.end - bytes.start;
        let span = span(storage, bytes);
        let staging = self.staging(MapMode::Read, span.size)?;
        let (contents, mut effect) = (Contents::default(), Effect::new());
        effect.reads.push(storage.health.contents());
        effect.writes.push(Written { contents: contents.clone(), is_target: false });
        let cost = BUS_BYTE_COST * span.size;
        let serial = self.enqueue(Work::Download(staging.clone(), span), cost, effect, storage.is_shared());
        Ok(Download { serial, staging, wanted, contents })
    }

    fn staging(&self, mode: MapMode, bytes: u64) -> Result<Arc<Staging>> {
        let take = || self.engine.staging.take(mode, bytes);
        let staging =
            take().or_else(|_| self.engine.trim(self.op).map_err(|_| Fault::Lost).and_then(|()| take()));
        staging.map(Arc::new).map_err(|fault| {
            let Fault::OutOfMemory = fault else { return fault.during(self.op) };
            let MemoryUsage { in_use, budget, .. } = self.engine.memory.pool.usage();
            Error::OutOfMemory { op: self.op, requested: bytes, in_use, budget }
        })
    }
}

/// The whole words around `bytes`.
fn span(storage: &Storage, bytes: Range<u64>) -> Span {
    let start = bytes.start / WORD * WORD;
    Span {
        page: storage.pages()[(start / storage.page_size) as usize].clone(),
        offset: start % storage.page_size,
        size: bytes.end.next_multiple_of(WORD) - start,
    }
}

impl Download {
    /// Copies the bytes to the start of `values`, and returns how many values that filled.
    pub fn finish<T: Element>(self, values: &mut [T], op: &'static str) -> Result<usize> {
        if let Some(fault) = self.contents.lasting_fault() {
            return Err(fault.during(op));
        }
        let Range { start, end } = self.wanted;
        let copied = self.staging.read(end.next_multiple_of(WORD), |bytes| {
            let bytes = &bytes[start as usize..end as usize];
            let (count, each) = (bytes.len() / size_of::<T>(), bytes_per_thread(bytes.len()));
            let parts = values[..count].chunks_mut(each / size_of::<T>()).zip(bytes.chunks(each));
            in_parallel(parts, Until::WorkIsDone, |(values, bytes)| T::fill(values, bytes));
            count
        });
        copied.map_err(|fault| fault.during(op))
    }
}
