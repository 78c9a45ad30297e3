//! The pool of pages, and the memory budget.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;
use wgpu::BufferUsages;

use super::bind_groups::BindGroups;
use super::page::Page;
use crate::device::{Device, Fault};
use crate::lock::lock;
use crate::{Error, Result};

/// More than any device holds. A larger budget counts as this, so that an absurd request is still
/// refused at once, and not planned or granted page by page.
const MAX_BUDGET: u64 = 1 << 42;
/// The pool may always grow to this many bytes, since small tensors come in many sizes and cost little.
const MIN_POOL_BOUND: u64 = 16 << 20;
/// Every page's size is a multiple of this, so that tiny tensors all share one size class.
const MIN_PAGE_BYTES: u64 = 256;

/// A [`Gpu`](crate::Gpu)'s memory at one moment, in bytes. Staging for transfers is bounded apart from this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// Held by tensors and scratch. Buffers that you wrapped are not counted.
    pub in_use: u64,
    /// Freed, and kept for the next allocation of that size. With `in_use`, it stays within twice the
    /// most that has been in use since the last [`Gpu::trim`](crate::Gpu::trim), or 16 MiB if that is more.
    pub pooled: u64,
    /// The most that `in_use` may reach.
    pub budget: u64,
}

/// Freed pages, kept because making a large buffer takes far longer than an op on it.
///
/// A page can be handed out again while queued work still uses it: all work runs in queue order.
pub(crate) struct Pool {
    pub device: Device,
    pub page_size: u64,
    pub bind_groups: Arc<BindGroups>,
    state: Mutex<PoolState>,
    /// The budget, up to `MAX_BUDGET`. It is set under the lock, and may be read without.
    limit: AtomicU64,
}

struct PoolState {
    usage: MemoryUsage,
    /// The idle pages by size, oldest first. Each has the value of `clock` when it was freed.
    idle: BTreeMap<u64, VecDeque<(u64, Arc<Page>)>>,
    clock: u64,
    /// The most bytes that were in use at any release since the last trim.
    peak: u64,
}

impl PoolState {
    fn new(budget: u64) -> Self {
        Self { usage: MemoryUsage { in_use: 0, pooled: 0, budget }, idle: BTreeMap::new(), clock: 0, peak: 0 }
    }

    /// Counts `charged` bytes as no longer in use, and keeps `pages` for reuse.
    fn release(&mut self, charged: u64, pages: impl IntoIterator<Item = Arc<Page>>) {
        self.peak = self.peak.max(self.usage.in_use);
        self.usage.in_use -= charged;
        for page in pages {
            self.clock += 1;
            self.usage.pooled += page.size;
            self.idle.entry(page.size).or_default().push_back((self.clock, page));
        }
    }

