//! The recorder collects an op's launches and scratch. It sees the device only as a [`Profile`].
//!
//! Kernels run without naga's bounds checks. They guard their own stores, and the recorder checks that each
//! operand's reach lies inside the window that will be bound for it.

use std::cell::{self, RefCell};
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::launch::{Binding, Launch};
use super::place::{Place, View};
use super::sharing::SharedBindings;
use super::steps::Step;
use super::variant::{Cell, Kernel, Role, Slot};
use crate::device::{Feature, Known, MAX_PARAMS_BYTES, Profile};
use crate::layout::{Access, Domain, Layout};
use crate::memory::Storage;
use crate::plan::{
    self, Buffer, MAX_PIECES, MIN_PLANNING_COST, Operand, PLANNING_BUDGET, Pieces, Space, Window, fits, split,
};
use crate::{DType, Error, Result};

pub(crate) type Recording = plan::Recording<Box<Kernel>, Arc<Storage>>;

/// This many words of parameters, or steps of a formula, take as long to plan as one operand.
const WORDS_PER_OPERAND: usize = 16;
/// The first buffers are found by linear search, which beats a hash map for the few that most calls have.
const LINEAR_SEARCH_BUFFERS: usize = 32;
/// The most launches in one call's repeated runs. They cost nothing to plan, and some minutes to queue.
const MAX_REPEATED_LAUNCHES: u64 = 1 << 27;

pub(crate) struct Recorder {
    /// The public name, for errors.
    pub op: &'static str,
    pub profile: Profile,
    /// Planning fails if it needs more launches than this.
    pub most_launches: u64,
    /// What is left of the memory budget. Optional scratch, which only saves time, must fit in it.
    pub spare_bytes: u64,
    /// How much of the `PLANNING_BUDGET` its launches have taken.
    spent: cell::Cell<u64>,
    /// How many launches its repeated runs come to.
    repeated: cell::Cell<u64>,
    known: Known,
    assumed: RefCell<Known>,
    recording: RefCell<Recording>,
    /// The index of each storage that comes after the first [`LINEAR_SEARCH_BUFFERS`].
    later_buffers: RefCell<HashMap<*const Storage, usize>>,
}

/// An operand in memory, with its window.
struct Located<'a> {
    place: Place,
    access: &'a Access,
    /// Where `place` is a copy of part of the operand's buffer, the index in that buffer at which the copy starts.
    skipped: u64,
    window: Window,
}

impl Recorder {
    pub fn new(op: &'static str, profile: Profile, known: Known) -> Self {
        let (spent, repeated, assumed, recording, later_buffers) = Default::default();
        let (most_launches, spare_bytes) = (MAX_PIECES, u64::MAX);
        Self {
            op,
            profile,
            most_launches,
            spare_bytes,
            spent,
            repeated,
            known,
            assumed,
            recording,
            later_buffers,
        }
    }

    pub fn finish(self) -> Recording {
        self.recording.into_inner()
    }

    /// Whether the plan may use `feature`. An untested one is assumed to work, and is noted for its self-test.
    pub fn may_use(&self, feature: Feature) -> bool {
        let assume = || {
            self.assumed.borrow_mut().set(feature, true);
            true
        };
        feature.is_offered(&self.profile) && self.known.get(feature).unwrap_or_else(assume)
    }

    /// The features that must pass their self-tests before the recording may run.
    pub fn assumed(&self) -> Vec<Feature> {
        Feature::ALL.into_iter().filter(|&feature| self.assumed.borrow().get(feature).is_some()).collect()
    }

    pub fn broke(&self, invariant: &'static str) -> Error {
        Error::Internal { op: self.op, invariant }
    }

    /// Refuses work of too many pieces, before any of them is planned.
    pub fn admit(&self, pieces: Pieces) -> Result<()> {
        let limit = pieces.most_to_plan().min(self.most_launches);
        if pieces.exceed(limit) { Err(self.too_many_pieces(limit)) } else { Ok(()) }
    }

    /// [`Self::admit`], for the pieces of `domain`. Most work is a single piece, which is not counted.
    pub fn admit_split(&self, domain: &Domain, spaces: &[Space]) -> Result<()> {
        if fits(domain, spaces) { Ok(()) } else { self.admit(split(domain.clone(), spaces)) }
    }

    pub fn admit_count(&self, pieces: u64) -> Result<()> {
        if pieces > self.most_launches { Err(self.too_many_pieces(self.most_launches)) } else { Ok(()) }
    }

    fn too_many_pieces(&self, limit: u64) -> Error {
        Error::TooManyPieces { op: self.op, limit }
    }

