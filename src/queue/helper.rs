//! Helper threads, which do the blocking waits of async calls so that the executor's thread need not.
//!
//! NVIDIA's Linux driver can deadlock if a device is dropped while a thread that used it is exiting. So each of our
//! threads has exited before the caller can drop its `Gpu`, or is joined by that drop.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, JoinHandle};

use futures_intrusive::channel::shared::oneshot_channel;

use crate::device::check_outside_callback;
use crate::lock::lock;
use crate::{Error, Result};

/// The future that waits for a job owns it, so that dropping the future cancels work that has not begun.
type Job = Mutex<Option<Box<dyn FnOnce() + Send>>>;

/// The one thread that does a device's async waiting. The first async call that must wait starts it.
#[derive(Default)]
pub(crate) struct Helper(Mutex<Option<Running>>);

type Running = (mpsc::Sender<Weak<Job>>, JoinHandle<()>);

impl Helper {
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

    /// Runs `work`, which waits for the device, on the helper thread, after the jobs that are already queued there.
    pub async fn run<T: Send + 'static>(
        &self,
        op: &'static str,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // The check for callbacks is per thread, so the helper could not tell that a callback is waiting for it.
        check_outside_callback(op)?;
        // An executor may poll on the thread that wakes it, which is the helper, and might then block it.
        if lock(&self.0).as_ref().is_some_and(|(_, thread)| is_current(thread)) {
            return work();
        }
        let (sender, receiver) = oneshot_channel();
        let job: Arc<Job> = Arc::new(Mutex::new(Some(Box::new(move || drop(sender.send(work()))))));
        self.send(&job, op)?;
        receiver.receive().await.unwrap_or(Err(panicked(op)))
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

/// Runs `work`, which may take seconds, on a thread of its own, which has exited by the time this resolves.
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
