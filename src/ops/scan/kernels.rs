//! Launches the scan kernels.

use super::passes::Lines;
use super::policy::{Policy, forwards, line_count, line_len};
use crate::device::thresholds::scan::*;
use crate::formula::Formula;
use crate::kernel::{Binding, Count, Fetch, Launch, Place, Recorder, fields, input_name, kernel};
use crate::layout::Domain;
use crate::ops::reduce::{Fold, MonoidOptions, MonoidParams};
use crate::{DType, Result};

fields! {
    /// What the three kernels share; see `wgsl/scan/carry.wgsl` and `wgsl/scan/partial.wgsl`.
    struct ScanOptions {
        monoid: MonoidOptions, lanes: u32, inputs: u32, downsweep: bool, has_totals: bool,
        segments: bool, heads_last: bool, monotone: bool, sums_in_u32: bool,
    }
    struct ScanParams { monoid: MonoidParams, len: Count, lines: Count, chunks: Count, chunk_len: Count, exclusive: bool }
}
kernel! {
    "scan/rows",
    options Rows {
        scan: ScanOptions, items: u32, lines: u32, rakers: u32, rescans: bool, prefetch: bool,
        reversed: bool, ragged: bool, anchored: bool, tails: bool, short: bool, flat: bool,
    }
    params RowParams { scan: ScanParams, first_lane: Option<Count>, line_reciprocal: Option<Count> }
}
kernel! { "scan/bools", options Bools { scan: ScanOptions, lines: u32, rakers: u32, span: u32 } params ScanParams }
kernel! {
    "scan/columns",
    options Columns { scan: ScanOptions, items: u32, prefetch: bool }
    params ColumnParams { scan: ScanParams, items: Count }
}

/// One pass over lines that lie in one window.
pub(super) struct Sweep<'a> {
    pub scan: Lines<'a>,
    pub policy: Policy,
    /// With `totals`, its last access leads to each line's first total.
    pub domain: Domain,
    pub chunk_len: u64,
    pub totals: Option<Place>,
    /// A downsweep scans each chunk, from its entry in any `totals`. An upsweep writes each chunk's total there.
    pub is_down: bool,
}

