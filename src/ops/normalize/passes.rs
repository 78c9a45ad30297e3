//! Plans a normalisation: one kernel where a workgroup can hold a line, and otherwise a reduction to each
//! line's statistics and then an elementwise pass.

use smallvec::SmallVec;

use crate::formula::{Formula, Fused, Room};
use crate::kernel::{Binding, Fetch, Place, Recorder, kernel};
use crate::layout::{Access, AxisSet, Domain};
use crate::ops::elementwise::apply;
use crate::ops::reduce::{Fold, Lines, Monoid, MonoidOptions, MonoidParams, TeamOptions, TeamParams, Teams};
use crate::plan::{Space, split};
use crate::{DType, Result};

kernel! {
    "normalize/lines",
    options NormalizeLines { monoid: MonoidOptions, teams: TeamOptions, prefetches: bool }
    params NormalizeParams { monoid: MonoidParams, teams: TeamParams }
}

pub(super) struct Passes<'a> {
    pub monoid: Monoid,
    /// What gives an element, from the first `inputs` after the output.
    pub prologue: &'a Formula,
    /// What gives a result, from that element, the statistics and the remaining operands.
    pub epilogue: &'a Formula,
    /// The output, the inputs, and any weight and bias.
    pub places: &'a [Place],
    pub inputs: usize,
}

impl Passes<'_> {
    pub fn record(&self, recorder: &Recorder, domain: Domain, axes: AxisSet) -> Result<()> {
        let lines = Lines::new(domain, axes, 0, &self.places[..=self.inputs]);
        let spaces: SmallVec<[Space; 4]> =
            self.places.iter().map(|place| place.space(&recorder.profile)).collect();
        recorder.admit_split(&lines.domain, &spaces)?;
        // The statistics stay in registers, and take no binding.
        let has_room_for = |more_bindings: usize| {
            let room = Room::for_lines(&recorder.profile, lines.domain.rank());
            room.with_more_inputs(self.monoid.statistics() as usize - more_bindings)
                .holds(self.prologue.steps.iter().chain(&self.epilogue.steps[1..]))
        };
        let (has_room, has_spare_binding) = (has_room_for(0), has_room_for(1));
        split(lines.domain.clone(), &spaces).holding(lines.reduced()).try_for_each(|piece| {
            let (lines, dst) = (lines.with(piece.domain), self.places[0]);
            let (fold, profile) = (self.fold(dst), &recorder.profile);
            let held = |reading| Teams::in_registers(reading, dst, has_spare_binding);
            // Small work shares one shape of kernel, unless its lines are too long for that. Two passes take twice the time.
            match held(fold.reading(profile, &lines))
                .or_else(|| held(fold.specialised_reading(profile, &lines)))
            {
                Some(teams) if piece.fits && has_room => self.in_one_pass(recorder, &lines, teams),
                _ => self.in_two_passes(recorder, &lines),
            }
        })
    }

    fn fold(&self, dst: Place) -> Fold<'_> {
        Fold::new(self.monoid, self.prologue, &self.places[1..=self.inputs], dst)
    }

    fn in_one_pass(&self, recorder: &Recorder, lines: &Lines, teams: Teams) -> Result<()> {
        let (dst, domain, lanes) = (self.places[0], &lines.domain, teams.lanes);
        // Small work is bound by latency, and has registers to spare.
        let prefetches = self.places.len() > 1 + self.inputs && recorder.profile.is_small(domain.elements());
        let options =
            NormalizeLines { monoid: self.monoid.options(false), teams: teams.options(lines), prefetches };
        let params = NormalizeParams { monoid: self.monoid.params(), teams: teams.params(lines) };
        let mut launch = self.monoid.new_launch(options, params);
        launch.bind(Binding::output("dst", dst, domain, 0).vectors(lanes, Fetch::whole(lanes)));
        if options.teams.tails {
            launch.bind(Binding::tails(dst, domain));
        }
        let (inputs, later) = self.places[1..].split_at(self.inputs);
        let prologue = Fused::new(self.prologue, inputs);
        prologue.attach(&mut launch, "prologue", lanes, domain, |input| teams.read(lines, input));
        Fused::new(self.epilogue, later)
            .attach(&mut launch, "epilogue", lanes, domain, |input| teams.read(lines, input));
        let cost = prologue.element_cost(inputs[0].dtype) + dst.dtype.bytes();
        // Even small work keeps its dtypes in the variant. Taking them as data makes a short norm a third slower.
        teams.finish(&mut launch, lines, &params.teams, cost);
        recorder.launch(launch)
    }

    fn in_two_passes(&self, recorder: &Recorder, lines: &Lines) -> Result<()> {
        // A round length keeps each statistic's vectors aligned.
        let (count, plane) = (u64::from(self.monoid.statistics()), lines.count().next_multiple_of(8));
        if !recorder.has_scratch_for(count * plane, DType::F32)
            && let Some(halves) = lines.halves()
        {
            return halves.iter().try_for_each(|half| self.in_two_passes(recorder, half));
        }
        let statistics = recorder.scratch(count * plane, DType::F32);
        let first = Access::dense(&lines.domain.shape, |axis| axis < lines.kept);
        let mut read = lines.domain.with_operands(&Vec::from_iter(0..=self.inputs));
        read.accesses[0] = first.clone();
        let fold = Fold { slot_stride: plane as i64, ..self.fold(statistics) };
        fold.record(recorder, read, lines.reduced().collect())?;

        let (mut domain, mut inputs) = (lines.domain.clone(), self.places[1..].to_vec());
        for index in (0..count).rev() {
            inputs.insert(self.inputs, statistics);
            domain.accesses.insert(self.inputs + 1, Access { offset: index * plane, ..first.clone() });
        }
        apply(recorder, &self.prologue.then(self.epilogue), self.places[0], &inputs, domain)
    }
}
