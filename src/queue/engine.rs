//! All that belongs to one open device.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::submit::Queue;
use crate::Result;
use crate::device::speeds::Speeds;
use crate::device::{Device, Fault, Profile, Verdicts};
use crate::kernel::Pipelines;
use crate::lock::lock;
use crate::memory::{Fit, Memory, Pool, StagingPool, Storage, default_budget};

pub(crate) struct Engine {
    /// This field comes first, so that its thread has ended before the device is dropped.
    #[cfg(not(target_family = "wasm"))]
    pub(super) helper: super::helper::Helper,
    pub info: wgpu::AdapterInfo,
    pub device: Device,
    pub queue: Queue,
    pub pipelines: Pipelines,
    pub memory: Arc<Memory>,
    pub verdicts: Verdicts,
    pub portable: AtomicBool,
    pub(super) staging: Arc<StagingPool>,
    /// Held while a program's run is queued, so that runs from several threads take turns.
    pub(super) run_turn: Mutex<()>,
    profile: Mutex<Profile>,
}

impl Engine {
    pub fn new(adapter: &wgpu::Adapter, device: Device, profile: Profile) -> Result<Self, Fault> {
        let staging = Arc::new(StagingPool::new(device.clone()));
        let pipelines = Pipelines::new(device.clone(), profile.most_pipelines)?;
        let pool = Pool::new(device.clone(), profile.page, default_budget(adapter, &device.raw));
        let queue = Queue::new(&device, &staging, &pool.bind_groups, &pipelines, &profile)?;
        Ok(Self {
            #[cfg(not(target_family = "wasm"))]
            helper: Default::default(),
            info: adapter.get_info(),
            queue,
            memory: Arc::new(Memory { pool, shared_buffers: Default::default() }),
            verdicts: Verdicts::default(),
            portable: false.into(),
            run_turn: Mutex::default(),
            device,
            pipelines,
            staging,
            profile: Mutex::new(profile),
        })
    }

    /// What ops may use of the device just now.
    pub fn profile(&self) -> Profile {
        let profile = lock(&self.profile).clone();
        if self.portable.load(Ordering::Relaxed) { profile.portable() } else { profile }
    }

    pub fn set_speeds(&self, speeds: Arc<Speeds>) {
        let mut profile = lock(&self.profile);
        *profile = profile.clone().tuned_to(speeds);
        self.queue.set_pass_cost(profile.pass_cost);
    }

    /// Refuses a storage that is larger than the whole budget, with the allocator's own error, before it is planned on.
    pub fn check_possible(&self, bytes: u64, op: &'static str) -> Result<()> {
        let pool = &self.memory.pool;
        if bytes > pool.largest_tensor() {
            pool.allocate(bytes, Fit::Exact, false, op, &|| ()).map(drop)
        } else {
            Ok(())
        }
    }

    /// Submits the open batch, and returns the number of the last one submitted.
    pub fn submit(&self, op: &'static str) -> Result<u64> {
        self.device.check_usable(op).map(|()| self.queue.submit())
    }

    pub fn flush(&self, op: &'static str) -> Result<()> {
        self.submit(op)?;
        self.device.check_usable(op)
    }

    /// Readies `storage` to be given to a caller, and submits the work on it.
    pub fn share(&self, storage: &Arc<Storage>, op: &'static str) -> Result<()> {
        self.check_not_recording(op)?;
        storage.check(op)?;
        // Zero-filling the pages later would wipe what the caller had written to them.
        storage.pages().iter().for_each(|page| self.queue.fill_whole(page));
        storage.share();
        self.queue.submit();
        storage.check(op)
    }
}
