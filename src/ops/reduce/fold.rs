//! One reduction as plain data, and the launches of its kernel.

use super::lines::Lines;
use super::monoid::{Monoid, MonoidOptions, MonoidParams, Rule};
use super::teams::{Reading, TeamOptions, TeamParams, Teams};
use crate::device::Profile;
use crate::formula::{Formula, Fused};
use crate::kernel::{Binding, Count, Fetch, Place, Recorder, Stride, Wide, kernel};
use crate::layout::{Access, AxisSet, Domain};
use crate::{DType, Result};

kernel! {
    "reduce/lines",
    options ReduceLines {
        monoid: MonoidOptions, teams: TeamOptions, keeps_states: bool, thread_per_line: bool, sums_in_u32: bool, packed_bytes: bool,
    }
    params ReduceParams {
        monoid: MonoidParams, teams: TeamParams, slot_stride: Stride, first_index: Option<Wide>, index_origin: Option<Count>,
    }
}

/// A reduction. Its lines have the access of `dst`, one for each of `inputs`, and then one that numbers their elements.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Fold<'a> {
    pub monoid: Monoid,
    /// What gives an element from the inputs. Without it, the one input holds states.
    pub formula: Option<&'a Formula>,
    pub inputs: &'a [Place],
    pub dst: Place,
    /// Whether `dst` takes states, and not results.
    pub keeps_states: bool,
    /// How far apart a line's statistics lie in `dst`, or the states of its chunks.
    pub slot_stride: i64,
}

impl<'a> Fold<'a> {
    pub fn new(monoid: Monoid, formula: &'a Formula, inputs: &'a [Place], dst: Place) -> Self {
        Self { monoid, formula: Some(formula), inputs, dst, keeps_states: false, slot_stride: 0 }
    }

    /// Whether the numbers of the elements reach the result.
    pub(super) fn numbers_elements(&self) -> bool {
        self.formula.is_some() && matches!(self.monoid.rule, Rule::Position(_))
    }

