//! From a recording to its dispatches.

use std::cell::LazyCell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::batch::{Dispatch, Work};
use super::call::Call;
use super::effect::{Effect, Report};
use crate::kernel::{Pipeline, Recording};
use crate::memory::{Span, Storage};
use crate::plan::{Buffer, Command, Grid, Operand, grids};
use crate::{Error, Result};

impl Call<'_> {
    /// Queues `recording`, which has one of `pipelines` for each kernel. All its scratch is taken first,
    /// so a refusal comes before any write.
    pub fn run(&self, recording: &Recording, pipelines: &[Arc<Pipeline>]) -> Result<()> {
        let slots = recording.scratch_slots();
        let scratch = slots.sizes.iter().map(|&bytes| self.storage(bytes)).collect::<Result<Vec<_>>>()?;
        let buffer_of = |operand: &Operand| &recording.buffers[operand.buffer as usize];
        let with_storage = |operand| match buffer_of(operand) {
            Buffer::Given(storage) => Some((operand, &**storage)),
            Buffer::Scratch(_) => Some((operand, &*scratch[slots.of_buffer[operand.buffer as usize]])),
            Buffer::Report(_) => None,
        };
        let first_bad_index = LazyCell::new(Arc::default);
        let mut commands = recording.runs().flat_map(|(run, times)| (0..times).flat_map(move |_| run));
        commands.try_for_each(|command| {
            let operands = recording.operands(command);
            let report = operands.last().and_then(|last| {
                let &Buffer::Report(op) = buffer_of(last) else { return None };
                Some((last.origin_word, Report { op, first: Arc::clone(&first_bad_index) }))
            });
            let (pipeline, params) = (&pipelines[command.kernel], recording.params(command));
            self.dispatch(command, pipeline, params, operands.iter().filter_map(with_storage), report)
        })
    }

    /// Queues one launch, as one or more dispatches. `report` has the parameter word that receives the report's
    /// offset.
    fn dispatch<'s>(
        &self,
        command: &Command,
        pipeline: &Arc<Pipeline>,
        params: &[u32],
        operands: impl Iterator<Item = (&'s Operand, &'s Storage)> + Clone,
        report: Option<(u16, Report)>,
    ) -> Result<()> {
        let mut words = SmallVec::<[u32; 64]>::from_slice(params);
        let mut spans = SmallVec::<[Span; 4]>::new();
        for (operand, storage) in operands.clone() {
            let span = self.span(operand, storage)?;
            let origin = operand.origin - span.offset / u64::from(operand.element_bytes);
            words[usize::from(operand.origin_word)] = origin as u32;
            spans.extend(operand.is_bound.then_some(span));
        }
        spans.extend(report.as_ref().map(|_| self.engine.queue.reports.clone()));
        let touches_shared = operands.clone().any(|(_, storage)| storage.is_shared());
        let grids = grids(command.groups, command.cost, self.profile.grid_side, self.profile.pass_cost);
        let last = grids.len().saturating_sub(1);
        for (index, Grid { groups, width, height, cost }) in grids.enumerate() {
            words[..3].copy_from_slice(&[groups.start, groups.end, width]);
            let mut effect = Effect::new();
            effect.report = report.as_ref().map(|(_, report)| report.clone());
            for (operand, storage) in operands.clone() {
                if operand.is_output {
                    effect.writes.push(self.written(storage));
                } else {
                    effect.reads.push(storage.health.contents());
                }
            }
            let spans = if index == last { std::mem::take(&mut spans) } else { spans.clone() };
            let (grid, report_word) = ([width, height], report.as_ref().map(|(word, _)| *word));
            let dispatch = Dispatch { pipeline: pipeline.clone(), spans, grid, report_word };
            self.enqueue(Work::Dispatch(dispatch, &words), cost, effect, touches_shared);
        }
        Ok(())
    }

    /// The bytes to bind.
    fn span(&self, Operand { window, .. }: &Operand, storage: &Storage) -> Result<Span> {
        let Some(page) = storage.pages.get(window.page).filter(|page| window.bytes.end <= page.size) else {
            return Err(Error::Internal { op: self.op, invariant: "every access lies in its buffer" });
        };
        // Binding a small page whole lets all its views share one cached bind group.
        let bytes =
            if page.size <= self.profile.window { 0..page.size / 4 * 4 } else { window.bytes.clone() };
        Ok(Span { page: page.clone(), offset: bytes.start, size: bytes.end - bytes.start })
    }
}