    fn take(&mut self, size: u64) -> Option<Arc<Page>> {
        loop {
            let (_, page) = self.idle.get_mut(&size)?.pop_back()?;
            self.usage.pooled -= size;
            // A browser may have reported by now that it could not create this page.
            if page.creation_error.fault().is_none() {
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
pub(crate) struct Allocation {
    pub pages: SmallVec<[Arc<Page>; 1]>,
    pub charged: u64,
    pub mapped: Vec<usize>,
}

/// How a storage's last page is sized.
#[derive(Clone, Copy)]
pub(crate) enum Fit {
    /// One of eight sizes per power of two, so that near sizes share pages and waste at most an eighth.
    SizeClass,
    Exact,
}

impl Fit {
    fn page_bytes(self, bytes: u64) -> u64 {
        let step = if let Self::SizeClass = self { bytes.next_power_of_two() / 16 } else { 0 };
        bytes.next_multiple_of(step.max(MIN_PAGE_BYTES))
    }
}

impl Pool {
    pub fn new(device: Device, page_size: u64, budget: u64) -> Self {
        Self {
            device,
            page_size,
            bind_groups: Arc::default(),
            state: Mutex::new(PoolState::new(budget)),
            limit: budget.min(MAX_BUDGET).into(),
        }
    }

    /// Uninitialised pages for `bytes`. With `map`, new pages come mapped for writing. `drain` waits for queued work,
    /// which frees the buffers that only that work still holds.
    pub fn allocate(
        &self,
        bytes: u64,
        fit: Fit,
        map: bool,
        op: &'static str,
        drain: &dyn Fn(),
    ) -> Result<Allocation> {
        let page = self.page_size;
        let (whole, tail) = (bytes / page, fit.page_bytes(bytes % page));
        let charged = whole * page + tail;

        let mut state = lock(&self.state);
        let (in_use, budget) = (state.usage.in_use, self.largest_tensor());
        let refused = || Error::OutOfMemory { op, requested: bytes, in_use, budget };
        let Some(room) = budget.checked_sub(in_use + charged) else {
            drop(state);
            if charged <= budget {
                self.shrink(0);
            }
            return Err(refused());
        };
        state.usage.in_use += charged;
        let pages = (0..whole).map_while(|_| state.take(page)).collect();
        let mut allocation = Allocation { pages, charged, mapped: Vec::new() };
        let last = (tail > 0).then(|| (tail, state.take(tail)));
        let (is_over_budget, peak) = (state.usage.pooled > room, state.peak.max(in_use + charged));
        drop(state);

        let missing = whole - allocation.pages.len() as u64;
        // Only new pages add to the total, so this is the one place that has to bound it.
        if missing > 0 || matches!(last, Some((_, None))) {
            let spare = (2 * peak).max(MIN_POOL_BOUND) - (in_use + charged);
            self.shrink(spare.min(room).min(budget / 4));
            if is_over_budget {
                drain();
            }
        }
        for (size, found) in (0..missing).map(|_| (page, None)).chain(last) {
            if found.is_none() && map {
                allocation.mapped.push(allocation.pages.len());
            }
            match found.map_or_else(|| self.new_page(size, map, drain), Ok) {
                Ok(page) => allocation.pages.push(page),
                Err(fault) => {
                    drop(allocation);
                    // This bypasses `release`, since a failed allocation must not count towards the peak.
                    lock(&self.state).usage.in_use -= charged;
                    self.bind_groups.forget();
                    let is_refusal = matches!(fault, Fault::OutOfMemory);
                    return Err(if is_refusal { refused() } else { fault.during(op) });
                }
            }
        }
        Ok(allocation)
    }

    pub fn release(&self, charged: u64, pages: impl IntoIterator<Item = Arc<Page>>) {
        lock(&self.state).release(charged, pages);
    }

    pub fn usage(&self) -> MemoryUsage {
        lock(&self.state).usage
    }

    pub fn set_budget(&self, bytes: u64) {
        let mut state = lock(&self.state);
        state.usage.budget = bytes;
        self.limit.store(bytes.min(MAX_BUDGET), Ordering::Relaxed);
        let room = bytes.saturating_sub(state.usage.in_use);
        drop(state);
        self.shrink(room);
    }

    /// Drops every idle page, and forgets the peak.
    pub fn trim(&self) {
        lock(&self.state).peak = 0;
        self.shrink(0);
    }

    /// The most bytes that any tensor could have.
    pub fn largest_tensor(&self) -> u64 {
        self.limit.load(Ordering::Relaxed)
    }

    fn shrink(&self, keep: u64) {
        if lock(&self.state).shrink(keep) {
            self.bind_groups.forget();
        }
    }

    fn new_page(&self, size: u64, map: bool, drain: &dyn Fn()) -> Result<Arc<Page>, Fault> {
        let mut usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        usage.set(BufferUsages::MAP_WRITE, map);
        let create = || self.device.buffer("widetile page", size, usage);
        let buffer = create().or_else(|_| {
            self.shrink(0);
            drain();
            create()
        });
        buffer.map(Page::own)
    }
}
