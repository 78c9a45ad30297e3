//! Partial results, each of some of the keys, and the kernel that merges them.

use super::OP;
use super::problem::{DEPTH, KEYS, Problem, Role, VALUES};
use crate::device::thresholds::attention::{MAX_CUT_BYTES, MERGE_PLANES_PER_THREAD};
use crate::kernel::{Binding, Count, Fetch, Launch, Place, Recorder, Wide, fields, kernel};
use crate::layout::{Access, Domain};
use crate::plan::split;
use crate::{DType, Result};

fields! {
    /// Which of the operands that a kernel may have it does have, and their places in `Offsets`.
    struct ResultOptions { is_partial: bool, has_lengths: bool, checks_lengths: bool, lengths: u32, statistics: u32 }
    struct ResultParams { rate: f32, largest: f32, capacity: Wide }
}
kernel! {
    "attention/merge",
    options Merge { results: ResultOptions }
    params MergeParams { results: ResultParams, team: Count, items: Count }
}

/// Scratch for several partial results of one problem. Each row has its means, and then one vector of statistics.
pub(super) struct Planes {
    place: Place,
    count: u64,
    /// The elements from one plane to the next.
    pub stride: u64,
    /// Those of the first plane's means and statistics.
    accesses: [Access; 2],
}

impl<'a> Problem<'a> {
    pub fn result_options(&self, [lengths, statistics]: [usize; 2], is_merge: bool) -> ResultOptions {
        let [is_partial, has_lengths] =
            [Role::Statistics, Role::Lengths].map(|role| self.place(role).is_some());
        ResultOptions {
            is_partial,
            has_lengths,
            checks_lengths: has_lengths && (is_merge || !is_partial),
            lengths: lengths as u32,
            statistics: statistics as u32,
        }
    }

    pub fn result_params(&self) -> ResultParams {
        ResultParams { rate: self.rate, largest: self.largest, capacity: Wide(self.sight.capacity as u64) }
    }

    /// Binds the output, and the statistics and the lengths if there are any. `operands` has the accesses of those two.
    pub fn bind_results<'d>(
        &self,
        launch: &mut Launch<'d>,
        domain: &'d Domain,
        values: usize,
        operands: [usize; 2],
    ) {
        let fetch =
            if self.dst.stores_whole_vectors(domain, values, 4) { Fetch::Aligned } else { Fetch::Strided };
        launch.bind(Binding::output("dst", self.dst, domain, 0).vectors(4, fetch));
        if let Some(place) = self.place(Role::Statistics) {
            launch.bind(Binding::output("statistics", place, domain, operands[1]).vectors(4, Fetch::Aligned));
        }
        if let Some(place) = self.place(Role::Lengths) {
            launch.bind(Binding::input("lengths", place, domain, operands[0]).of_kind(DType::U64));
        }
    }

    fn row_pitch(&self) -> u64 {
        self.len(VALUES).next_multiple_of(4) + 4
    }

    pub fn plane_bytes(&self) -> u64 {
        4 * self.items() * self.rows() * self.row_pitch()
    }

    pub fn planes(&self, recorder: &Recorder, count: u64) -> Planes {
        let (stride, pitch) = (self.plane_bytes() / 4, self.row_pitch());
        let rows = Access::dense(&self.domain.shape, |axis| axis < self.axis(KEYS)).scaled(pitch as u32);
        let (mut means, statistics) = (rows.clone(), Access { offset: pitch - 4, ..rows });
        means.strides[self.axis(VALUES)] = 1;
        // The two take one binding between them.
        let place = Place { shares_binding: true, ..recorder.scratch(count * stride, DType::F32) };
        Planes { place, count, stride, accesses: [means, statistics] }
    }

    /// The same problem, whose partial results go to these of the `planes`.
    pub fn writing(&self, planes: &Planes, range: std::ops::Range<u64>) -> Self {
        let [means, statistics] = planes
            .accesses
            .clone()
            .map(|access| Access { offset: access.offset + range.start * planes.stride, ..access });
        let table_extent = ((range.end - range.start - 1) * planes.stride) as u32;
        let mut problem = Self { dst: Place { table_extent, ..planes.place }, ..self.clone() };
        problem.domain.accesses[0] = means;
        problem.set(Role::Statistics, Some((problem.dst, statistics)));
        problem
    }

    /// Records the keys before and after `at` apart, and merges the two.
    pub fn record_key_cut(&self, recorder: &Recorder, at: usize) -> Result<()> {
        let keys = self.axis(KEYS);
        if 2 * self.plane_bytes() > recorder.profile.scratch().min(MAX_CUT_BYTES) {
            return self.record_halves(recorder, 0..keys);
        }
        let planes = self.planes(recorder, 2);
        for (plane, range) in (0..).zip([0..at, at..self.domain.shape[keys]]) {
            self.narrowed(keys, range).writing(&planes, plane..plane + 1).record(recorder)?;
        }
        self.record_merge(recorder, &planes)
    }

    pub fn record_merge(&self, recorder: &Recorder, planes: &Planes) -> Result<()> {
        // The planes take the place of the keys.
        let roles = [Role::Lengths, Role::Statistics];
        let mut domain =
            self.domain.with_operands(&[0, 0, 0, self.operand(roles[0]), self.operand(roles[1])]);
        domain.shape[self.axis(KEYS)] = planes.count as usize;
        for (access, own) in domain.accesses[1..].iter_mut().zip(&planes.accesses) {
            *access = own.clone();
            access.strides[self.axis(KEYS)] = planes.stride as i64;
        }
        domain.remove(self.axis(DEPTH));
        domain.simplify(2);
        let places = [self.dst, planes.place, planes.place]
            .into_iter()
            .chain(roles.map(|role| self.place(role).unwrap_or(self.dst)));
        let spaces = Vec::from_iter(places.map(|place| place.space(&recorder.profile)));
        split(domain, &spaces).try_for_each(|piece| self.launch_merge(recorder, planes, &piece.domain))
    }

    fn launch_merge(&self, recorder: &Recorder, planes: &Planes, domain: &Domain) -> Result<()> {
        let [across_planes, values] = [2, 1].map(|from_end| domain.rank() - from_end);
        let rows = crate::layout::elements(&domain.shape[..across_planes]);
        let items = rows * (domain.shape[values] as u64).div_ceil(4);
        let team = planes.count.div_ceil(MERGE_PLANES_PER_THREAD).next_power_of_two().min(32);
        let options = Merge { results: self.result_options([3, 4], true) };
        let mut launch =
            Launch::new(options, MergeParams { results: self.result_params(), team, items }, DType::F32);
        self.bind_results(&mut launch, domain, values, [3, 4]);
        launch.bind(Binding::input("means", planes.place, domain, 1).vectors_along(values, 4));
        launch.bind(Binding::input("plane_statistics", planes.place, domain, 2).vectors(4, Fetch::Aligned));
        if options.results.checks_lengths {
            launch.bind(Binding::report(recorder.report(OP)));
        }
        launch.walk(domain, [across_planes, values].into_iter().chain((0..across_planes).rev()));
        launch.size(items.div_ceil(256 / team), 16 * items * (planes.count + 1));
        recorder.launch(launch)
    }
}
