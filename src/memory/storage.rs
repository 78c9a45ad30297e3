//! The memory behind a tensor.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::health::Health;
use super::loans::Loans;
use super::page::Page;
use super::pool::{Allocation, Pool};
use crate::Result;
use crate::device::{Moment, WIDEST_ACCESS};
use crate::lock::lock;
use crate::plan::Space;

/// Where one device's storages come from, and go back to.
pub(crate) struct Memory {
    pub pool: Pool,
    pub loans: Mutex<Loans<Storage>>,
}

/// A list of pages. All but the last have one size, so a tensor may be larger than any buffer.
pub(crate) struct Storage {
    memory: Arc<Memory>,
    pub pages: SmallVec<[Arc<Page>; 1]>,
    pub page_size: u64,
    /// The bytes that views may address. Our own last page is padded beyond them.
    pub bytes: u64,
    pub health: Health,
    /// Whether the widest access around any element stays in its buffer. Only a caller's may not.
    pub is_padded: bool,
    charged: u64,
    /// Whether a caller holds these buffers too. They then never enter the pool.
    lent: AtomicBool,
}

impl Storage {
    /// With an empty `allocation` it can be planned on, but not run on.
    pub fn new(memory: &Arc<Memory>, bytes: u64, allocation: Allocation) -> Arc<Self> {
        Arc::new(Self {
            memory: memory.clone(),
            pages: allocation.pages,
            page_size: memory.pool.page_size,
            bytes,
            health: Health::new(bytes),
            is_padded: true,
            charged: allocation.charged,
            lent: false.into(),
        })
    }

    /// One like this but of `bytes`, which can only be planned on.
    pub fn imagined(&self, bytes: u64) -> Arc<Self> {
        let (memory, health, pages) = (self.memory.clone(), self.health.clone(), SmallVec::new());
        let is_padded = self.page_size != Space::UNPAGED || bytes.is_multiple_of(WIDEST_ACCESS);
        Arc::new(Self { memory, pages, bytes, health, is_padded, charged: 0, lent: false.into(), ..*self })
    }

    /// The storage for a caller's buffer.
    pub fn wrap(memory: &Arc<Memory>, buffer: &wgpu::Buffer) -> Arc<Self> {
        let mut loans = lock(&memory.loans);
        if let Some(storage) = loans.storage_of(buffer) {
            return storage;
        }
        let storage = Arc::new(Self {
            memory: memory.clone(),
            pages: [Page::foreign(buffer.clone())].into(),
            page_size: Space::UNPAGED,
            bytes: buffer.size(),
            health: loans.health_of(buffer).unwrap_or_else(|| Health::new(buffer.size() / 4 * 4)),
            is_padded: buffer.size().is_multiple_of(WIDEST_ACCESS),
            charged: 0,
            lent: true.into(),
        });
        loans.add(&storage, &storage.pages, &storage.health);
        storage
    }

    /// Records that a caller is about to be given these buffers.
    pub fn lend(self: &Arc<Self>) {
        let mut loans = lock(&self.memory.loans);
        if !self.lent.swap(true, Ordering::Relaxed) {
            loans.add(self, &self.pages, &self.health);
        }
    }

    pub fn is_lent(&self) -> bool {
        self.lent.load(Ordering::Relaxed)
    }

    /// Whether any buffer may belong to both.
    pub fn shares_memory_with(&self, other: &Self) -> bool {
        self.health.is(&other.health)
    }

    /// An error if the device is lost, or if work on this storage is already known to have failed.
    pub fn check(&self, op: &'static str) -> Result<()> {
        self.memory.pool.device.check_usable(op)?;
        self.check_unspoiled(op)
    }

    pub fn check_unspoiled(&self, op: &'static str) -> Result<()> {
        self.health.contents().fault_at(Moment::now()).map_or(Ok(()), |fault| Err(fault.during(op)))
    }

    /// Whether the copy engine may be used on it. A caller's buffer needs only to be bindable.
    pub fn allows(&self, usage: wgpu::BufferUsages) -> bool {
        self.pages.last().is_none_or(|page| page.buffer.usage().contains(usage))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let (lent, Memory { pool, loans }) = (self.is_lent(), &*self.memory);
        if lent {
            lock(loans).remove(&self.pages);
            pool.bind_groups.forget();
        }
        pool.release(self.charged, self.pages.drain(..).filter(|_| !lent));
    }
}
