//! wgpu's device, with its errors as values.
//!
//! wgpu panics on an error that nobody catches, and a borrowed device's handlers are not ours to
//! replace. So each call that can fail runs inside error scopes, and a loss is seen by asking.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use wgpu::ErrorFilter;

use crate::Error;

/// What went wrong on the device, before it is tied to a public call.
#[derive(Clone, Debug)]
pub(super) enum Fault {
    Lost,
    OutOfMemory,
    Other(Arc<str>),
}

impl Fault {
    pub fn other(cause: impl ToString) -> Self {
        Self::Other(cause.to_string().into())
    }

    pub fn during(&self, op: &'static str) -> Error {
        match self {
            Self::Lost => Error::DeviceLost { op },
            Self::OutOfMemory => Error::WorkFailed { op, cause: "the device ran out of memory".into() },
            Self::Other(cause) => Error::WorkFailed { op, cause: cause.to_string() },
        }
    }
}

thread_local! {
    static IN_CALLBACKS: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside one of our submissions or polls. wgpu runs the caller's callbacks
/// there, when the queue may be locked and our own callbacks may be waiting their turn.
pub(super) fn is_in_callback() -> bool {
    IN_CALLBACKS.get()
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
pub(super) struct Device {
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
}

impl Device {
    /// Runs `work`, and catches the errors that it raises on this thread.
    pub fn guarded<T>(&self, work: impl FnOnce() -> T) -> Result<T, Fault> {
        let [internal, invalid, memory] =
            [ErrorFilter::Internal, ErrorFilter::Validation, ErrorFilter::OutOfMemory]
                .map(|filter| self.raw.push_error_scope(filter));
        let value = work();
        // Native scopes answer at once. A browser's do not, and there a missing completion mark
        // reports the failure instead.
        let errors = [memory, invalid, internal].map(|scope| {
            match pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(error) => error,
                Poll::Pending => None,
            }
        });
        self.check_alive()?;
        match errors.into_iter().flatten().next() {
            None => Ok(value),
            Some(wgpu::Error::OutOfMemory { .. }) => Err(Fault::OutOfMemory),
            Some(error) => Err(Fault::other(error)),
        }
    }

    pub fn buffer(&self, label: &str, size: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer, Fault> {
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        let descriptor = wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation };
        self.guarded(|| self.raw.create_buffer(&descriptor))
    }
}

// These go through wgpu-core, because `wgpu::Device::poll` panics on a lost device.
#[cfg(not(target_family = "wasm"))]
impl Device {
    pub fn check_alive(&self) -> Result<(), Fault> {
        if self.raw.as_core().is_none_or(|device| device.is_valid()) { Ok(()) } else { Err(Fault::Lost) }
    }

    /// Returns the index that [`Self::poll`] waits by.
    pub fn submit(&self, commands: wgpu::CommandBuffer) -> Result<Option<u64>, Fault> {
        let submit = || self.queue.as_core()?.submit(&[commands.as_core()?]);
        let mut index = None;
        match self.guarded(|| index = running_callbacks(submit)) {
            // The submission was accepted, so this was raised by one of the caller's callbacks.
            Err(Fault::Other(cause)) if index.is_some() => log::error!("in a wgpu callback: {cause}"),
            outcome => outcome?,
        }
        Ok(index)
    }

    /// Runs the callbacks of finished work, after waiting for the submission `index` if given.
    pub fn poll(&self, index: Option<u64>) {
        use wgpu::wgt::PollType;
        let wait = |_| PollType::Wait { submission_index: index, timeout: None };
        let poll = || self.raw.as_core().map(|device| device.poll(index.map_or(PollType::Poll, wait)));
        if let Some(Err(error)) = running_callbacks(poll) {
            // The device is now marked as lost, which is how callers learn of this.
            log::warn!("polling the device failed: {error}");
        }
    }
}

// A browser runs callbacks from its own event loop, and shows a loss as a failed mapping.
#[cfg(target_family = "wasm")]
impl Device {
    pub fn check_alive(&self) -> Result<(), Fault> {
        Ok(())
    }

    pub fn submit(&self, commands: wgpu::CommandBuffer) -> Result<Option<u64>, Fault> {
        self.guarded(|| self.queue.submit([commands])).map(|_| None)
    }

    pub fn poll(&self, _index: Option<u64>) {}
}
