//! One reduction as plain data, and the launch of its kernel.

use super::lines::Lines;
use super::monoid::{Monoid, Rule};
use super::teams::{Reading, Teams};
use crate::formula::Formula;
use crate::kernel::{Binding, Fetch, Launch, Place, Recorder};
use crate::layout::{Access, Domain};
use crate::ops::elementwise::Map;
use crate::{DType, Result};

/// Its lines have the access of `dst`, one for each of `inputs`, and then one that numbers a line's elements.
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

    fn map(&self) -> Option<Map<'a>> {
        Some(Map::new(self.formula?, self.inputs[0], self.inputs))
    }

    pub fn reading(&self, recorder: &Recorder, lines: &Lines) -> Reading<'a> {
        let is_general = recorder
            .profile
            .is_general(lines.domain.elements(), self.map().is_none_or(|map| map.is_common()));
        let most_results =
            |map: Map| if is_general { map.most_general_results() } else { map.most_results() };
        let most_elements = self.map().map_or(4, |map| most_results(map).min(self.monoid.most_in_block()));
        Reading {
            inputs: self.inputs,
            is_general,
            most_elements,
            are_states: self.formula.is_none(),
            has_costly_states: !self.monoid.is_float_sum()
                && self.monoid.words() > self.monoid.kind.size() as u32 / 4,
        }
    }

    /// A launch of `template` with this monoid, whose formula is `steps`: its own, or one that goes on from it.
    pub fn new_launch(&self, template: &'static str, steps: Option<&'a Formula>, teams: Teams) -> Launch<'a> {
        let mut launch = match steps {
            Some(steps) => Map::new(steps, self.dst, self.inputs).new_launch(template, teams.lanes),
            None => {
                let mut launch = Launch::new(template, "", DType::U32);
                launch.define("LANES", 1u32);
                launch
            }
        };
        self.monoid.define(&mut launch, self.formula.is_none());
        launch.define("INPUTS", self.inputs.len() as u32);
        launch
    }

    /// Binds the inputs, and returns what an element costs.
    pub fn bind_inputs(&self, launch: &mut Launch<'a>, lines: &'a Lines, teams: Teams) -> u64 {
        let Some(map) = self.map() else {
            launch.bind(self.monoid.states(Binding::input("x0", self.inputs[0], &lines.domain, 1)));
            return self.monoid.stored_bytes();
        };
        for (input, &place) in self.inputs.iter().enumerate() {
            let binding = map.bind_input(input, &lines.domain, lines.lane_axis(), teams.lanes);
            launch.bind(binding.vectors(teams.lanes, teams.fetch(lines, place, input + 1)));
        }
        map.element_cost()
    }

    /// Reduces each chunk of lines that lie in one window. Several chunks need a `dst` that keeps states.
    pub fn launch(&self, recorder: &Recorder, lines: &Lines, teams: Teams) -> Result<()> {
        let count =
            if self.keeps_states { teams.chunks(lines) } else { self.monoid.statistics().max(1).into() };
        let slots = self.slots(lines, count);
        let mut launch = self.new_launch("reduce/lines", self.formula, teams);
        let dst = Binding::output("dst", self.dst, &slots, 0);
        launch.bind(if self.keeps_states {
            self.monoid.states(dst)
        } else {
            dst.of_kind(self.monoid.result_kind())
        });
        let cost = self.bind_inputs(&mut launch, lines, teams);

        let is_narrow = self.formula.is_some() && self.monoid.is_narrow() && teams.lanes > 1;
        let are_bytes = self.formula.is_some_and(Formula::is_copy) && self.inputs[0].dtype.size() == 1;
        let fetch = teams.fetch(lines, self.inputs[0], 1);
        let are_in_words =
            !lines.is_across && teams.lanes >= 4 && matches!(fetch, Fetch::Aligned | Fetch::Shifted);
        launch.define("KEEPS_STATES", self.keeps_states);
        // A lone thread's two attempts are both written out, which would make a long formula slow to build.
        let is_brief = self.map().is_none_or(|map| map.most_results() >= 2 * self.monoid.most_in_block());
        launch.define("ALONE", self.monoid.may_overflow() && teams.are_single_threads() && is_brief);
        launch.define("NARROW", is_narrow);
        launch.define("BYTES", is_narrow && are_bytes && are_in_words);
        launch.stride("slot_stride", self.slot_stride);
        if self.numbers_elements() {
            let numbers = self.inputs.len() + 1;
            let first = lines.domain.reach(numbers).start;
            launch.wide_param(["first_index_low", "first_index_high"], first);
            launch.param("index_origin", lines.domain.accesses[numbers].offset - first);
        }
        teams.define(&mut launch, lines, cost);
        recorder.launch(launch)
    }

    /// The box of `dst` that is written, with `count` slots for each line.
    fn slots(&self, lines: &Lines, count: u64) -> Domain {
        let Access { offset, strides } = &lines.domain.accesses[0];
        let strides = strides[..lines.kept].iter().copied().chain([self.slot_stride]).collect();
        let shape = lines.domain.shape[..lines.kept].iter().copied().chain([count as usize]).collect();
        Domain { shape, accesses: [Access { offset: *offset, strides }].into_iter().collect() }
    }
}
