//! Turns a batch into one submission that proves its own completion.
//!
//! wgpu reports a failed Metal command buffer as a success. A submission is up to three of those:
//! copies in, one pass, and copies out. The last command of each hands the batch's number on to the
//! next, and the host believes the batch only if that number comes back.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_intrusive::sync::ManualResetEvent;
use smallvec::SmallVec;
use wgpu::{BufferUsages, MapMode};

use super::device::{Device, Fault};
use super::pipelines::{Pipeline, Pipelines};
use super::pool::Page;
use super::staging::{Staging, StagingPool, fill_and_unmap};

/// The buffer that holds the parameters of one batch's dispatches.
pub(super) const UNIFORM_BYTES: u64 = 64 << 10;
/// The most that one dispatch's parameters take.
pub(super) const MAX_PARAMS_BYTES: u64 = 1536;
/// The most bytes in one staging buffer, and about the most that one batch stages.
pub(super) const MAX_STAGED_BYTES: u64 = 16 << 20;
const MAX_COPIES: usize = 32;
const MAX_CACHED_BINDINGS: usize = 1024;

/// A range of bytes in a page.
#[derive(Clone)]
pub(super) struct Span {
    pub page: Arc<Page>,
    pub offset: u64,
    pub size: u64,
}

pub(super) struct Dispatch {
    pub pipeline: Arc<Pipeline>,
    pub spans: SmallVec<[Span; 4]>,
    pub grid: [u32; 2],
}

