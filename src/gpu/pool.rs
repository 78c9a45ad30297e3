//! Pages, their pool and the memory budget.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;
use wgpu::BufferUsages;

use super::device::Fault;
use super::{Call, Gpu, lock};
use crate::{Error, Result};

/// One wgpu buffer of a storage.
pub(crate) struct Page {
    /// Never used twice, so that it can key a cache.
    pub id: u64,
    pub size: u64,
    pub buffer: wgpu::Buffer,
}

impl Page {
    pub(super) fn new(buffer: wgpu::Buffer) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), size: buffer.size(), buffer })
    }
}

/// A [`Gpu`]'s memory at one moment, in bytes. Staging for transfers is bounded apart from this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// Held by tensors and scratch. Buffers that you wrapped are not counted.
    pub in_use: u64,
    /// Freed, and kept for the next allocation of that size.
    pub pooled: u64,
    /// The most that `in_use` may reach.
    pub budget: u64,
}

/// Freed pages, kept because making a large buffer takes far longer than an op on it.
///
/// A page can be handed out again while queued work still uses it: all work runs in queue order.
pub(super) struct Pool {
    usage: MemoryUsage,
    /// By size, each with the time that it was freed, oldest first.
    idle: BTreeMap<u64, VecDeque<(u64, Arc<Page>)>>,
    clock: u64,
}

impl Pool {
    pub fn new(budget: u64) -> Self {
        Self { usage: MemoryUsage { in_use: 0, pooled: 0, budget }, idle: BTreeMap::new(), clock: 0 }
    }

    /// Takes `charged` bytes off the books, and keeps `pages`.
    pub fn release(&mut self, charged: u64, pages: impl IntoIterator<Item = Arc<Page>>) {
        self.usage.in_use -= charged;
        for page in pages {
            self.clock += 1;
            self.usage.pooled += page.size;
            self.idle.entry(page.size).or_default().push_back((self.clock, page));
        }
    }

    fn take(&mut self, size: u64) -> Option<Arc<Page>> {
        let (_, page) = self.idle.get_mut(&size)?.pop_back()?;
        self.usage.pooled -= size;
        Some(page)
    }

    /// Drops the oldest pages until at most `keep` bytes are left. Returns whether it dropped any.
    fn shrink(&mut self, keep: u64) -> bool {
        let before = self.usage.pooled;
        while self.usage.pooled > keep {
            let queues = self.idle.values_mut().filter(|pages| !pages.is_empty());
            let Some((_, page)) = queues.min_by_key(|pages| pages[0].0).and_then(VecDeque::pop_front) else {
                break;
            };
            self.usage.pooled -= page.size;
        }
        self.usage.pooled < before
    }
}

/// The pages of a new storage. `mapped` lists those that were made open for the host to write.
#[derive(Default)]
pub(super) struct Allocation {
    pub pages: SmallVec<[Arc<Page>; 1]>,
    pub charged: u64,
    pub mapped: Vec<usize>,
}

/// Eight sizes to each power of two, so that near sizes share pages and waste at most an eighth.
fn size_class(bytes: u64) -> u64 {
    match bytes {
        0 => 0,
        _ => bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(256)),
    }
}

impl Call<'_> {
    /// Pages for `bytes`, with any contents. With `map`, new pages come mapped for writing.
    pub(super) fn allocate(&self, bytes: u64, map: bool) -> Result<Allocation> {
        let (pool, page) = (&self.gpu.0.pool, self.profile.page);
        let (whole, tail) = (bytes / page, size_class(bytes % page));
        let charged = whole * page + tail;
        let sizes = || (0..whole).map(|_| page).chain((tail > 0).then_some(tail));

        let mut books = lock(pool);
        let usage = books.usage;
        let refused = || Error::OutOfMemory {
            op: self.op,
            requested: bytes,
            in_use: usage.in_use,
            budget: usage.budget,
        };
        let Some(room) = usage.budget.checked_sub(usage.in_use + charged) else {
            drop(books);
            if charged <= usage.budget {
                self.gpu.shrink_pool(0);
            }
            return Err(refused());
        };
        books.usage.in_use += charged;
        let found: SmallVec<[_; 1]> = sizes().map(|size| books.take(size)).collect();
        let crowded = books.usage.pooled > room;
        drop(books);

        if found.iter().any(Option::is_none) {
            self.gpu.shrink_pool(room.min(usage.budget / 4));
            if crowded {
                self.gpu.settle();
            }
        }
        let mut allocation = Allocation { charged, ..Default::default() };
        for (index, (found, size)) in found.into_iter().zip(sizes()).enumerate() {
            if found.is_none() && map {
                allocation.mapped.push(index);
            }
            match found.map_or_else(|| self.gpu.new_page(size, map), Ok) {
                Ok(page) => allocation.pages.push(page),
                Err(fault) => {
                    drop(allocation);
                    lock(pool).release(charged, None);
                    self.gpu.0.queue.forget_bindings();
                    return Err(if matches!(fault, Fault::OutOfMemory) {
                        refused()
                    } else {
                        fault.during(self.op)
                    });
                }
            }
        }
        Ok(allocation)
    }
}

impl Gpu {
    /// The memory in use, the memory pooled, and the budget.
    pub fn memory(&self) -> MemoryUsage {
        lock(&self.0.pool).usage
    }

    /// Sets the most bytes that tensors and scratch may hold. Existing tensors are not touched.
    ///
    /// The default is Metal's recommended working set, Vulkan's largest device-local heap, 16 GiB
    /// on a software adapter, and 4 GiB elsewhere.
    pub fn set_memory_budget(&self, bytes: u64) {
        let mut pool = lock(&self.0.pool);
        pool.usage.budget = bytes;
        let room = bytes.saturating_sub(pool.usage.in_use);
        drop(pool);
        self.shrink_pool(room);
    }

    /// Waits for queued work, then gives the pooled pages and idle staging back to the device.
    ///
    /// # Errors
    /// [`Error::DeviceLost`].
    pub fn trim(&self) -> Result<()> {
        self.check_usable("trim")?;
        self.shrink_pool(0);
        self.settle();
        self.0.staging.trim();
        self.check_usable("trim")
    }

    fn shrink_pool(&self, keep: u64) {
        if lock(&self.0.pool).shrink(keep) {
            self.0.queue.forget_bindings();
        }
    }

    fn new_page(&self, size: u64, map: bool) -> Result<Arc<Page>, Fault> {
        let mut usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        usage.set(BufferUsages::MAP_WRITE, map);
        let create = || self.0.device.buffer("widetile page", size, usage);
        let buffer = create().or_else(|_| {
            self.shrink_pool(0);
            self.settle();
            create()
        });
        buffer.map(Page::new)
    }
}
