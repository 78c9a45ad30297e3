//! Turns a batch into one submission that proves its own completion.
//!
//! wgpu reports a failed Metal command buffer as a success. A submission is up to five of those. Three
//! are ours: clears and copies in, one pass, and copies out. The last command of each hands the batch's
//! number on to the next, and the host believes the batch only if that number comes back. The other two
//! are wgpu's, and `memory/page.rs` tells how they are kept empty.

use std::sync::Arc;

use smallvec::smallvec;
use wgpu::{BufferUsages, MapMode};

use super::batch::{Batch, Dispatch, REPORT_BYTES, RETURNED_BYTES};
use super::receipt::{Fence, Receipt};
use crate::device::{Device, Fault, MAX_PARAMS_BYTES, UNIFORM_BYTES};
use crate::kernel::Pipelines;
use crate::memory::{BindGroups, Page, Span, Staging, StagingPool, bind_group, fill_and_unmap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    CopiesIn,
    Pass,
    CopiesOut,
}

pub(crate) struct Encoder {
    device: Device,
    staging: Arc<StagingPool>,
    pub alignment: usize,
    uniforms: Arc<Page>,
    uniforms_group: wgpu::BindGroup,
    marker: Dispatch,
    bind_groups: Arc<BindGroups>,
    /// A stage to leave out of the next submission, as a failing Metal device would.
    #[cfg(test)]
    pub dropped: Option<Stage>,
    #[cfg(test)]
    pub log: Vec<crate::tests::Touched>,
}

impl Encoder {
    pub fn new(
        device: Device,
        staging: Arc<StagingPool>,
        bind_groups: Arc<BindGroups>,
        pipelines: &Pipelines,
    ) -> Result<Self, Fault> {
        let copies = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let page = |label, size, usage| device.buffer(label, size, usage | copies).map(Page::own);
        let uniforms = page("widetile parameters", UNIFORM_BYTES, BufferUsages::UNIFORM)?;
        let mark = page("widetile mark and reports", RETURNED_BYTES, BufferUsages::STORAGE)?;
        let layout = &pipelines.uniforms_layout;
        let uniforms_group =
            device.guarded(|| bind_group(&device, layout, [(&uniforms.buffer, 0, MAX_PARAMS_BYTES)]))?;
        let pipeline = pipelines.marker()?;
        let group =
            device.guarded(|| bind_group(&device, &pipeline.layout, [(&mark.buffer, 0, RETURNED_BYTES)]))?;
        let spans = smallvec![Span { page: mark, offset: 0, size: RETURNED_BYTES }];
        Ok(Self {
            alignment: device.raw.limits().min_uniform_buffer_offset_alignment as usize,
            marker: Dispatch { group: Some(group), ..Dispatch::new(pipeline, spans, [1, 1]) },
            device,
            staging,
            uniforms,
            uniforms_group,
            bind_groups,
            #[cfg(test)]
            dropped: None,
            #[cfg(test)]
            log: Vec::new(),
        })
    }

    /// The pages that every submission uses: the parameters, and the mark with the reports.
    pub fn pages(&self) -> [Arc<Page>; 2] {
        [self.uniforms.clone(), self.marker.spans[0].page.clone()]
    }

    /// A dispatch that binds `span` and runs nothing. wgpu then fills what it knows was never written.
    pub fn touch(&self, span: Span) -> Dispatch {
        Dispatch::new(self.marker.pipeline.clone(), smallvec![span], [0, 0])
    }

    /// The buffer that a dispatch binds in order to report a bad index.
    pub fn reports(&self) -> Span {
        self.marker.spans[0].clone()
    }

