//! How the host learns that a submission has ended, and how it ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_intrusive::sync::ManualResetEvent;
use wgpu::MapMode;

use super::batch::REPORT_BYTES;
use crate::device::{Fault, Late};
use crate::memory::Staging;

/// The mappings that follow a submission, which arrive once the device is done with it, and a browser's
/// word on all that went into it.
pub(crate) struct Arrival {
    missing: AtomicUsize,
    failed: AtomicBool,
    mapped: ManualResetEvent,
    /// Causes come before their effects.
    lates: Vec<Late>,
}

impl Arrival {
    pub fn of(stagings: &[Arc<Staging>], lates: Vec<Late>) -> Arc<Self> {
        let mapped = ManualResetEvent::new(false);
        let arrival = Arc::new(Self { missing: stagings.len().into(), failed: false.into(), mapped, lates });
        for staging in stagings {
            let arrival = arrival.clone();
            staging.buffer.map_async(staging.mode, .., move |outcome| {
                arrival.failed.fetch_or(outcome.is_err(), Ordering::AcqRel);
                if arrival.missing.fetch_sub(1, Ordering::AcqRel) == 1 {
                    arrival.mapped.set();
                }
            });
        }
        arrival
    }

    pub async fn wait(&self) {
        self.mapped.wait().await;
        for late in &self.lates {
            late.answered().await;
        }
    }
}

pub(crate) struct Receipt {
    pub index: Option<u64>,
    pub arrival: Arc<Arrival>,
    pub mark: u32,
    pub returned_mark: Arc<Staging>,
    pub returned_bytes: u64,
    pub stagings: Vec<Arc<Staging>>,
}

impl Receipt {
    pub fn has_arrived(&self) -> bool {
        self.arrival.missing.load(Ordering::Acquire) == 0 && self.arrival.lates.iter().all(Late::has_answered)
    }

    /// Whether it holds a download that nobody is left to read.
    pub fn is_abandoned(&self) -> bool {
        self.stagings.iter().any(|staging| staging.mode == MapMode::Read && Arc::strong_count(staging) == 1)
    }

    /// If the batch ran to its end, the bad index of each dispatch that reports, where it met one.
    pub fn check(self) -> Result<Vec<Option<u64>>, Fault> {
        if let Some(fault) = self.arrival.lates.iter().find_map(Late::fault) {
            return Err(fault.clone());
        }
        if self.arrival.failed.load(Ordering::Acquire) {
            return Err(Fault::other(
                "its results could not be mapped. The device may be lost, so open a new Gpu",
            ));
        }
        self.stagings.iter().for_each(|staging| staging.set_mapped());
        let read = |bytes: &[u8]| {
            // A report is a flag, a spare word and the index.
            let words = bytes.chunks(REPORT_BYTES as usize).map(bytemuck::pod_read_unaligned::<[u64; 2]>);
            let reports = words.skip(1).map(|[flag, index]| (flag != 0).then_some(index));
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
