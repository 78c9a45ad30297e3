//! The pool of pages, and the memory budget.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use smallvec::SmallVec;
use wgpu::BufferUsages;

use super::device::Fault;
use super::page::Page;
use super::{Call, Gpu, lock};
use crate::{Error, Result};

/// More than any device holds. A larger budget counts as this, so that an absurd request is still
/// refused at once, and not planned or granted page by page.
const MAX_BUDGET: u64 = 1 << 42;
/// The pool may always grow to this, since small tensors come in many sizes and cost little.
const MIN_POOL_BOUND: u64 = 16 << 20;

/// A [`Gpu`]'s memory at one moment, in bytes. Staging for transfers is bounded apart from this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// Held by tensors and scratch. Buffers that you wrapped are not counted.
    pub in_use: u64,
    /// Freed, and kept for the next allocation of that size. With `in_use`, it stays within twice the
    /// most that has been in use since the last [`Gpu::trim`], or 16 MiB if that is more.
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
    /// The most in use before any release since the last trim.
    peak: u64,
}

impl Pool {
    pub fn new(budget: u64) -> Self {
        Self { usage: MemoryUsage { in_use: 0, pooled: 0, budget }, idle: BTreeMap::new(), clock: 0, peak: 0 }
    }

    /// Takes `charged` bytes off the books, and keeps `pages`.
    pub fn release(&mut self, charged: u64, pages: impl IntoIterator<Item = Arc<Page>>) {
        self.peak = self.peak.max(self.usage.in_use);
        self.usage.in_use -= charged;
        for page in pages {
            self.clock += 1;
            self.usage.pooled += page.size;
            self.idle.entry(page.size).or_default().push_back((self.clock, page));
        }
    }

    fn limit(&self) -> u64 {
        self.usage.budget.min(MAX_BUDGET)
    }

    fn take(&mut self, size: u64) -> Option<Arc<Page>> {
        loop {
            let (_, page) = self.idle.get_mut(&size)?.pop_back()?;
            self.usage.pooled -= size;
            // A browser may have said by now that it could not make this one.
            if page.made.fault().is_none() {
                return Some(page);
            }
        }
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

        let mut books = lock(pool);
        let (in_use, budget) = (books.usage.in_use, books.limit());
        let refused = || Error::OutOfMemory { op: self.op, requested: bytes, in_use, budget };
        let Some(room) = budget.checked_sub(in_use + charged) else {
            drop(books);
            if charged <= budget {
                self.gpu.shrink_pool(0);
            }
            return Err(refused());
        };
        books.usage.in_use += charged;
        let pages = (0..whole).map_while(|_| books.take(page)).collect();
        let mut allocation = Allocation { pages, charged, mapped: Vec::new() };
        let last = (tail > 0).then(|| (tail, books.take(tail)));
        let (crowded, peak) = (books.usage.pooled > room, books.peak.max(in_use + charged));
        drop(books);

        let missing = whole - allocation.pages.len() as u64;
        // Only new pages add to the total, so this is the one place that has to bound it.
        if missing > 0 || matches!(last, Some((_, None))) {
            let spare = (2 * peak).max(MIN_POOL_BOUND) - (in_use + charged);
            self.gpu.shrink_pool(spare.min(room).min(budget / 4));
            if crowded {
                self.gpu.settle();
            }
        }
        for (size, found) in (0..missing).map(|_| (page, None)).chain(last) {
            if found.is_none() && map {
                allocation.mapped.push(allocation.pages.len());
            }
            match found.map_or_else(|| self.gpu.new_page(size, map), Ok) {
                Ok(page) => allocation.pages.push(page),
                Err(fault) => {
                    drop(allocation);
                    // What was never had does not count towards the peak.
                    lock(pool).usage.in_use -= charged;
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
    /// on a software adapter, and 4 GiB elsewhere. A budget above 4 TiB acts as 4 TiB.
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
        lock(&self.0.pool).peak = 0;
        self.shrink_pool(0);
        self.settle();
        self.0.staging.trim();
        self.check_usable("trim")
    }

    /// The most bytes that any tensor could have.
    pub(crate) fn largest_tensor(&self) -> u64 {
        lock(&self.0.pool).limit()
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
        buffer.map(Page::own)
    }
}
