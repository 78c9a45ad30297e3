//! How the host learns that a submission has ended, and how it ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_intrusive::sync::ManualResetEvent;
use wgpu::MapMode;

use super::batch::REPORT_BYTES;
use crate::device::{AsyncError, Fault};
use crate::memory::Staging;

/// Signals that a submission has ended. wgpu has no fences, so this maps the submission's staging buffers, which
/// succeeds only once the device is done with them. In a browser it also waits for the error scopes.
pub(crate) struct Fence {
    /// How many staging buffers have yet to be mapped.
    missing: AtomicUsize,
    failed: AtomicBool,
    mapped: ManualResetEvent,
    /// The errors of all that went into the submission, in order, so that the first is the root cause.
    async_errors: Vec<AsyncError>,
}

impl Fence {
    pub fn of(stagings: &[Arc<Staging>], async_errors: Vec<AsyncError>) -> Arc<Self> {
        let mapped = ManualResetEvent::new(false);
        let fence =
            Arc::new(Self { missing: stagings.len().into(), failed: false.into(), mapped, async_errors });
        for staging in stagings {
            let fence = fence.clone();
            staging.buffer.map_async(staging.mode, .., move |outcome| {
                fence.failed.fetch_or(outcome.is_err(), Ordering::AcqRel);
                if fence.missing.fetch_sub(1, Ordering::AcqRel) == 1 {
                    fence.mapped.set();
                }
            });
        }
        fence
    }

    pub async fn wait(&self) {
        self.mapped.wait().await;
        for error in &self.async_errors {
            error.resolved().await;
        }
    }
}

/// What the host needs in order to wait for a submission, and to check that its completion mark came back.
pub(crate) struct Receipt {
    pub index: Option<u64>,
    pub fence: Arc<Fence>,
    pub mark: u32,
    pub returned_mark: Arc<Staging>,
    pub returned_bytes: u64,
    pub stagings: Vec<Arc<Staging>>,
}

impl Receipt {
    pub fn is_signalled(&self) -> bool {
        self.fence.missing.load(Ordering::Acquire) == 0
            && self.fence.async_errors.iter().all(AsyncError::is_resolved)
    }

    /// Whether it holds a download that nobody is left to read.
    pub fn is_abandoned(&self) -> bool {
        self.stagings.iter().any(|staging| staging.mode == MapMode::Read && Arc::strong_count(staging) == 1)
    }

    /// Checks that the batch ran to its end. For each dispatch that checks indices, returns any bad one and the
    /// length of its axis.
    pub fn check(self) -> Result<Vec<Option<(i128, u64)>>, Fault> {
        if let Some(fault) = self.fence.async_errors.iter().find_map(AsyncError::fault) {
            return Err(fault.clone());
        }
        if self.fence.failed.load(Ordering::Acquire) {
            let cause = "its results could not be mapped. The device may be lost, so open a new Gpu";
            return Err(Fault::other(cause));
        }
        self.stagings.iter().for_each(|staging| staging.set_mapped());
        let read = |bytes: &[u8]| {
            let words = bytes.chunks(REPORT_BYTES as usize).map(bytemuck::pod_read_unaligned::<[u64; 2]>);
            let reports = words.skip(1).map(bad_index);
            (bytes[..4] == self.mark.to_le_bytes()).then(|| reports.collect())
        };
        self.returned_mark.read(self.returned_bytes, read)?.ok_or_else(|| {
            Fault::other(
                "the device did not finish it. The system may have stopped it, and may ignore all later work, \
                 so open a new Gpu",
            )
        })
    }
}

/// Reads what `wgsl/common/report.wgsl` wrote.
fn bad_index([index, flags_and_len]: [u64; 2]) -> Option<(i128, u64)> {
    const IS_BAD: u64 = 1 << 63;
    const IS_SIGNED: u64 = 1 << 62;
    let index = if flags_and_len & IS_SIGNED == 0 { index.into() } else { (index as i64).into() };
    (flags_and_len & IS_BAD != 0).then_some((index, flags_and_len % IS_SIGNED))
}
