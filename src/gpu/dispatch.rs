//! From one launch to its dispatches.
//!
//! Kernels run without naga's bounds checks. They guard their own edges, and here each operand's
//! reach is checked against the window that is bound for it.

use smallvec::SmallVec;

use super::batch::{Dispatch, MAX_PARAMS_BYTES, Work};
use super::kernel::{Cell, Role, Slot};
use super::launch::Source;
use super::page::Span;
use super::queue::Effect;
use super::{Call, Launch, Mode, Storage};
use crate::layout::Access;
use crate::plan::{Grid, Window, grids};
use crate::{DType, Result};

/// An operand in memory, with its window.
struct Located<'a> {
    storage: &'a Storage,
    dtype: DType,
    access: &'a Access,
    window: Window,
}

impl Located<'_> {
    fn shares_page_with(&self, other: &Self) -> bool {
        std::ptr::eq(self.storage, other.storage) && self.window.page == other.window.page
    }
}

impl Call<'_> {
    pub fn launch(&self, launch: &mut Launch) -> Result<()> {
        let located = self.locate(launch)?;
        let groups =
            u32::try_from(launch.groups).map_err(|_| self.broke("a piece has under 2^32 workgroups"))?;
        let grids = grids(groups, launch.cost, self.profile.grid_side, self.profile.pass_cost);
        if self.mode != Mode::Run {
            if self.mode == Mode::Compile {
                self.gpu.0.pipelines.get(&launch.variant, &launch.params, self.op)?;
            }
            #[cfg(test)]
            super::tests::note_source(&launch.variant, &launch.params);
            self.note(launch, grids.count() as u64);
            return Ok(());
        }
        let pipeline = self.gpu.0.pipelines.get(&launch.variant, &launch.params, self.op)?;

        // The layout of `params` in wgsl/common/prelude.wgsl, which is generated from the same lists.
        let mut words: SmallVec<[u32; 64]> = SmallVec::from_slice(&[0, 0, 0, launch.rank]);
        let mut spans = SmallVec::<[Span; 4]>::new();
        for (binding, located) in launch.bindings.iter().zip(&located) {
            match (&binding.source, located) {
                (_, Some(operand)) => {
                    let span = self.span(operand, &binding.slot)?;
                    let start = operand.window.page as u64 * operand.storage.page_size + span.offset;
                    words.extend([
                        (operand.access.offset - start / operand.dtype.bytes()) as u32,
                        operand.dtype as u32,
                    ]);
                    spans.extend(binding.slot.is_bound().then_some(span));
                }
                (Source::Constant(bits), _) => words.extend([*bits as u32, (bits >> 32) as u32]),
                (Source::Memory { .. }, None) => return Err(self.broke("every operand in memory is located")),
            }
        }
        words.extend(launch.params.iter().map(|&(_, value)| value));
        words.resize(words.len().next_multiple_of(4), 0);
        words.extend_from_slice(launch.axes.as_flattened());
        if 4 * words.len() as u64 > MAX_PARAMS_BYTES {
            return Err(self.broke("a kernel's parameters fit their binding"));
        }

        let touches_lent = located.iter().flatten().any(|operand| operand.storage.is_lent());
        for Grid { groups, width, height, cost } in grids {
            words[..3].copy_from_slice(&[groups.start, groups.end, width]);
            let mut effect = Effect::default();
            for (binding, operand) in launch.bindings.iter().zip(&located) {
                let health = operand.iter().map(|operand| operand.storage.health.clone());
                if binding.slot.role == Role::Output {
                    effect.writes.extend(health)
                } else {
                    effect.reads.extend(health)
                }
            }
            let dispatch =
                Dispatch { pipeline: pipeline.clone(), spans: spans.clone(), grid: [width, height] };
            self.enqueue(Work::Dispatch(dispatch, &words), cost, effect, touches_lent);
        }
        Ok(())
    }

    /// Finds each operand's window, and from those settles the variant's slots.
    fn locate<'a>(&self, launch: &mut Launch<'a>) -> Result<SmallVec<[Option<Located<'a>>; 4]>> {
        let mut located = SmallVec::<[Option<Located>; 4]>::new();
        let slots = &mut launch.variant.slots;
        slots.clear();
        for binding in &mut launch.bindings {
            binding.slot.cell = binding.choose_cell(self.profile.half_words);
            let mut operand = None;
            if let Source::Memory { place, access, reach } = &binding.source {
                let window = place.space(self).window_of(reach.clone());
                let window =
                    window.ok_or_else(|| self.broke("each operand of a piece lies in one window"))?;
                let this = Located { storage: place.storage, dtype: place.dtype, access, window };
                let outputs = slots.iter().zip(&located).filter(|(slot, _)| slot.role == Role::Output);
                for (slot, output) in outputs.filter_map(|(slot, output)| Some((slot, output.as_ref()?))) {
                    if !this.shares_page_with(output) {
                        continue;
                    }
                    let is_input = binding.slot.role != Role::Output;
                    if is_input && this.access == output.access && this.dtype.size() == output.dtype.size() {
                        (binding.slot.role, binding.slot.cell) = (Role::InPlace(slot.name), slot.cell);
                        break;
                    }
                    if !self.profile.may_bind_twice {
                        return Err(self.broke("a written buffer is bound twice only where that is allowed"));
                    }
                    if is_input {
                        binding.slot.role = Role::InputBesideOutput;
                    }
                }
                operand = Some(this);
            }
            slots.push(binding.slot);
            located.push(operand);
        }
        Ok(located)
    }

    /// The bytes to bind: the window, rounded out to the kernel's widest access.
    fn span(&self, operand: &Located, slot: &Slot) -> Result<Span> {
        let Window { page, bytes } = &operand.window;
        let page =
            operand.storage.pages.get(*page).ok_or_else(|| self.broke("a view lies in its storage"))?;
        let vector_bytes =
            if slot.cell == Cell::Quad { u64::from(slot.lanes) * operand.dtype.bytes() } else { 0 };
        let access = vector_bytes.max(slot.cell.bytes()).max(4);
        let end = bytes.end.next_multiple_of(access);
        if end > page.size {
            return Err(self.broke("every access lies in its buffer"));
        }
        // Binding a small page whole lets all its views share one cached bind group.
        let bytes = if page.size <= self.profile.window { 0..page.size / 4 * 4 } else { bytes.start..end };
        Ok(Span { page: page.clone(), offset: bytes.start, size: bytes.end - bytes.start })
    }
}