    pub fn submit(&mut self, batch: &mut Batch, serial: u64) -> Result<Receipt, Fault> {
        // The top bit keeps a mark apart from the zeros of a buffer that nothing wrote.
        let mark = serial as u32 | 1 << 31;
        batch.params.resize(batch.params.len().max(1), 0);
        batch.params[0] = mark;
        let params = Arc::new(self.staging.take(MapMode::Write, 4 * batch.params.len() as u64)?);
        fill_and_unmap(&self.device, &params.buffer, bytemuck::cast_slice(&batch.params))?;
        let returned_mark = Arc::new(self.staging.take(MapMode::Read, RETURNED_BYTES)?);

        let device = self.device.clone();
        let commands =
            device.guarded_with_async_error(|| self.encode(batch, &params, &returned_mark), |fault| fault);
        let submitted = commands.and_then(|(commands, encoded)| Ok((encoded, device.submit(commands)?)));
        // A bind group that failed to build must not be used again.
        let (encoded, (index, accepted)) = submitted.inspect_err(|_| self.bind_groups.forget())?;
        #[cfg(test)]
        self.log.push(crate::tests::Touched::by(batch));

        let errors = batch.async_errors().chain([&encoded, &accepted]);
        let errors = errors.filter(|error| !error.is_clear()).cloned().collect();
        let copies = batch.uploads.drain(..).chain(batch.downloads.drain(..)).map(|(staging, _)| staging);
        let stagings: Vec<_> = copies.chain([params, returned_mark.clone()]).collect();
        let fence = device.guarded(|| Fence::of(&stagings, errors))?;
        Ok(Receipt { index, fence, mark, returned_mark, returned_bytes: batch.returned_bytes(), stagings })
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
            for Span { page, offset, size } in &batch.clears {
                encoder.clear_buffer(&page.buffer, *offset, Some(*size));
            }
            if batch.reports > 0 {
                let reports = &self.marker.spans[0].page.buffer;
                encoder.clear_buffer(reports, REPORT_BYTES, Some(batch.reports * REPORT_BYTES));
            }
            for (staging, Span { page, offset, size }) in &batch.uploads {
                encoder.copy_buffer_to_buffer(&staging.buffer, 0, &page.buffer, *offset, *size);
            }
            encoder.copy_buffer_to_buffer(&params.buffer, 0, &self.uniforms.buffer, 0, params_bytes);
        }
        if runs(Stage::Pass) && !batch.dispatches.is_empty() {
            self.encode_pass(&mut encoder, batch);
        }
        if runs(Stage::CopiesOut) {
            for (staging, Span { page, offset, size }) in &batch.downloads {
                encoder.copy_buffer_to_buffer(&page.buffer, *offset, &staging.buffer, 0, *size);
            }
            let mark = if batch.dispatches.is_empty() { &self.uniforms } else { &self.marker.spans[0].page };
            encoder.copy_buffer_to_buffer(&mark.buffer, 0, &returned_mark.buffer, 0, batch.returned_bytes());
            // If the upload of the next batch's parameters fails, zeros make its kernels do nothing. Stale parameters
            // would send them out of their bindings.
            encoder.clear_buffer(&self.uniforms.buffer, 0, Some(params_bytes));
        }
        encoder.finish()
    }

    fn encode_pass(&self, encoder: &mut wgpu::CommandEncoder, batch: &Batch) {
        let mut cached = self.bind_groups.for_pass();
        let timestamps = batch.dispatches.first().and_then(|(first, _)| first.timestamps.as_ref());
        let timestamp_writes = timestamps.map(|(query_set, start)| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(*start),
            end_of_pass_write_index: Some(start + 1),
        });
        let mut pass =
            encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        let dispatches = batch.dispatches.iter().map(|(dispatch, offset)| (&**dispatch, *offset));
        let (mut last, mut last_offset) = (None::<&Dispatch>, None);
        for (dispatch, offset) in dispatches.chain([(&self.marker, 0)]) {
            let Dispatch { pipeline, spans, grid, group, .. } = dispatch;
            // The dispatches of one launch differ only in their parameters, and so do a loop's calls.
            let same_pipeline = last.filter(|last| Arc::ptr_eq(&last.pipeline, pipeline));
            if same_pipeline.is_none() {
                pass.set_pipeline(&pipeline.raw);
            }
            if last_offset.replace(offset) != Some(offset) {
                pass.set_bind_group(0, &self.uniforms_group, &[offset]);
            }
            let same_spans =
                |last: &Dispatch| last.spans.iter().map(Span::key).eq(spans.iter().map(Span::key));
            if !same_pipeline.is_some_and(same_spans) {
                let group = match group {
                    Some(group) => group,
                    None => cached.get(&self.device, &pipeline.layout, pipeline.writable, spans),
                };
                pass.set_bind_group(1, group, &[]);
            }
            pass.dispatch_workgroups(grid[0], grid[1], 1);
            last = Some(dispatch);
        }
    }
}