    pub fn place(&self, storage: &Arc<Storage>, dtype: DType) -> Place {
        let buffers = &mut self.recording.borrow_mut().buffers;
        let is_it =
            |buffer: &Buffer<_>| matches!(buffer, Buffer::Given(given) if Arc::ptr_eq(given, storage));
        let next = buffers.len();
        let buffer = match buffers.iter().take(LINEAR_SEARCH_BUFFERS).position(is_it) {
            Some(early) => early,
            None if next < LINEAR_SEARCH_BUFFERS => next,
            None => *self.later_buffers.borrow_mut().entry(Arc::as_ptr(storage)).or_insert(next),
        };
        if buffer == next {
            buffers.push(Buffer::Given(storage.clone()));
        }
        Place {
            buffer: buffer as u32,
            page_size: storage.page_size,
            dtype,
            bytes: storage.bytes,
            is_padded: storage.is_padded,
            may_cross_pages: false,
            shares_binding: false,
            table_extent: 0,
        }
    }

    /// Uninitialised scratch for `len` elements.
    pub fn scratch(&self, len: u64, dtype: DType) -> Place {
        let bytes = len.saturating_mul(dtype.bytes());
        self.add_buffer(Buffer::Scratch(bytes), dtype, bytes)
    }

    /// The slot in which a kernel reports a bad index that was given to `op`; see `wgsl/common/report.wgsl`.
    pub fn report(&self, op: &'static str) -> Place {
        self.add_buffer(Buffer::Report(op), DType::U32, 4)
    }

    fn add_buffer(&self, buffer: Buffer<Arc<Storage>>, dtype: DType, bytes: u64) -> Place {
        let buffers = &mut self.recording.borrow_mut().buffers;
        buffers.push(buffer);
        let (buffer, page_size) = (buffers.len() as u32 - 1, self.profile.page);
        Place {
            buffer,
            page_size,
            dtype,
            bytes,
            is_padded: true,
            may_cross_pages: false,
            shares_binding: false,
            table_extent: 0,
        }
    }

    /// Row-major [`Self::scratch`].
    pub fn scratch_view(&self, shape: &[usize], dtype: DType) -> Result<View> {
        let layout = Layout::dense(shape, self.op)?;
        Ok(View { place: self.scratch(layout.elements(), dtype), layout })
    }

    /// Whether one piece may take this much scratch. One that would take more is halved.
    pub fn has_scratch_for(&self, len: u64, dtype: DType) -> bool {
        len.saturating_mul(dtype.bytes()) <= self.profile.scratch()
    }

    /// Has what `record` launches run so many `times` in a row. It must repeat nothing itself.
    pub fn repeating(&self, times: u64, record: impl FnOnce() -> Result<()>) -> Result<()> {
        let first = self.recording.borrow().commands.len();
        record()?;
        let recording = &mut *self.recording.borrow_mut();
        if times > 1 {
            let run = first..recording.commands.len();
            self.repeated.set(self.repeated.get() + times * run.len() as u64);
            recording.repeats.push((run, times));
        }
        if self.repeated.get() > MAX_REPEATED_LAUNCHES {
            Err(self.too_many_pieces(MAX_REPEATED_LAUNCHES))
        } else {
            Ok(())
        }
    }

    pub fn launch(&self, mut launch: Launch) -> Result<()> {
        launch.kernel.variant.native_f16 = launch.converts_f16() && self.may_use(Feature::F16Conversions);
        launch.kernel.variant.factors_fma = self.profile.factors_fma;
        if launch.kernel.variant.steps.iter().any(Step::is_check) {
            launch.bind(Binding::report(self.report("at")));
        }
        let located = self.locate(&mut launch)?;
        let groups =
            u32::try_from(launch.groups).map_err(|_| self.broke("a piece has under 2^32 workgroups"))?;

        // The layout of `params` in wgsl/common/prelude.wgsl, which is generated from the same lists.
        let mut words: SmallVec<[u32; 64]> = SmallVec::from_slice(&[0, 0, 0, launch.rank]);
        let mut operands = SmallVec::<[Operand; 4]>::new();
        for (slot, located) in launch.kernel.variant.slots.iter().zip(&located) {
            words.extend([0, located.place.dtype as u32]);
            operands.push(located.operand(slot, words.len() - 2));
        }
        words.extend_from_slice(&launch.params);
        words.resize(words.len().next_multiple_of(4), 0);
        words.extend_from_slice(launch.axes.as_flattened());
        if 4 * words.len() as u64 > MAX_PARAMS_BYTES {
            return Err(self.broke("a kernel's parameters fit their binding"));
        }

        let recording = &mut *self.recording.borrow_mut();
        let cost = operands.len() + (words.len() + launch.kernel.variant.steps.len()) / WORDS_PER_OPERAND;
        self.spent.set(self.spent.get() + MIN_PLANNING_COST.max(cost as u64));
        if recording.commands.len() as u64 >= self.most_launches || self.spent.get() > PLANNING_BUDGET {
            return Err(self.too_many_pieces(recording.commands.len() as u64));
        }
        let known = recording.kernels.iter().position(|kernel| kernel.variant == launch.kernel.variant);
        let kernel = known.unwrap_or(recording.kernels.len());
        match recording.kernels.get(kernel) {
            Some(known) => debug_assert_eq!(known.fields, launch.kernel.fields),
            None => recording.kernels.push(launch.kernel),
        }
        recording.push(kernel, groups, launch.cost, &words, &operands);
        Ok(())
    }