    fn prologue(&self) -> Option<Fused<'a>> {
        Some(Fused::new(self.formula?, self.inputs))
    }

    pub fn reading(self, profile: &'a Profile, lines: &'a Lines) -> Reading<'a> {
        let is_common = self.prologue().is_none_or(|prologue| prologue.is_common(self.inputs[0].dtype));
        self.reading_as(profile, lines, profile.is_general(lines.domain.elements(), is_common))
    }

    /// [`Self::reading`], for a kernel whose shape suits the lines however few they are.
    pub fn specialised_reading(self, profile: &'a Profile, lines: &'a Lines) -> Reading<'a> {
        self.reading_as(profile, lines, false)
    }

    fn reading_as(self, profile: &'a Profile, lines: &'a Lines, is_general: bool) -> Reading<'a> {
        let most = |prologue: Fused| prologue.most_copies(is_general).min(self.monoid.most_in_fragment());
        Reading { fold: self, profile, lines, is_general, most_elements: self.prologue().map_or(4, most) }
    }

    /// Reduces each chunk of lines that lie in one window. Several chunks need a `dst` that keeps states.
    pub fn launch(&self, recorder: &Recorder, lines: &Lines, teams: Teams) -> Result<()> {
        let count =
            if self.keeps_states { teams.chunks(lines) } else { self.monoid.statistics().max(1).into() };
        let slots = self.slots(lines, count);
        let (domain, prologue, monoid) = (&lines.domain, self.prologue(), self.monoid);
        let sums_in_u32 = prologue.is_some() && monoid.sums_in_u32() && teams.lanes > 1;
        let are_bytes = self.formula.is_some_and(Formula::is_copy) && self.inputs[0].dtype.size() == 1;
        let fetch = teams.fetch(lines, self.inputs[0], 1);
        let are_in_words =
            !lines.is_across && teams.lanes >= 4 && matches!(fetch, Fetch::Aligned | Fetch::Shifted);
        // A thread that retries alone has both attempts written out, which would make a long formula slow to build.
        let is_brief =
            prologue.is_none_or(|prologue| prologue.most_copies(false) >= 2 * monoid.most_in_fragment());
        let options = ReduceLines {
            monoid: monoid.options(prologue.is_none()),
            teams: teams.options(lines),
            keeps_states: self.keeps_states,
            thread_per_line: monoid.may_overflow() && teams.are_single_threads() && is_brief,
            sums_in_u32,
            packed_bytes: sums_in_u32 && are_bytes && are_in_words,
        };
        let numbers = self.inputs.len() + 1;
        let first_index = self.numbers_elements().then(|| domain.reach(numbers).start);
        let params = ReduceParams {
            monoid: monoid.params(),
            teams: teams.params(lines),
            slot_stride: self.slot_stride,
            first_index: first_index.map(Wide),
            index_origin: first_index.map(|first| domain.accesses[numbers].offset - first),
        };

        let mut launch = monoid.new_launch(options, params);
        let dst = Binding::output("dst", self.dst, &slots, 0);
        launch.bind(if self.keeps_states { monoid.states(dst) } else { dst.of_kind(monoid.result_kind()) });
        match prologue {
            Some(prologue) => prologue
                .attach(&mut launch, "prologue", teams.lanes, domain, |input| teams.read(lines, input)),
            None => {
                let words = Formula::of_input(DType::U32);
                let states = Fused::new(&words, self.inputs);
                states.attach(&mut launch, "prologue", monoid.words(), domain, |input| monoid.states(input));
            }
        }
        let cost =
            prologue.map_or(monoid.stored_bytes(), |prologue| prologue.element_cost(self.inputs[0].dtype));
        if teams.is_general {
            launch.generalise();
        }
        teams.finish(&mut launch, lines, &params.teams, cost);
        recorder.launch(launch)
    }

    /// The box of `dst` that is written, with `count` slots for each line.
    fn slots(&self, lines: &Lines, count: u64) -> Domain {
        let Access { offset, strides } = &lines.domain.accesses[0];
        let strides = strides[..lines.kept].iter().copied().chain([self.slot_stride]).collect();
        let shape = lines.domain.shape[..lines.kept].iter().copied().chain([count as usize]).collect();
        Domain { shape, accesses: [Access { offset: *offset, strides }].into_iter().collect() }
    }

    /// The upsweep of a scan whose monoid commutes.
    ///
    /// Writes the state of each chunk of `chunk_len` along the last axis of `domain`, which lies in one
    /// window. The stride of `dst` along that axis is from one chunk to the next.
    pub fn record_chunks(&self, recorder: &Recorder, mut domain: Domain, chunk_len: u64) -> Result<()> {
        let axis = domain.rank() - 1;
        let stride = std::mem::take(&mut domain.accesses[0].strides[axis]);
        let (len, chunk) = (domain.shape[axis], chunk_len as usize);
        let launch = |mut domain: Domain, first_chunk: usize, slot_stride: i64| {
            let dst = &mut domain.accesses[0];
            dst.offset = dst.offset.wrapping_add_signed(first_chunk as i64 * stride);
            let lines = Lines::new(domain, AxisSet::from_iter([axis]), 1, self.inputs);
            let teams = Teams::for_totals(self.reading(&recorder.profile, &lines), Some(chunk_len));
            Self { slot_stride, ..*self }.launch(recorder, &lines, teams)
        };
        if domain.stride(1, axis) >= 0 {
            return launch(domain, 0, stride);
        }
        // A reversed line is read in memory order, in which a short last chunk comes first. It gets its own launch.
        let whole = len / chunk;
        if whole > 0 {
            launch(domain.narrowed(axis, 0..whole * chunk), whole - 1, -stride)?;
        }
        if len > whole * chunk {
            launch(domain.narrowed(axis, whole * chunk..len), whole, stride)?;
        }
        Ok(())
    }
}
