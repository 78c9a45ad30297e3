//! The threads that block so that an executor's need not.
//!
//! NVIDIA's Linux driver can deadlock if a device is dropped while a thread that used it is ending.
//! So a thread of ours has ended before the caller can drop its `Gpu`, or is joined by that drop.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, JoinHandle};

use futures_intrusive::channel::shared::oneshot_channel;

use crate::device::check_outside_callback;
use crate::lock::lock;
use crate::{Error, Result};

/// The waiting future owns it, so that dropping the future drops work that has not begun.
type Job = Mutex<Option<Box<dyn FnOnce() + Send>>>;

/// The one thread that does all of a device's waiting, from the first async call that must wait.
#[derive(Default)]
pub(crate) struct Helper(Mutex<Option<Running>>);

type Running = (mpsc::Sender<Weak<Job>>, JoinHandle<()>);

impl Helper {
    fn is_this_thread(&self) -> bool {
        lock(&self.0).as_ref().is_some_and(|(_, thread)| is_current(thread))
    }

    fn send(&self, job: &Arc<Job>, op: &'static str) -> Result<()> {
        let mut running = lock(&self.0);
        let (jobs, _) = match &mut *running {
            Some(running) => running,
            None => {
                let (jobs, inbox) = mpsc::channel::<Weak<Job>>();
                let take = |job: Weak<Job>| lock(&*job.upgrade()?).take();
                // A caller's wgpu callback may panic in a job, which must not end the later ones.
                let run = |job| drop(catch_unwind(AssertUnwindSafe(job)));
                running.insert((jobs, spawn(op, move || inbox.into_iter().filter_map(take).for_each(run))?))
            }
        };
        jobs.send(Arc::downgrade(job)).map_err(|_| panicked(op))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = lock(&self.0).take() {
            drop(jobs);
            // Windows deadlocks on a join in a thread-local's destructor, where a `Gpu` may be dropped.
            if !cfg!(windows) {
                join(thread);
            }
        }
    }
}

impl Helper {
    /// Runs `work`, which waits for the device, on this thread, after the calls that are there already.
    pub async fn run<T: Send + 'static>(
        &self,
        op: &'static str,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // The helper would not know that a callback is waiting for it.
        check_outside_callback(op)?;
        // An executor may poll on the thread that wakes it, and might then block there.
        if self.is_this_thread() {
            return work();
        }
        let (sender, receiver) = oneshot_channel();
        let job: Arc<Job> = Arc::new(Mutex::new(Some(Box::new(move || drop(sender.send(work()))))));
        self.send(&job, op)?;
        receiver.receive().await.unwrap_or(Err(panicked(op)))
    }
}

/// Runs `work`, which may take seconds, on a thread of its own. That has ended when the answer is given.
pub(crate) async fn off_thread<T: Send + 'static>(
    op: &'static str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    check_outside_callback(op)?;
    let (sender, receiver) = oneshot_channel();
    let thread = spawn(op, move || drop(sender.send(work())))?;
    let answer = receiver.receive().await;
    join(thread);
    answer.unwrap_or(Err(panicked(op)))
}

fn spawn(op: &'static str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let spawned = thread::Builder::new().name("widetile".into()).spawn(work);
    spawned.map_err(|error| Error::WorkFailed { op, cause: format!("no thread could be started: {error}") })
}

fn is_current(thread: &JoinHandle<()>) -> bool {
    thread.thread().id() == thread::current().id()
}

fn join(thread: JoinHandle<()>) {
    if !is_current(&thread) {
        drop(thread.join());
    }
}

fn panicked(op: &'static str) -> Error {
    Error::Internal { op, invariant: "a helper thread does not panic" }
}