    /// Finds each operand's window, and fills in the variant's slots, noting those that alias an output or share a
    /// binding.
    fn locate<'a>(&self, launch: &mut Launch<'a>) -> Result<SmallVec<[Located<'a>; 4]>> {
        let (mut located, slots) = (SmallVec::<[Located; 4]>::new(), &mut launch.kernel.variant.slots);
        let mut shared = SharedBindings::default();
        for (index, binding) in launch.bindings.iter_mut().enumerate() {
            binding.slot.cell = binding.choose_cell(self.profile.half_words);
            let (this, mut slot) = (self.window_for(binding)?, binding.slot);
            let (is_input, mut is_written) = (slot.role != Role::Output, false);
            for (output, (other, earlier)) in (0..).zip(slots.iter().zip(&located[..])) {
                if other.role == Role::Output && this.shares_page_with(earlier) {
                    is_written = true;
                    if is_input && this.place.is_in_place(this.access, &earlier.place, earlier.access) {
                        (slot.owner, slot.cell) = (Some(output), other.cell);
                        break;
                    }
                }
            }
            if slot.owner.is_none() && this.place.shares_binding {
                let owner = shared.join(&self.profile, this.place, &this.window, index);
                slot.owner = (owner != index).then_some(owner as u8);
            }
            if is_written && slot.is_bound() && !self.profile.may_bind_twice {
                return Err(self.broke("a written buffer is bound twice only where that is allowed"));
            }
            if is_written && is_input {
                slot.role = Role::InputBesideOutput;
            }
            slots.push(slot);
            located.push(this);
        }
        for (owner, window) in shared.windows() {
            let is_member = |index: usize, slot: &Slot| slot.owner.map_or(index, usize::from) == owner;
            let members = Vec::from_iter((0..slots.len()).filter(|&index| is_member(index, &slots[index])));
            let cell = Cell::serving(members.iter().map(|&member| slots[member].cell));
            for member in members {
                (slots[member].cell, located[member].window) = (cell, window.clone());
            }
        }
        Ok(located)
    }

    fn window_for<'a>(
        &self,
        &Binding { place, domain, operand, slot, .. }: &Binding<'a>,
    ) -> Result<Located<'a>> {
        let reach = place.reach(domain, operand);
        let window_of = |place: Place, skipped: u64| {
            place.paged_space(&self.profile).window_of(reach.start - skipped..reach.end - skipped)
        };
        let (place, skipped) = match place.may_cross_pages && window_of(place, 0).is_none() {
            true => self.copy_across_pages(place, reach.clone())?,
            false => (place, 0),
        };
        let mut window = window_of(place, skipped)
            .ok_or_else(|| self.broke("each operand of a piece lies in one window"))?;
        let vector_bytes =
            if slot.cell == Cell::Quad { u64::from(slot.lanes) * place.dtype.bytes() } else { 0 };
        window.bytes.end = window.bytes.end.next_multiple_of(vector_bytes.max(slot.cell.bytes()).max(4));
        Ok(Located { place, access: &domain.accesses[operand], skipped, window })
    }
}

impl Located<'_> {
    fn shares_page_with(&self, other: &Self) -> bool {
        self.place.buffer == other.place.buffer && self.window.page == other.window.page
    }

    fn operand(&self, slot: &Slot, origin_word: usize) -> Operand {
        let (place, access, window) = (self.place, self.access, self.window.clone());
        let element = place.dtype.bytes();
        Operand {
            buffer: place.buffer,
            origin: access.offset - self.skipped - window.page as u64 * place.page_size / element,
            window,
            element_bytes: element as u8,
            origin_word: origin_word as u16,
            is_output: slot.role == Role::Output,
            is_bound: slot.is_bound(),
        }
    }
}