pub(super) enum Work<'a> {
    Upload(Arc<Staging>, Span),
    /// A dispatch and its parameters.
    Dispatch(Dispatch, &'a [u32]),
    Download(Arc<Staging>, Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    CopiesIn,
    Pass,
    CopiesOut,
}

#[derive(Default)]
pub(super) struct Batch {
    uploads: Vec<(Arc<Staging>, Span)>,
    /// Each with the byte offset of its parameters.
    dispatches: Vec<(Dispatch, u32)>,
    downloads: Vec<(Arc<Staging>, Span)>,
    /// Word 0 is kept for the completion mark.
    params: Vec<u32>,
    staged_bytes: u64,
}

impl Batch {
    /// A batch runs its stages in a fixed order, so work of an earlier stage starts a new batch.
    pub fn has_room_for(&self, work: &Work) -> bool {
        let can_stage =
            self.staged_bytes < MAX_STAGED_BYTES && self.uploads.len() + self.downloads.len() < MAX_COPIES;
        match work {
            Work::Upload(..) => can_stage && self.dispatches.is_empty() && self.downloads.is_empty(),
            Work::Dispatch(..) => {
                self.downloads.is_empty()
                    && 4 * self.params.len() as u64 + 256 + MAX_PARAMS_BYTES <= UNIFORM_BYTES
            }
            Work::Download(..) => can_stage,
        }
    }

    pub fn push(&mut self, work: Work, alignment: usize) {
        match work {
            Work::Upload(staging, span) => {
                self.staged_bytes += span.size;
                self.uploads.push((staging, span));
            }
            Work::Dispatch(dispatch, params) => {
                let offset = (4 * self.params.len()).max(4).next_multiple_of(alignment);
                self.params.resize(offset / 4, 0);
                self.params.extend_from_slice(params);
                self.dispatches.push((dispatch, offset as u32));
            }
            Work::Download(staging, span) => {
                self.staged_bytes += span.size;
                self.downloads.push((staging, span));
            }
        }
    }
}

/// The mappings that follow a submission. They arrive once the device is done with it.
pub(super) struct Arrival {
    missing: AtomicUsize,
    failed: AtomicBool,
    pub event: ManualResetEvent,
}

/// What the host needs to tell how a submission ended.
pub(super) struct Receipt {
    pub index: Option<u64>,
    pub arrival: Arc<Arrival>,
    mark: u32,
    returned_mark: Arc<Staging>,
    stagings: Vec<Arc<Staging>>,
}

impl Receipt {
    pub fn has_arrived(&self) -> bool {
        self.arrival.missing.load(Ordering::Acquire) == 0
    }

    pub fn check(self) -> Result<(), Fault> {
        if self.arrival.failed.load(Ordering::Acquire) {
            return Err(Fault::other("a staging buffer could not be mapped"));
        }
        self.stagings.iter().for_each(|staging| staging.set_mapped());
        match self.returned_mark.read(4, |bytes| bytes == self.mark.to_le_bytes())? {
            true => Ok(()),
            false => Err(Fault::other("the device did not finish it; the system may have stopped it")),
        }
    }
}

type BindingKey = (u32, SmallVec<[[u64; 3]; 4]>);

pub(super) struct Encoder {
    device: Device,
    staging: Arc<StagingPool>,
    pub alignment: usize,
    uniforms: wgpu::Buffer,
    uniforms_group: wgpu::BindGroup,
    marker: Dispatch,
    bindings: HashMap<BindingKey, wgpu::BindGroup>,
    /// A stage to leave out of the next submission, as a failing Metal device would.
    #[cfg(test)]
    pub dropped: Option<Stage>,
}

impl Encoder {
    pub fn new(device: Device, staging: Arc<StagingPool>, pipelines: &Pipelines) -> Result<Self, Fault> {
        let copies = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let uniforms = device.buffer("widetile parameters", UNIFORM_BYTES, BufferUsages::UNIFORM | copies)?;
        let mark = Page::new(device.buffer("widetile mark", 4, BufferUsages::STORAGE | copies)?);
        let layout = &pipelines.uniforms_layout;
        let uniforms_group =
            device.guarded(|| bind_group(&device, layout, [(&uniforms, 0, MAX_PARAMS_BYTES)]))?;
        let spans = [Span { page: mark, offset: 0, size: 4 }].into_iter().collect();
        Ok(Self {
            alignment: device.raw.limits().min_uniform_buffer_offset_alignment as usize,
            marker: Dispatch { pipeline: pipelines.marker()?, spans, grid: [1, 1] },
            device,
            staging,
            uniforms,
            uniforms_group,
            bindings: HashMap::new(),
            #[cfg(test)]
            dropped: None,
        })
    }

    pub fn forget_bindings(&mut self) {
        self.bindings.clear();
    }

    #[cfg(test)]
    pub fn cached_bindings(&self) -> usize {
        self.bindings.len()
    }

    pub fn submit(&mut self, mut batch: Batch, serial: u64) -> Result<Receipt, Fault> {
        // The top bit keeps a mark apart from the zeros of a buffer that nothing wrote.
        let mark = serial as u32 | 1 << 31;
        batch.params.resize(batch.params.len().max(1), 0);
        batch.params[0] = mark;
        let params = Arc::new(self.staging.take(MapMode::Write, 4 * batch.params.len() as u64)?);
        fill_and_unmap(&self.device, &params.buffer, bytemuck::cast_slice(&batch.params))?;
        let returned_mark = Arc::new(self.staging.take(MapMode::Read, 4)?);

        let device = self.device.clone();
        let commands = device.guarded(|| self.encode(&batch, &params, &returned_mark));
        let index = commands.and_then(|commands| device.submit(commands));
        // A bind group that failed to build must not be used again.
        let index = index.inspect_err(|_| self.forget_bindings())?;

        let copies = batch.uploads.into_iter().chain(batch.downloads).map(|(staging, _)| staging);
        let stagings: Vec<_> = copies.chain([params, returned_mark.clone()]).collect();
        let arrival = device.guarded(|| map_all(&stagings))?;
        Ok(Receipt { index, arrival, mark, returned_mark, stagings })
    }

    fn encode(&mut self, batch: &Batch, params: &Staging, returned_mark: &Staging) -> wgpu::CommandBuffer {
        #[cfg(test)]
        let dropped = self.dropped.take();
        #[cfg(not(test))]
        let dropped = None;
        let runs = |stage: Stage| dropped != Some(stage);

        let params_bytes = 4 * batch.params.len() as u64;
        let mut encoder = self.device.raw.create_command_encoder(&Default::default());
        if runs(Stage::CopiesIn) {
            for (staging, Span { page, offset, size }) in &batch.uploads {
                encoder.copy_buffer_to_buffer(&staging.buffer, 0, &page.buffer, *offset, *size);
            }
            encoder.copy_buffer_to_buffer(&params.buffer, 0, &self.uniforms, 0, params_bytes);
        }
        if runs(Stage::Pass) && !batch.dispatches.is_empty() {
            self.encode_pass(&mut encoder, batch);
        }
        if runs(Stage::CopiesOut) {
            for (staging, Span { page, offset, size }) in &batch.downloads {
                encoder.copy_buffer_to_buffer(&page.buffer, *offset, &staging.buffer, 0, *size);
            }
            let mark =
                if batch.dispatches.is_empty() { &self.uniforms } else { &self.marker.spans[0].page.buffer };
            encoder.copy_buffer_to_buffer(mark, 0, &returned_mark.buffer, 0, 4);
            // If the next batch's parameters never arrive, zeros make its kernels do nothing,
            // where these would send them out of their bindings.
            encoder.clear_buffer(&self.uniforms, 0, Some(params_bytes));
        }
        encoder.finish()
    }

    fn encode_pass(&mut self, encoder: &mut wgpu::CommandEncoder, batch: &Batch) {
        if self.bindings.len() > MAX_CACHED_BINDINGS {
            self.forget_bindings();
        }
        let mut pass = encoder.begin_compute_pass(&Default::default());
        let dispatches = batch.dispatches.iter().map(|(dispatch, offset)| (dispatch, *offset));
        for (Dispatch { pipeline, spans, grid }, offset) in dispatches.chain([(&self.marker, 0)]) {
            let key = (
                pipeline.writable,
                spans.iter().map(|span| [span.page.id, span.offset, span.size]).collect(),
            );
            let group = self.bindings.entry(key).or_insert_with(|| {
                let ranges = spans.iter().map(|span| (&span.page.buffer, span.offset, span.size));
                bind_group(&self.device, &pipeline.layout, ranges)
            });
            pass.set_pipeline(&pipeline.raw);
            pass.set_bind_group(0, &self.uniforms_group, &[offset]);
            pass.set_bind_group(1, &*group, &[]);
            pass.dispatch_workgroups(grid[0], grid[1], 1);
        }
    }
}

fn bind_group<'a>(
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

fn map_all(stagings: &[Arc<Staging>]) -> Arc<Arrival> {
    let arrival = Arc::new(Arrival {
        missing: stagings.len().into(),
        failed: false.into(),
        event: ManualResetEvent::new(false),
    });
    for staging in stagings {
        let arrival = arrival.clone();
        staging.buffer.map_async(staging.mode, .., move |outcome| {
            arrival.failed.fetch_or(outcome.is_err(), Ordering::AcqRel);
            if arrival.missing.fetch_sub(1, Ordering::AcqRel) == 1 {
                arrival.event.set();
            }
        });
    }
    arrival
}
