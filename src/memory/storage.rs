//! The memory behind a tensor.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::health::Health;
use super::page::Page;
use super::pool::{Allocation, Pool};
use crate::Result;
use crate::device::{Fault, Moment, WIDEST_ACCESS};
use crate::lock::lock;
use crate::plan::Space;

/// Where one device's storages come from, and go back to.
pub(crate) struct Memory {
    pub pool: Pool,
    /// The buffers that the caller holds too. One buffer has one storage, however often it is wrapped, so that
    /// ops can see when their operands share memory.
    pub shared_buffers: Mutex<SharedBuffers>,
}

type SharedBuffers = HashMap<wgpu::Buffer, SharedBuffer>;

pub(crate) struct SharedBuffer {
    /// If the buffer is one page of a larger storage, this is that storage's health.
    health: Health,
    /// The storage that consists of only this buffer, if there is one.
    storage: Weak<Storage>,
    /// How many storages contain the buffer.
    references: usize,
}

/// A list of pages. All but the last have one size, so a tensor may be larger than any buffer.
pub(crate) struct Storage {
    memory: Arc<Memory>,
    /// It is unset only in a [deferred](Self::deferred) storage.
    allocation: OnceLock<Allocation>,
    pub page_size: u64,
    /// The bytes that views may address. Our own last page is padded beyond them.
    pub bytes: u64,
    pub health: Health,
    /// Whether the widest access around any element stays in its buffer. Only a caller's buffer can lack the padding.
    pub is_padded: bool,
    /// Whether a caller holds these buffers too. They then never enter the pool.
    is_shared: AtomicBool,
}

impl Storage {
    /// With an empty `allocation` it can be planned on, but not run on.
    pub fn new(memory: &Arc<Memory>, bytes: u64, allocation: Allocation) -> Arc<Self> {
        Self::own(memory, bytes, allocation.into())
    }

    /// A storage that is made inside `Gpu::record`. It gets pages only if it outlives that.
    pub fn deferred(memory: &Arc<Memory>, bytes: u64) -> Arc<Self> {
        let storage = Self::own(memory, bytes, OnceLock::new());
        storage.health.contents().spoil(&Fault::NotRun);
        storage
    }

    fn own(memory: &Arc<Memory>, bytes: u64, allocation: OnceLock<Allocation>) -> Arc<Self> {
        Arc::new(Self {
            memory: memory.clone(),
            allocation,
            page_size: memory.pool.page_size,
            bytes,
            health: Health::new(bytes),
            is_padded: true,
            is_shared: false.into(),
        })
    }

    pub fn is_deferred(&self) -> bool {
        self.allocation.get().is_none()
    }

    /// Gives a deferred storage the pages that `allocate` returns.
    pub fn materialise(&self, allocate: impl FnOnce() -> Result<Allocation>) -> Result<()> {
        if self.is_deferred() {
            let allocation = allocate()?;
            self.allocation.get_or_init(|| allocation);
        }
        Ok(())
    }

    pub fn pages(&self) -> &[Arc<Page>] {
        self.allocation.get().map_or(&[], |allocation| &allocation.pages)
    }

    /// A storage like this one but of `bytes` and with no pages, so that it can only be planned on.
    pub fn imagined(&self, bytes: u64) -> Arc<Self> {
        let (memory, health) = (self.memory.clone(), self.health.clone());
        let allocation = Allocation::default().into();
        let is_padded = self.page_size != Space::UNPAGED || bytes.is_multiple_of(WIDEST_ACCESS);
        Arc::new(Self { memory, allocation, bytes, health, is_padded, is_shared: false.into(), ..*self })
    }

    /// The storage for a caller's buffer.
    pub fn wrap(memory: &Arc<Memory>, buffer: &wgpu::Buffer) -> Arc<Self> {
        let mut buffers = lock(&memory.shared_buffers);
        let known = buffers.get(buffer);
        if let Some(storage) = known.and_then(|known| known.storage.upgrade()) {
            return storage;
        }
        let storage = Arc::new(Self {
            memory: memory.clone(),
            allocation: Allocation { pages: [Page::foreign(buffer.clone())].into(), ..Default::default() }
                .into(),
            page_size: Space::UNPAGED,
            bytes: buffer.size(),
            health: known.map_or_else(|| Health::new(buffer.size() / 4 * 4), |known| known.health.clone()),
            is_padded: buffer.size().is_multiple_of(WIDEST_ACCESS),
            is_shared: true.into(),
        });
        storage.register(&mut buffers);
        storage
    }

    /// Records that a caller is about to be given these buffers.
    pub fn share(self: &Arc<Self>) {
        let mut buffers = lock(&self.memory.shared_buffers);
        if !self.is_shared.swap(true, Ordering::Relaxed) {
            self.register(&mut buffers);
        }
    }

    #[allow(clippy::mutable_key_type, reason = "a buffer hashes by its identity")]
    fn register(self: &Arc<Self>, buffers: &mut SharedBuffers) {
        for page in self.pages() {
            let new = || SharedBuffer { health: self.health.clone(), storage: Weak::new(), references: 0 };
            let entry = buffers.entry(page.buffer.clone()).or_insert_with(new);
            entry.references += 1;
            if self.pages().len() == 1 {
                entry.storage = Arc::downgrade(self);
            }
        }
    }

    #[allow(clippy::mutable_key_type, reason = "a buffer hashes by its identity")]
    fn unregister(&self, buffers: &mut SharedBuffers) {
        for page in self.pages() {
            match buffers.get_mut(&page.buffer) {
                Some(entry) if entry.references > 1 => entry.references -= 1,
                _ => drop(buffers.remove(&page.buffer)),
            }
        }
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Ordering::Relaxed)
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

    /// Whether its buffers have `usage`. A caller's buffer must be bindable, but it need not allow copies.
    pub fn allows(&self, usage: wgpu::BufferUsages) -> bool {
        self.pages().last().is_none_or(|page| page.buffer.usage().contains(usage))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let (is_shared, Memory { pool, shared_buffers }) = (self.is_shared(), &*self.memory);
        if is_shared {
            self.unregister(&mut lock(shared_buffers));
            pool.bind_groups.forget();
        }
        if let Some(Allocation { charged, pages, .. }) = self.allocation.take() {
            pool.release(charged, pages.into_iter().filter(|_| !is_shared));
        }
    }
}
