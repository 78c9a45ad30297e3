//! Bind groups, kept for reuse. Each holds its buffers alive, so they are dropped when memory is freed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::page::Span;
use crate::device::Device;
use crate::lock::lock;

const MAX_CACHED: usize = 1024;

/// Which bindings are writable, and each one's page, offset and size.
type Key = (u64, SmallVec<[[u64; 3]; 4]>);

#[derive(Default)]
pub(crate) struct BindGroups {
    cached: Mutex<HashMap<Key, wgpu::BindGroup>>,
    /// Whether the cache must be cleared again after the next submission.
    is_stale: AtomicBool,
}

/// The cache, held for the length of one pass.
pub(crate) struct Cached<'a>(MutexGuard<'a, HashMap<Key, wgpu::BindGroup>>);

impl BindGroups {
    pub fn for_pass(&self) -> Cached<'_> {
        if self.len() > MAX_CACHED {
            self.clear();
        }
        Cached(lock(&self.cached))
    }

    /// Clears the cache now, and again after the next submission, since the open batch may bind freed buffers too.
    pub fn forget(&self) {
        self.is_stale.store(true, Ordering::Relaxed);
        self.clear();
    }

    pub fn after_submission(&self) {
        if self.is_stale.swap(false, Ordering::Relaxed) {
            self.clear();
        }
    }

    pub fn len(&self) -> usize {
        lock(&self.cached).len()
    }

    fn clear(&self) {
        // They are dropped outside the lock, since dropping a buffer's last reference may run a caller's callback.
        let cached = std::mem::take(&mut *lock(&self.cached));
        drop(cached);
    }
}

impl Cached<'_> {
    /// Layouts that agree on `writable`, a bit for each binding, share their groups.
    pub fn get(
        &mut self,
        device: &Device,
        layout: &wgpu::BindGroupLayout,
        writable: u64,
        spans: &[Span],
    ) -> &wgpu::BindGroup {
        let key = (writable, spans.iter().map(Span::key).collect());
        let ranges = spans.iter().map(|span| (&span.page.buffer, span.offset, span.size));
        self.0.entry(key).or_insert_with(|| bind_group(device, layout, ranges))
    }
}

pub(crate) fn bind_group<'a>(
    device: &Device,
    layout: &wgpu::BindGroupLayout,
    ranges: impl IntoIterator<Item = (&'a wgpu::Buffer, u64, u64)>,
) -> wgpu::BindGroup {
    let entry = |(binding, (buffer, offset, size))| wgpu::BindGroupEntry {
        binding,
        resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
            buffer,
            offset,
            size: wgpu::BufferSize::new(size),
        }),
    };
    let entries: SmallVec<[_; 4]> = (0..).zip(ranges).map(entry).collect();
    device.raw.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
}