impl Sweep<'_> {
    pub fn record(&self, recorder: &Recorder) -> Result<()> {
        let Self { scan, policy, domain, .. } = self;
        let axis = domain.rank() - 1;
        let mut slots = domain.with_operands(&[domain.accesses.len() - 1]);
        slots.shape[axis] = self.chunks_a_line() as usize;
        let (mut launch, groups) = match self.totals {
            _ if !policy.is_rows => self.columns(&slots),
            Some(_) if self.counts_bools() => self.bools(&slots),
            Some(totals) if !self.is_down && scan.monoid.commutes() => {
                let elements = Formula::of_input(scan.monoid.kind);
                let fold = Fold::new(scan.monoid, &elements, scan.inputs, totals);
                let fold =
                    Fold { formula: fold.formula.filter(|_| !scan.merges), keeps_states: true, ..fold };
                return fold.record_chunks(recorder, domain.with_operands(&[2, 1]), self.chunk_len);
            }
            _ => self.rows(&slots),
        };
        if policy.is_general {
            launch.generalise();
        }
        // With five operands there is no room for 32 axes, but fewer than that can move in one window.
        let moving = (0..axis).rev().filter(|&other| domain.shape[other] > 1 || other == 0);
        launch.walk(domain, std::iter::once(axis).chain(moving));
        let bytes = scan.inputs.iter().map(|place| place.dtype.bytes()).sum::<u64>() + scan.result_bytes();
        launch.size(groups, domain.elements() * bytes.max(scan.state_bytes()));
        recorder.launch(launch)
    }

    /// The launch of `scan/rows`, and its number of workgroups. `slots` is the box of the totals.
    fn rows<'a>(&'a self, slots: &'a Domain) -> (Launch<'a>, u64) {
        let Self { scan, policy, domain, .. } = self;
        let (monoid, axis, len) = (scan.monoid, domain.rank() - 1, line_len(domain));
        let (forwards, is_grouped) = (forwards(domain), policy.group_lines > 1);
        let lanes = self.row_lanes(&forwards);
        let items = self.row_items(lanes);
        let tile_lines = u64::from(256 * items * lanes) / len;
        // A float sum's carry takes registers, which a tile of even one whole line does without.
        let least_lines = if monoid.is_monotone && lanes > 1 && items <= 4 { 1 } else { 2 };
        let short = self.totals.is_none() && tile_lines >= least_lines && !is_grouped && !policy.has_tails;
        let follows = |operand| domain.stride(operand, 0) == domain.stride(operand, 1) * len as i64;
        let options = Rows {
            scan: ScanOptions { sums_in_u32: self.sums_in_u32(), ..self.options(lanes) },
            items,
            lines: policy.group_lines,
            rakers: if scan.has_large_states() { LARGE_STATE_RAKERS } else { 256 },
            rescans: monoid.may_overflow() && !is_grouped && lanes > 1,
            // Tails need the registers that prefetching would take.
            prefetch: lanes <= MAX_PREFETCH_LANES && !(policy.has_tails || policy.is_general || short),
            reversed: lanes > 1 && !is_grouped && domain.stride(0, axis) < 0,
            ragged: policy.has_tails || !len.is_multiple_of(lanes.into()),
            anchored: policy.has_tails && (self.is_down || monoid.is_monotone),
            tails: policy.has_tails && self.is_down,
            short,
            flat: short && !policy.is_general && domain.rank() == 2 && (0..=scan.inputs.len()).all(follows),
        };
        let first_lane = options.anchored.then(|| domain.accesses[0].offset % u64::from(lanes));
        let line_reciprocal =
            (short && monoid.is_monotone).then(|| (1u64 << 21).div_ceil(len / u64::from(lanes)));
        let mut launch =
            monoid.new_launch(options, RowParams { scan: self.params(), first_lane, line_reciprocal });
        self.bind_outputs(
            &mut launch,
            slots,
            lanes,
            if is_grouped { Fetch::Strided } else { Fetch::whole(lanes) },
        );
        if options.tails {
            launch.bind(Binding::tails(scan.dst, domain));
        }
        for (input, place) in scan.inputs.iter().enumerate() {
            let fetch = match place.fetch(&forwards, input + 1, axis, lanes) {
                _ if is_grouped && lanes > 1 => Fetch::Strided,
                _ if options.anchored => place.fetch_beside(&forwards, [input + 1, 0], axis, lanes),
                Fetch::Aligned if options.ragged => Fetch::Shifted,
                fetch => fetch,
            };
            launch.bind(self.input(input, lanes, fetch));
        }
        let chunk_groups = policy.line_groups(domain) * self.chunks_a_line();
        (launch, if short { self.chunks().div_ceil(tile_lines) } else { chunk_groups })
    }

    /// The elements in one vector of `scan/rows`.
    fn row_lanes(&self, forwards: &Domain) -> u32 {
        let (Self { scan, policy, .. }, axis) = (self, forwards.rank() - 1);
        let is_monotone = scan.monoid.is_monotone;
        if policy.group_lines > 1 && is_monotone && !scan.merges && line_len(forwards) >= policy.step() {
            // A thread takes a few rows in turn, which amortises the cost of keeping a sum monotone.
            return if policy.group_lines < MAX_LANES { MAX_LANES } else { MAX_LANES / 2 };
        }
        let stores_most =
            scan.dst.dtype.size() <= 4 && scan.dst.stores_whole_vectors(forwards, axis, MAX_LANES);
        match scan.lanes(*policy, forwards, axis) {
            2.. if !self.is_down && !is_monotone => MAX_LANES,
            2.. if scan.has_large_states() && stores_most => MAX_LANES,
            lanes => lanes,
        }
    }

    /// A thread's vectors in one tile. Larger states take fewer, since workgroup memory and registers limit occupancy.
    fn row_items(&self, lanes: u32) -> u32 {
        let most_items = match if self.sums_in_u32() { 4 } else { self.scan.state_bytes() } {
            // A sum that may be retried keeps its elements in registers to the end.
            ..=4 if self.scan.monoid.may_overflow() && lanes > 1 => THREAD_ELEMENTS / 2 / lanes,
            ..=4 if !self.policy.is_general => MAX_ITEMS,
            ..=MAX_SMALL_STATE_BYTES => MAX_ITEMS / 2,
            ..=MAX_PAIRED_STATE_BYTES if !self.is_down => 2,
            _ => 1,
        };
        let items = (THREAD_ELEMENTS / lanes).min(most_items);
        // A line of a few vectors a thread would leave most of a large tile empty.
        let filled = (line_len(&self.domain) / u64::from(256 * lanes)).clamp(1, items.into());
        if self.policy.has_tails { 1 << filled.ilog2() } else { items }
    }

    fn sums_in_u32(&self) -> bool {
        let Lines { monoid, merges, .. } = self.scan;
        !self.policy.is_general && !merges && monoid.sums_in_u32() && monoid.kind == DType::U64
    }

    /// Whether it sums contiguous bools into 64 bits.
    fn counts_bools(&self) -> bool {
        let (input, dst) = (self.scan.inputs[0], self.scan.dst);
        self.sums_in_u32()
            && (input.dtype, dst.dtype.size(), self.policy.group_lines) == (DType::Bool, 8, 1)
            && matches!(self.bool_fetch(), Fetch::Aligned | Fetch::Shifted)
    }

    fn bool_fetch(&self) -> Fetch {
        self.scan.inputs[0].fetch(&self.domain, 1, self.domain.rank() - 1, THREAD_ELEMENTS)
    }

    fn bools<'a>(&'a self, slots: &'a Domain) -> (Launch<'a>, u64) {
        let scan = ScanOptions { sums_in_u32: true, ..self.options(1) };
        let options = Bools { scan, lines: 1, rakers: 256, span: BOOL_SPAN };
        let mut launch = self.scan.monoid.new_launch(options, self.params());
        self.bind_outputs(&mut launch, slots, 1, Fetch::Strided);
        if !self.is_down {
            launch.bind(Binding::output("stash", self.scan.dst, &self.domain, 0));
        }
        let is_whole = self.chunk_len.is_multiple_of(THREAD_ELEMENTS.into());
        launch.bind(self.input(
            0,
            THREAD_ELEMENTS,
            if is_whole { self.bool_fetch() } else { Fetch::Shifted },
        ));
        let groups_a_chunk = if self.is_down { self.chunk_len.div_ceil(BOOL_SPAN.into()) } else { 1 };
        (launch, self.chunks() * groups_a_chunk)
    }

    fn columns<'a>(&'a self, slots: &'a Domain) -> (Launch<'a>, u64) {
        let Self { scan, policy, domain, .. } = self;
        let inner = domain.rank() - 2;
        // Large states need every thread that can be had, so a thread takes only the lines that share a word.
        let lanes = match scan.lanes(*policy, domain, inner) {
            lanes if scan.has_large_states() => lanes.min((4 / scan.dst.dtype.size() as u32).max(1)),
            lanes => lanes,
        };
        let takes_few = policy.is_general || scan.merges || scan.monoid.is_monotone;
        let items = if takes_few { FEW_COLUMN_ITEMS } else { policy.step() as u32 };
        let options = Columns { scan: self.options(lanes), items, prefetch: !policy.is_general };
        let params = ColumnParams { scan: self.params(), items: self.chunks() / u64::from(lanes) };
        let mut launch = scan.monoid.new_launch(options, params);
        self.bind_outputs(&mut launch, slots, lanes, Fetch::whole(lanes));
        for (input, place) in scan.inputs.iter().enumerate() {
            launch.bind(self.input(input, lanes, place.fetch(domain, input + 1, inner, lanes)));
        }
        (launch, params.items.div_ceil(256))
    }

    fn options(&self, lanes: u32) -> ScanOptions {
        let Lines { monoid, merges, reverse, inputs, .. } = self.scan;
        ScanOptions {
            monoid: monoid.options(merges),
            lanes,
            inputs: inputs.len() as u32,
            downsweep: self.is_down,
            has_totals: self.totals.is_some(),
            segments: monoid.has_segments,
            heads_last: monoid.has_segments && reverse && !merges,
            monotone: monoid.is_monotone,
            sums_in_u32: false,
        }
    }

    fn params(&self) -> ScanParams {
        let Self { scan: Lines { monoid, exclusive, .. }, chunk_len, .. } = *self;
        let (len, lines, chunks) = (line_len(&self.domain), line_count(&self.domain), self.chunks_a_line());
        ScanParams { monoid: monoid.params(), len, lines, chunks, chunk_len, exclusive }
    }

    /// Binds the output and the totals, as far as the pass has them.
    fn bind_outputs<'a>(&'a self, launch: &mut Launch<'a>, slots: &'a Domain, lanes: u32, store: Fetch) {
        let Lines { monoid, merges, dst, .. } = self.scan;
        if self.is_down {
            let dst = Binding::output("dst", dst, &self.domain, 0);
            launch.bind(if merges { monoid.states(dst) } else { dst.vectors(lanes, store) });
        }
        if let Some(totals) = self.totals {
            let bind = if self.is_down { Binding::input } else { Binding::output };
            launch.bind(monoid.states(bind("totals", totals, slots, 0)));
        }
    }

    fn input(&self, input: usize, lanes: u32, fetch: Fetch) -> Binding<'_> {
        let Lines { monoid, merges, inputs, .. } = self.scan;
        let binding = Binding::input(input_name(input), inputs[input], &self.domain, input + 1);
        match monoid.has_segments && input + 1 == inputs.len() {
            _ if merges => monoid.states(binding),
            true => binding.vectors(lanes, fetch).of_kind(DType::U32),
            false => binding.vectors(lanes, fetch),
        }
    }

    fn chunks_a_line(&self) -> u64 {
        line_len(&self.domain).div_ceil(self.chunk_len)
    }

    fn chunks(&self) -> u64 {
        line_count(&self.domain) * self.chunks_a_line()
    }
}
