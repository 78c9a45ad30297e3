//! Buffers that the host can map, kept for reuse.
//!
//! wgpu's `write_buffer` would allocate on every call, and loses the device if that fails.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use wgpu::{BufferUsages, MapMode};

use crate::device::{Device, Fault};
use crate::lock::lock;
use crate::parallel::{Until, in_parallel, most_threads};

const MAX_IDLE_BYTES: u64 = 192 << 20;
const MAX_IDLE_BUFFERS: usize = 512;
const MIN_BYTES: u64 = 4 << 10;
/// A smaller part of a host copy is not worth starting a thread for.
const MIN_BYTES_PER_THREAD: usize = 2 << 20;
const HOST_PAGE_BYTES: usize = 4096;

pub(crate) struct StagingPool {
    device: Device,
    /// The idle buffers, oldest first. Upload buffers stay mapped while they are here, and download buffers do not.
    idle: Mutex<Vec<(MapMode, wgpu::Buffer)>>,
}

/// A staging buffer in use. It goes back to its pool if it is dropped while mapped.
pub(crate) struct Staging {
    pub buffer: wgpu::Buffer,
    pub mode: MapMode,
    mapped: AtomicBool,
    pool: Arc<StagingPool>,
}

impl StagingPool {
    pub fn new(device: Device) -> Self {
        Self { device, idle: Mutex::default() }
    }

    pub fn take(self: &Arc<Self>, mode: MapMode, bytes: u64) -> Result<Staging, Fault> {
        let size = bytes.max(MIN_BYTES).next_power_of_two();
        let mut idle = lock(&self.idle);
        let found = idle.iter().rposition(|(kind, buffer)| *kind == mode && buffer.size() == size);
        let found = found.map(|index| idle.remove(index).1);
        drop(idle);
        let usage = match mode {
            MapMode::Write => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            MapMode::Read => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        };
        let create = || self.device.buffer("widetile staging", size, usage).map(|(buffer, _)| buffer);
        let buffer = found.map_or_else(create, Ok)?;
        Ok(Staging { buffer, mode, mapped: false.into(), pool: self.clone() })
    }

    pub fn trim(&self) {
        lock(&self.idle).clear();
    }

    fn keep(&self, mode: MapMode, buffer: wgpu::Buffer) {
        let mut idle = lock(&self.idle);
        idle.push((mode, buffer));
        while idle.len() > MAX_IDLE_BUFFERS
            || idle.iter().map(|(_, buffer)| buffer.size()).sum::<u64>() > MAX_IDLE_BYTES
        {
            idle.remove(0);
        }
    }
}

/// Writes `data` at the start of a buffer that is mapped for writing, and unmaps it.
pub(crate) fn fill_and_unmap(device: &Device, buffer: &wgpu::Buffer, data: &[u8]) -> Result<(), Fault> {
    device.guarded(|| {
        let padded = (data.len() as u64).next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT);
        let mut view = buffer.get_mapped_range_mut(..padded).map_err(Fault::other)?;
        let mut rest = view.slice(..data.len());
        let parts = data
            .chunks(bytes_per_thread(data.len()))
            .filter_map(|part| Some((rest.split_off(..part.len())?, part)));
        in_parallel(parts, Until::WorkIsDone, |(mut target, part)| target.copy_from_slice(part));
        drop(view);
        buffer.unmap();
        Ok(())
    })?
}

/// The bytes that each thread takes of a host copy. One thread cannot keep up with the bus.
pub(crate) fn bytes_per_thread(bytes: usize) -> usize {
    bytes.div_ceil(most_threads()).max(MIN_BYTES_PER_THREAD).next_multiple_of(HOST_PAGE_BYTES)
}

impl Staging {
    /// Records that the `map_async` which followed the buffer's submission has succeeded.
    pub fn set_mapped(&self) {
        self.mapped.store(true, Ordering::Release);
    }

    pub fn read<T>(&self, bytes: u64, reader: impl FnOnce(&[u8]) -> T) -> Result<T, Fault> {
        let view = self.pool.device.guarded(|| self.buffer.get_mapped_range(..bytes))?;
        Ok(reader(&view.map_err(Fault::other)?))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let reusable = *self.mapped.get_mut()
            && (self.mode == MapMode::Write || self.pool.device.guarded(|| self.buffer.unmap()).is_ok());
        if reusable {
            self.pool.keep(self.mode, self.buffer.clone());
        }
    }
}
