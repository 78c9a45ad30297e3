//! Launches the scan kernels.

use super::lines::Lines;
use super::walk::{HEAVY_SCANNERS, THREAD_SHARE, Walk, forwards, line_count, line_len};
use crate::formula::Formula;
use crate::kernel::{Binding, Count, Fetch, Launch, Place, Recorder, fields, input_name, kernel};
use crate::layout::Domain;
use crate::ops::reduce::{Fold, MonoidOptions, MonoidParams};
use crate::{DType, Result};

fields! {
    /// What the three kernels share; see `wgsl/scan/carry.wgsl` and `wgsl/scan/part.wgsl`.
    struct ScanOptions {
        monoid: MonoidOptions, lanes: u32, inputs: u32, downsweep: bool, has_totals: bool,
        segments: bool, breaks_after: bool, monotone: bool, sums_in_u32: bool,
    }
    struct ScanParams { monoid: MonoidParams, len: Count, lines: Count, chunks: Count, chunk_len: Count, exclusive: bool }
}
kernel! {
    "scan/rows",
    options Rows {
        scan: ScanOptions, items: u32, lines: u32, scanners: u32, sums_twice: bool, prefetch: bool,
        reversed: bool, ragged: bool, anchored: bool, tails: bool, short: bool, flat: bool,
    }
    params RowParams { scan: ScanParams, first_lane: Option<Count>, per_line: Option<Count> }
}
kernel! { "scan/bools", options Bools { scan: ScanOptions, lines: u32, scanners: u32, span: u32 } params ScanParams }
kernel! {
    "scan/columns",
    options Columns { scan: ScanOptions, items: u32, prefetch: bool }
    params ColumnParams { scan: ScanParams, items: Count }
}

/// The results that a workgroup of `scan/bools` stores. Memory takes writes faster when they lie close together.
const BOOL_SPAN: u32 = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// Writes each chunk's total.
    Totals,
    /// Scans each chunk, from the total before it if there are totals.
    Scan,
}

/// Lines in one window, cut into chunks of `len`. With `totals`, the last operand leads to each line's first.
pub(super) struct Chunks {
    pub domain: Domain,
    pub len: u64,
    pub totals: Option<Place>,
}

