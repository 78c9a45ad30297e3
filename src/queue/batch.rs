//! The work of one submission, as plain data.

use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::device::{AsyncError, MAX_PARAMS_BYTES, UNIFORM_BYTES};
use crate::kernel::Pipeline;
use crate::memory::{Page, Span, Staging};

/// The most bytes in one staging buffer, and about the most that one batch stages.
pub(crate) const MAX_STAGED_BYTES: u64 = 16 << 20;
/// The most uploads and downloads in one batch, each of which holds a staging buffer.
const MAX_COPIES: usize = 32;
/// The most dispatches in one batch. The device may have to wait while they are all encoded.
const MAX_DISPATCHES: usize = 256;
/// The most bytes that a batch reads back: its completion mark, and a report for each dispatch that checks indices.
pub(crate) const RETURNED_BYTES: u64 = 4 << 10;
/// The bytes that the mark and each report take.
pub(crate) const REPORT_BYTES: u64 = 16;

#[derive(Clone)]
pub(crate) struct Dispatch {
    pub pipeline: Arc<Pipeline>,
    pub spans: SmallVec<[Span; 4]>,
    pub grid: [u32; 2],
    /// If the dispatch checks indices, the word of its parameters that receives the offset of its report.
    pub report_word: Option<u16>,
    /// The bind group of `spans`, if it was made beforehand. Otherwise it comes from the cache.
    pub group: Option<wgpu::BindGroup>,
    /// If the dispatch is timed, where its start is written. Its end follows that.
    pub timestamps: Option<(wgpu::QuerySet, u32)>,
}

impl Dispatch {
    pub fn new(pipeline: Arc<Pipeline>, spans: SmallVec<[Span; 4]>, grid: [u32; 2]) -> Self {
        Self { pipeline, spans, grid, report_word: None, group: None, timestamps: None }
    }
}

/// A dispatch on its way through the queue. A program shares its own, which spares each run copying them.
pub(crate) enum Queued {
    Own(Dispatch),
    Shared(Arc<Dispatch>),
}

impl Deref for Queued {
    type Target = Dispatch;

    fn deref(&self) -> &Dispatch {
        match self {
            Self::Own(dispatch) => dispatch,
            Self::Shared(dispatch) => dispatch,
        }
    }
}

pub(crate) enum Work<'a> {
    /// Zeros for bytes that no earlier work has touched.
    Clear(Span),
    Upload(Arc<Staging>, Span),
    /// A dispatch and its parameters.
    Dispatch(Queued, &'a [u32]),
    Download(Arc<Staging>, Span),
}

impl Work<'_> {
    /// A page that must be zero-initialised further before this work, and up to which byte.
    pub fn unfilled(&self) -> Option<(&Arc<Page>, u64)> {
        let is_unfilled = |(page, end): &(&Arc<Page>, u64)| page.filled() < *end;
        // A copy is small, and its cost covers whatever wgpu fills for it in a caller's buffer.
        let is_ours = |(page, _): &(&Arc<Page>, u64)| !page.is_foreign;
        match self {
            Self::Clear(_) => None,
            Self::Upload(_, span) => Some((&span.page, span.offset)).filter(is_unfilled).filter(is_ours),
            Self::Dispatch(dispatch, _) => {
                dispatch.spans.iter().map(|span| (&span.page, span.end())).find(is_unfilled)
            }
            Self::Download(_, span) => Some((&span.page, span.end())).filter(is_unfilled).filter(is_ours),
        }
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    pub clears: Vec<Span>,
    pub uploads: Vec<(Arc<Staging>, Span)>,
    /// Each dispatch has the byte offset of its parameters.
    pub dispatches: Vec<(Queued, u32)>,
    pub downloads: Vec<(Arc<Staging>, Span)>,
    /// Word 0 is kept for the completion mark.
    pub params: Vec<u32>,
    pub reports: u64,
    staged_bytes: u64,
}

impl Batch {
    /// Empties the batch. Its lists keep their capacity for the next one.
    pub fn clear(&mut self) {
        let Self { clears, uploads, dispatches, downloads, params, reports, staged_bytes } = self;
        clears.clear();
        uploads.clear();
        dispatches.clear();
        downloads.clear();
        params.clear();
        (*reports, *staged_bytes) = (0, 0);
    }

    /// A batch runs its stages in a fixed order, so work of an earlier stage starts a new batch.
    pub fn has_room_for(&self, work: &Work, alignment: usize) -> bool {
        let can_stage =
            self.staged_bytes < MAX_STAGED_BYTES && self.uploads.len() + self.downloads.len() < MAX_COPIES;
        match work {
            // A clear may run before the rest of the batch, none of which touches its bytes.
            Work::Clear(_) => true,
            Work::Upload(..) => can_stage && self.dispatches.is_empty() && self.downloads.is_empty(),
            Work::Dispatch(dispatch, _) => {
                // Apple's GPUs take timestamps only at the ends of a pass, so a timed dispatch has a pass to itself.
                let can_follow =
                    |(first, _): &(Queued, u32)| first.timestamps.is_none() && dispatch.timestamps.is_none();
                self.downloads.is_empty()
                    && self.dispatches.first().is_none_or(can_follow)
                    && self.dispatches.len() < MAX_DISPATCHES
                    && self.next_offset(alignment) as u64 + MAX_PARAMS_BYTES <= UNIFORM_BYTES
                    && self.returned_bytes() < RETURNED_BYTES
            }
            Work::Download(..) => can_stage,
        }
    }

    /// Where the next dispatch's parameters would begin, in bytes.
    fn next_offset(&self, alignment: usize) -> usize {
        (4 * self.params.len()).max(4).next_multiple_of(alignment)
    }

    pub fn returned_bytes(&self) -> u64 {
        (1 + self.reports) * REPORT_BYTES
    }

    /// The errors that a browser may report for creating the batch's pipelines and pages.
    pub fn async_errors(&self) -> impl Iterator<Item = &AsyncError> {
        let dispatches = || self.dispatches.iter().map(|(dispatch, _)| dispatch);
        let copied = self.uploads.iter().chain(&self.downloads).map(|(_, span)| span);
        let spans = dispatches().flat_map(|dispatch| &dispatch.spans).chain(copied);
        dispatches()
            .map(|dispatch| &dispatch.pipeline.build_error)
            .chain(spans.map(|span| &span.page.creation_error))
    }

    pub fn push(&mut self, work: Work, alignment: usize) {
        match work {
            Work::Clear(span) => self.clears.push(span),
            Work::Upload(staging, span) => {
                span.note_filled();
                self.staged_bytes += span.size;
                self.uploads.push((staging, span));
            }
            Work::Dispatch(dispatch, params) => {
                // Calls on tensors of one shape often have the same parameters, which are then bound only once.
                let last = self.dispatches.last().map(|(_, offset)| *offset as usize);
                let same =
                    last.filter(|last| dispatch.report_word.is_none() && self.params[last / 4..] == *params);
                let offset = same.unwrap_or_else(|| {
                    let offset = self.next_offset(alignment);
                    self.params.resize(offset / 4, 0);
                    self.params.extend_from_slice(params);
                    offset
                });
                if let Some(word) = dispatch.report_word {
                    self.params[offset / 4 + usize::from(word)] = self.returned_bytes() as u32 / 4;
                    self.reports += 1;
                }
                self.dispatches.push((dispatch, offset as u32));
            }
            Work::Download(staging, span) => {
                self.staged_bytes += span.size;
                self.downloads.push((staging, span));
            }
        }
    }
}
