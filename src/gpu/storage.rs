//! The memory behind a tensor, and whether it can be believed.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::device::Fault;
use super::page::Page;
use super::pool::Allocation;
use super::{Call, Gpu, Mode, lock};
use crate::plan::Space;
use crate::{DType, Result};

/// Whether a storage's contents can be believed. The queue holds this, and not the storage, so
/// that a dropped tensor's pages go back to the pool at once.
#[derive(Clone, Default)]
pub(super) struct Health(Arc<Record>);

#[derive(Default)]
struct Record {
    /// Set for good when work that the storage depends on has failed.
    fault: OnceLock<Fault>,
    writes: AtomicU64,
}

impl Health {
    pub fn fault(&self) -> Option<&Fault> {
        self.0.fault.get()
    }

    /// The first fault is the one kept.
    pub fn spoil(&self, fault: &Fault) {
        self.0.fault.get_or_init(|| fault.clone());
    }

    /// How many pieces of work that write the storage have been queued.
    pub fn writes(&self) -> u64 {
        self.0.writes.load(Ordering::Relaxed)
    }

    pub fn count_write(&self) {
        self.0.writes.fetch_add(1, Ordering::Relaxed);
    }
}

/// A list of pages. All but the last have one size, so a tensor may be larger than any buffer.
pub(crate) struct Storage {
    pub gpu: Gpu,
    pub pages: SmallVec<[Arc<Page>; 1]>,
    pub page_size: u64,
    /// The bytes that views may address. Our own last page is padded beyond them.
    pub bytes: u64,
    pub(super) health: Health,
    charged: u64,
    /// Whether a caller holds these buffers too. They then never enter the pool.
    lent: AtomicBool,
}

impl Storage {
    /// New storage with any contents. A call that only plans gets one with no pages, unless it
    /// could never be had.
    pub fn new(call: &Call, bytes: u64) -> Result<Arc<Self>> {
        call.gpu.check_usable(call.op)?;
        let allocation =
            if matches!(call.mode, Mode::Run | Mode::Reserve) || bytes > call.gpu.largest_tensor() {
                call.allocate(bytes, false)?
            } else {
                Allocation::default()
            };
        Ok(Self::from_pages(call, bytes, allocation))
    }

    pub(super) fn from_pages(call: &Call, bytes: u64, allocation: Allocation) -> Arc<Self> {
        Arc::new(Self {
            gpu: call.gpu.clone(),
            pages: allocation.pages,
            page_size: call.profile.page,
            bytes,
            health: Health::default(),
            charged: allocation.charged,
            lent: false.into(),
        })
    }

    /// The storage for a caller's buffer.
    pub fn wrap(gpu: &Gpu, buffer: &wgpu::Buffer) -> Arc<Self> {
        let mut loans = lock(&gpu.0.loans);
        if let Some(storage) = loans.storage_of(buffer) {
            return storage;
        }
        let storage = Arc::new(Self {
            gpu: gpu.clone(),
            pages: [Page::foreign(buffer.clone())].into(),
            page_size: Space::UNPAGED,
            bytes: buffer.size(),
            health: loans.health_of(buffer).unwrap_or_default(),
            charged: 0,
            lent: true.into(),
        });
        loans.add(&storage);
        storage
    }

    /// Records that a caller is about to be given these buffers, and submits the work on them.
    pub fn lend(self: &Arc<Self>, op: &'static str) -> Result<()> {
        self.check(op)?;
        // Filling them later would wipe what the caller had written.
        self.pages.iter().for_each(|page| self.gpu.0.queue.fill_whole(page));
        let mut loans = lock(&self.gpu.0.loans);
        if !self.lent.swap(true, Ordering::Relaxed) {
            loans.add(self);
        }
        drop(loans);
        self.gpu.0.queue.submit();
        self.check(op)
    }

    pub fn is_lent(&self) -> bool {
        self.lent.load(Ordering::Relaxed)
    }

    /// Whether any buffer may belong to both.
    pub fn shares_memory_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.health.0, &other.health.0)
    }

    /// An error if the device is lost, or if work on this storage is already known to have failed.
    pub fn check(&self, op: &'static str) -> Result<()> {
        self.gpu.check_usable(op)?;
        self.check_unspoiled(op)
    }

    pub fn check_unspoiled(&self, op: &'static str) -> Result<()> {
        self.health.fault().map_or(Ok(()), |fault| Err(fault.during(op)))
    }

    pub fn space(&self, call: &Call, dtype: DType) -> Space {
        Space {
            element: dtype.bytes(),
            page: self.page_size,
            window: call.profile.window,
            align: call.profile.align,
        }
    }

    /// Whether the widest access around any element stays in its buffer. Only a caller's may not.
    pub fn is_padded(&self) -> bool {
        self.pages.last().is_none_or(|page| page.size.is_multiple_of(32))
    }

    /// Whether the copy engine may be used on it. A caller's buffer needs only to be bindable.
    pub fn allows(&self, usage: wgpu::BufferUsages) -> bool {
        self.pages.last().is_none_or(|page| page.buffer.usage().contains(usage))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let lent = self.is_lent();
        if lent {
            lock(&self.gpu.0.loans).remove(self);
            self.gpu.0.queue.forget_bindings();
        }
        lock(&self.gpu.0.pool).release(self.charged, self.pages.drain(..).filter(|_| !lent));
    }
}
