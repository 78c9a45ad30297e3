//! wgpu's device, with its errors as values.
//!
//! wgpu panics on an error that nobody catches, and a borrowed device's handlers are not ours to replace. So each
//! call that can fail runs inside error scopes, and then checks whether the device is lost.

use std::cell::Cell;
use std::sync::Arc;
#[cfg(target_family = "wasm")]
use std::sync::atomic::{AtomicBool, Ordering};

use wgpu::ErrorFilter;

use super::async_error::AsyncError;
use super::fault::Fault;
use crate::{Error, Result};

pub(crate) const CAN_BLOCK: bool = cfg!(not(target_family = "wasm"));

pub(crate) fn check_can_block(op: &'static str) -> Result<()> {
    if CAN_BLOCK { Ok(()) } else { Err(Error::CannotWait { op }) }
}

thread_local! {
    static IN_CALLBACKS: Cell<bool> = const { Cell::new(false) };
}

/// Refuses a call from inside one of our submissions or polls. wgpu runs the caller's callbacks
/// there, when the queue may be locked and our own callbacks may be waiting their turn.
pub(crate) fn check_outside_callback(op: &'static str) -> Result<()> {
    if IN_CALLBACKS.get() { Err(Error::InCallback { op }) } else { Ok(()) }
}

#[cfg(not(target_family = "wasm"))]
fn running_callbacks<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IN_CALLBACKS.set(self.0);
        }
    }
    let _restore = Restore(IN_CALLBACKS.replace(true));
    work()
}

#[derive(Clone)]
pub(crate) struct Device {
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    /// The wgpu-core device, cached because every call asks it whether the device is lost.
    #[cfg(not(target_family = "wasm"))]
    core: Option<Arc<wgpu::wgc::device::Device>>,
    #[cfg(target_family = "wasm")]
    is_lost: Arc<AtomicBool>,
}

impl Device {
    /// Every public call makes this check before it touches the queue.
    pub fn check_usable(&self, op: &'static str) -> Result<()> {
        check_outside_callback(op)?;
        self.check_alive().map_err(|fault| fault.during(op))
    }

    /// Runs `work`, and catches the errors that it raises on this thread. In a browser they are only logged.
    pub fn guarded<T>(&self, work: impl FnOnce() -> T) -> Result<T, Fault> {
        self.guarded_with_async_error(work, |fault| fault).map(|(value, _)| value)
    }

    /// [`Self::guarded`], which also returns a browser's asynchronous error. `explain` adds context to a fault.
    pub fn guarded_with_async_error<T>(
        &self,
        work: impl FnOnce() -> T,
        explain: impl FnOnce(Fault) -> Fault + 'static,
    ) -> Result<(T, AsyncError), Fault> {
        let [internal, invalid, memory] =
            [ErrorFilter::Internal, ErrorFilter::Validation, ErrorFilter::OutOfMemory]
                .map(|filter| self.raw.push_error_scope(filter));
        let value = work();
        let [memory, invalid, internal] = [memory, invalid, internal].map(wgpu::ErrorScopeGuard::pop);
        self.check_alive()?;
        let fault = async { memory.await.or(invalid.await).or(internal.await).map(Fault::of).map(explain) };
        Ok((value, Self::scope_outcome(fault)?))
    }

    pub fn buffer(
        &self,
        label: &str,
        size: u64,
        usage: wgpu::BufferUsages,
    ) -> Result<(wgpu::Buffer, AsyncError), Fault> {
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        let descriptor = wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation };
        self.guarded_with_async_error(|| self.raw.create_buffer(&descriptor), |fault| fault)
    }
}

// These go through wgpu-core, because `wgpu::Device::poll` panics on a lost device.
#[cfg(not(target_family = "wasm"))]
impl Device {
    /// `None` if the queue is another device's.
    pub fn new(raw: wgpu::Device, queue: wgpu::Queue) -> Option<Self> {
        let own = raw.as_core().and_then(|device| device.get_queue());
        let is_own = own.as_ref().map(Arc::as_ptr) == queue.as_core().as_ref().map(Arc::as_ptr);
        is_own.then_some(Self { core: raw.as_core(), raw, queue })
    }

    fn scope_outcome(fault: impl Future<Output = Option<Fault>>) -> Result<AsyncError, Fault> {
        use std::task::{Context, Poll, Waker};
        match std::pin::pin!(fault).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(fault)) => Err(fault),
            _ => Ok(AsyncError::default()),
        }
    }

    pub fn check_alive(&self) -> Result<(), Fault> {
        if self.core.as_ref().is_none_or(|device| device.is_valid()) { Ok(()) } else { Err(Fault::Lost) }
    }

    /// Returns the submission index, which [`Self::poll`] can wait for.
    pub fn submit(&self, commands: wgpu::CommandBuffer) -> Result<(Option<u64>, AsyncError), Fault> {
        let submit = || self.queue.as_core()?.submit(&[commands.as_core()?]);
        let mut index = None;
        match self.guarded(|| index = running_callbacks(submit)) {
            // The submission was accepted, so this was raised by one of the caller's callbacks.
            Err(Fault::Other(cause)) if index.is_some() => log::error!("in a wgpu callback: {cause}"),
            outcome => outcome?,
        }
        Ok((index, AsyncError::default()))
    }

    /// Runs the callbacks of finished work, after waiting for the submission `index` if given.
    pub fn poll(&self, index: Option<u64>) {
        use wgpu::wgt::PollType;
        let wait = |_| PollType::Wait { submission_index: index, timeout: None };
        let poll = || self.core.as_ref().map(|device| device.poll(index.map_or(PollType::Poll, wait)));
        if let Some(Err(error)) = running_callbacks(poll) {
            // The device is now marked as lost, which is how callers learn of this.
            log::warn!("polling the device failed: {error}");
        }
    }
}

// A browser runs callbacks from its own event loop.
#[cfg(target_family = "wasm")]
impl Device {
    pub fn new(raw: wgpu::Device, queue: wgpu::Queue) -> Option<Self> {
        if raw.as_webgpu().map(|device| device.queue()).as_ref() != queue.as_webgpu() {
            return None;
        }
        // In a browser this adds a listener, and replaces none of the caller's.
        let is_lost = Arc::new(AtomicBool::new(false));
        let listener = is_lost.clone();
        raw.set_device_lost_callback(move |_, _| listener.store(true, Ordering::Relaxed));
        Some(Self { raw, queue, is_lost })
    }

    fn scope_outcome(fault: impl Future<Output = Option<Fault>> + 'static) -> Result<AsyncError, Fault> {
        Ok(AsyncError::from_future(fault))
    }

    pub fn check_alive(&self) -> Result<(), Fault> {
        if self.is_lost.load(Ordering::Relaxed) { Err(Fault::Lost) } else { Ok(()) }
    }

    pub fn submit(&self, commands: wgpu::CommandBuffer) -> Result<(Option<u64>, AsyncError), Fault> {
        self.guarded_with_async_error(|| self.queue.submit([commands]), |fault| fault)
            .map(|(_, error)| (None, error))
    }

    pub fn poll(&self, _index: Option<u64>) {}
}