impl Lines<'_> {
    pub(super) fn launch(&self, recorder: &Recorder, walk: Walk, chunks: &Chunks, pass: Pass) -> Result<()> {
        match chunks.totals {
            _ if !walk.is_rows => self.columns(recorder, walk, chunks, pass),
            Some(_) if self.counts_bools(walk, &chunks.domain) => self.bools(recorder, walk, chunks, pass),
            Some(totals) if pass == Pass::Totals && self.monoid.commutes() => {
                let elements = Formula::of_input(self.monoid.kind);
                let fold = Fold::new(self.monoid, &elements, self.inputs, totals);
                Fold { formula: fold.formula.filter(|_| !self.merges), keeps_states: true, ..fold }
                    .record_chunks(recorder, chunks.domain.with_operands(&[2, 1]), chunks.len)
            }
            _ => self.rows(recorder, walk, chunks, pass),
        }
    }

    fn rows(&self, recorder: &Recorder, walk: Walk, chunks: &Chunks, pass: Pass) -> Result<()> {
        let (domain, axis, slots) = (&chunks.domain, chunks.domain.rank() - 1, chunks.slots());
        let forwards = forwards(domain);
        let lanes = self.row_lanes(walk, &forwards, pass);
        let is_ragged = walk.has_tails || !line_len(domain).is_multiple_of(lanes.into());
        let sums_in_u32 = self.sums_tiles_in_32_bits(walk);
        // Workgroup memory and registers decide how many tiles a core works on at once.
        let most_items = match if sums_in_u32 { 4 } else { self.state_bytes() } {
            // A sum that may be tried again keeps its elements to the end.
            ..=4 if self.monoid.may_overflow() && lanes > 1 => THREAD_SHARE / 2 / lanes,
            ..=4 if !walk.is_general => 8,
            ..=8 => 4,
            ..=24 if pass == Pass::Totals => 2,
            _ => 1,
        };
        let items = (THREAD_SHARE / lanes).min(most_items);
        // A line of a few vectors a thread would leave most of a large tile empty.
        let filled = (line_len(domain) / u64::from(256 * lanes)).clamp(1, items.into());
        let items = if walk.has_tails { 1 << filled.ilog2() } else { items };
        let tile_lines = u64::from(256 * items * lanes) / line_len(domain);
        // A sum's carry takes registers, which a tile of even one whole line does without.
        let least_lines = if self.monoid.is_monotone && lanes > 1 && items <= 4 { 1 } else { 2 };
        let is_short =
            chunks.totals.is_none() && tile_lines >= least_lines && walk.bundle == 1 && !walk.has_tails;
        let follows =
            |operand| domain.stride(operand, 0) == domain.stride(operand, 1) * line_len(domain) as i64;
        let is_flat =
            is_short && !walk.is_general && domain.rank() == 2 && (0..=self.inputs.len()).all(follows);

        let is_anchored = walk.has_tails && (pass == Pass::Scan || self.monoid.is_monotone);
        let options = Rows {
            scan: ScanOptions { sums_in_u32, ..self.options(chunks, pass, lanes) },
            items,
            lines: walk.bundle,
            scanners: if self.is_heavy() { HEAVY_SCANNERS } else { 256 },
            sums_twice: self.monoid.may_overflow() && walk.bundle == 1 && lanes > 1,
            // Long vectors and tails need the registers that prefetching would take.
            prefetch: lanes <= 4 && !(walk.has_tails || walk.is_general || is_short),
            reversed: lanes > 1 && walk.bundle == 1 && domain.stride(0, axis) < 0,
            ragged: is_ragged,
            anchored: is_anchored,
            tails: walk.has_tails && pass == Pass::Scan,
            short: is_short,
            flat: is_flat,
        };
        let params = RowParams {
            scan: self.params(chunks),
            first_lane: is_anchored.then(|| domain.accesses[0].offset % u64::from(lanes)),
            per_line: (is_short && self.monoid.is_monotone)
                .then(|| (1u64 << 21).div_ceil(line_len(domain) / u64::from(lanes))),
        };
        let mut launch = self.monoid.new_launch(options, params);
        let store = if walk.bundle > 1 { Fetch::Strided } else { Fetch::whole(lanes) };
        self.bind_outputs(&mut launch, chunks, &slots, pass, (lanes, store));
        if options.tails {
            launch.bind(Binding::tails(self.dst, domain));
        }
        for (input, place) in self.inputs.iter().enumerate() {
            let fetch = match place.fetch(&forwards, input + 1, axis, lanes) {
                _ if walk.bundle > 1 && lanes > 1 => Fetch::Strided,
                _ if is_anchored => place.fetch_beside(&forwards, [input + 1, 0], axis, lanes),
                Fetch::Aligned if is_ragged => Fetch::Shifted,
                fetch => fetch,
            };
            launch.bind(self.input(input, domain, lanes, fetch));
        }
        let groups = if is_short {
            chunks.count().div_ceil(tile_lines)
        } else {
            walk.bundles(domain) * chunks.per_line()
        };
        self.finish(recorder, launch, walk, chunks, groups)
    }

    fn sums_tiles_in_32_bits(&self, walk: Walk) -> bool {
        !walk.is_general && !self.merges && self.monoid.sums_in_u32() && self.monoid.kind == DType::U64
    }

    /// Whether it sums bools that lie side by side, into 64 bits.
    fn counts_bools(&self, walk: Walk, domain: &Domain) -> bool {
        let fetch = self.inputs[0].fetch(domain, 1, domain.rank() - 1, THREAD_SHARE);
        self.sums_tiles_in_32_bits(walk)
            && (self.inputs[0].dtype, self.dst.dtype.size(), walk.bundle) == (DType::Bool, 8, 1)
            && matches!(fetch, Fetch::Aligned | Fetch::Shifted)
    }

    fn bools(&self, recorder: &Recorder, walk: Walk, chunks: &Chunks, pass: Pass) -> Result<()> {
        let (domain, slots) = (&chunks.domain, chunks.slots());
        let scan = ScanOptions { sums_in_u32: true, ..self.options(chunks, pass, 1) };
        let options = Bools { scan, lines: 1, scanners: 256, span: BOOL_SPAN };
        let mut launch = self.monoid.new_launch(options, self.params(chunks));
        self.bind_outputs(&mut launch, chunks, &slots, pass, (1, Fetch::Strided));
        if pass == Pass::Totals {
            launch.bind(Binding::output("stash", self.dst, domain, 0));
        }
        let fetch = match chunks.len.is_multiple_of(THREAD_SHARE.into()) {
            true => self.inputs[0].fetch(domain, 1, domain.rank() - 1, THREAD_SHARE),
            false => Fetch::Shifted,
        };
        launch.bind(self.input(0, domain, THREAD_SHARE, fetch));
        let each = if pass == Pass::Scan { chunks.len.div_ceil(BOOL_SPAN.into()) } else { 1 };
        self.finish(recorder, launch, walk, chunks, chunks.count() * each)
    }

    /// The elements in one access of `scan/rows`. Longer vectors share out the cost of scanning their totals,
    /// but a store of more than 32 bytes a thread is slow.
    fn row_lanes(&self, walk: Walk, forwards: &Domain, pass: Pass) -> u32 {
        let axis = forwards.rank() - 1;
        if walk.bundle > 1 && self.monoid.is_monotone && !self.merges && line_len(forwards) >= walk.step() {
            // A thread takes a few rows in turn, which shares out the cost of keeping a sum monotone.
            return if walk.bundle < 8 { 8 } else { 4 };
        }
        let stores_eight = self.dst.dtype.size() <= 4 && self.dst.stores_whole_vectors(forwards, axis, 8);
        match self.lanes(walk, forwards, axis) {
            2.. if pass == Pass::Totals && !self.monoid.is_monotone => 8,
            2.. if self.is_heavy() && stores_eight => 8,
            lanes => lanes,
        }
    }

    fn columns(&self, recorder: &Recorder, walk: Walk, chunks: &Chunks, pass: Pass) -> Result<()> {
        let (domain, slots) = (&chunks.domain, chunks.slots());
        let inner = domain.rank() - 2;
        // Costly states need every thread that can be had, unless a lone element would share its word.
        let lanes = match self.lanes(walk, domain, inner) {
            lanes if self.is_heavy() => lanes.min((4 / self.dst.dtype.size() as u32).max(1)),
            lanes => lanes,
        };
        let takes_few = walk.is_general || self.merges || self.monoid.is_monotone;
        let (scan, items) =
            (self.options(chunks, pass, lanes), if takes_few { 4 } else { walk.step() as u32 });
        let params = ColumnParams { scan: self.params(chunks), items: chunks.count() / u64::from(lanes) };
        let mut launch = self.monoid.new_launch(Columns { scan, items, prefetch: !walk.is_general }, params);
        self.bind_outputs(&mut launch, chunks, &slots, pass, (lanes, Fetch::whole(lanes)));
        for (input, place) in self.inputs.iter().enumerate() {
            launch.bind(self.input(input, domain, lanes, place.fetch(domain, input + 1, inner, lanes)));
        }
        self.finish(recorder, launch, walk, chunks, params.items.div_ceil(256))
    }

    fn options(&self, chunks: &Chunks, pass: Pass, lanes: u32) -> ScanOptions {
        ScanOptions {
            monoid: self.monoid.options(self.merges),
            lanes,
            inputs: self.inputs.len() as u32,
            downsweep: pass == Pass::Scan,
            has_totals: chunks.totals.is_some(),
            segments: self.monoid.has_segments,
            breaks_after: self.monoid.has_segments && self.reverse && !self.merges,
            monotone: self.monoid.is_monotone,
            sums_in_u32: false,
        }
    }

    fn params(&self, chunks: &Chunks) -> ScanParams {
        let (monoid, len, lines) =
            (self.monoid.params(), line_len(&chunks.domain), line_count(&chunks.domain));
        ScanParams {
            monoid,
            len,
            lines,
            chunks: chunks.per_line(),
            chunk_len: chunks.len,
            exclusive: self.exclusive,
        }
    }

    /// Binds the output and the totals, as far as the pass has them.
    fn bind_outputs<'a>(
        &self,
        launch: &mut Launch<'a>,
        chunks: &'a Chunks,
        slots: &'a Domain,
        pass: Pass,
        (lanes, store): (u32, Fetch),
    ) {
        if pass == Pass::Scan {
            let dst = Binding::output("dst", self.dst, &chunks.domain, 0);
            launch.bind(if self.merges { self.monoid.states(dst) } else { dst.vectors(lanes, store) });
        }
        if let Some(totals) = chunks.totals {
            let bind = if pass == Pass::Scan { Binding::input } else { Binding::output };
            launch.bind(self.monoid.states(bind("totals", totals, slots, 0)));
        }
    }

    fn input<'a>(&self, input: usize, domain: &'a Domain, lanes: u32, fetch: Fetch) -> Binding<'a> {
        let binding = Binding::input(input_name(input), self.inputs[input], domain, input + 1);
        match self.monoid.has_segments && input + 1 == self.inputs.len() {
            _ if self.merges => self.monoid.states(binding),
            true => binding.vectors(lanes, fetch).of_kind(DType::U32),
            false => binding.vectors(lanes, fetch),
        }
    }

    fn finish(
        &self,
        recorder: &Recorder,
        mut launch: Launch,
        walk: Walk,
        chunks: &Chunks,
        groups: u64,
    ) -> Result<()> {
        let domain = &chunks.domain;
        let axis = domain.rank() - 1;
        if walk.is_general {
            launch.generalise();
        }
        // With five operands there is no room for 32 axes, but fewer than that can move in one window.
        let moving = (0..axis).rev().filter(|&other| domain.shape[other] > 1 || other == 0);
        launch.walk(domain, std::iter::once(axis).chain(moving));
        let bytes = self.inputs.iter().map(|place| place.dtype.bytes()).sum::<u64>() + self.result_bytes();
        launch.size(groups, domain.elements() * bytes.max(self.state_bytes()));
        recorder.launch(launch)
    }
}

impl Chunks {
    fn per_line(&self) -> u64 {
        line_len(&self.domain).div_ceil(self.len)
    }

    fn count(&self) -> u64 {
        line_count(&self.domain) * self.per_line()
    }

    /// The box of the totals, which is what must be bound for them.
    fn slots(&self) -> Domain {
        let mut slots = self.domain.with_operands(&[self.domain.accesses.len() - 1]);
        slots.shape[self.domain.rank() - 1] = self.per_line() as usize;
        slots
    }
}
