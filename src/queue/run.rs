//! From a recording to its dispatches.

use std::cell::LazyCell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::batch::{Dispatch, Queued, Work};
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
        let storage_of = |operand: &Operand| match &recording.buffers[operand.buffer as usize] {
            Buffer::Given(storage) => Some(&**storage),
            _ => slots.of_buffer(operand.buffer as usize).map(|slot| &*scratch[slot]),
        };
        let first_bad_index = LazyCell::new(Arc::default);
        for command in recording.order().map(|index| &recording.commands[index]) {
            self.check_accepted()?;
            let operands =
                || recording.operands(command).iter().filter_map(|own| Some((own, storage_of(own)?)));
            let touches_shared = operands().any(|(_, storage)| storage.is_shared());
            self.bind(recording, command, pipelines, operands(), |dispatch, params, cost| {
                let mut effect = Effect::new();
                effect.report = recording
                    .report(command)
                    .map(|(op, _)| Report { op, first: Arc::clone(&first_bad_index) });
                for (operand, storage) in operands() {
                    if operand.is_output {
                        effect.writes.push(self.written(storage));
                    } else {
                        effect.reads.push(storage.health.contents());
                    }
                }
                self.enqueue(Work::Dispatch(Queued::Own(dispatch), params), cost, effect, touches_shared);
            })?;
        }
        Ok(())
    }

    /// Binds one launch to the storages of its `operands`, and gives `each` of its dispatches with its parameters and
    /// its cost.
    pub(super) fn bind<'s>(
        &self,
        recording: &Recording,
        command: &Command,
        pipelines: &[Arc<Pipeline>],
        operands: impl Iterator<Item = (&'s Operand, &'s Storage)>,
        mut each: impl FnMut(Dispatch, &[u32], u64),
    ) -> Result<()> {
        let mut words = SmallVec::<[u32; 64]>::from_slice(recording.params(command));
        let mut spans = SmallVec::<[Span; 4]>::new();
        for (operand, storage) in operands {
            let span = self.span(operand, storage)?;
            let origin = operand.origin - span.offset / u64::from(operand.element_bytes);
            words[usize::from(operand.origin_word)] = origin as u32;
            if operand.is_bound {
                spans.push(span);
            }
        }
        let report_word = recording.report(command).map(|(_, word)| word);
        if report_word.is_some() {
            spans.push(self.engine.queue.reports.clone());
        }
        let grids = grids(
            command.groups,
            command.cost,
            self.profile.grid_side,
            self.profile.pass_cost,
            self.profile.cores(),
        );
        let last = grids.len().saturating_sub(1);
        for (index, Grid { groups, width, height, cost }) in grids.enumerate() {
            words[..3].copy_from_slice(&[groups.start, groups.end, width]);
            let spans = if index == last { std::mem::take(&mut spans) } else { spans.clone() };
            let dispatch = Dispatch::new(pipelines[command.kernel].clone(), spans, [width, height]);
            each(Dispatch { report_word, ..dispatch }, &words, cost);
        }
        Ok(())
    }

    /// The bytes to bind.
    fn span(&self, Operand { window, .. }: &Operand, storage: &Storage) -> Result<Span> {
        let Some(page) = storage.pages().get(window.page).filter(|page| window.bytes.end <= page.size) else {
            return Err(Error::Internal { op: self.op, invariant: "every access lies in its buffer" });
        };
        // Binding a small page whole lets all its views share one cached bind group.
        let bytes =
            if page.size <= self.profile.window { 0..page.size / 4 * 4 } else { window.bytes.clone() };
        Ok(Span { page: page.clone(), offset: bytes.start, size: bytes.end - bytes.start })
    }
}
