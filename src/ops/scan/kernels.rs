//! Launches the scan kernels.

use super::lines::Lines;
use super::walk::{HEAVY_SCANNERS, THREAD_SHARE, Walk, forwards, line_count, line_len};
use crate::formula::Formula;
use crate::kernel::{Binding, Fetch, Launch, Place, Recorder};
use crate::layout::Domain;
use crate::ops::reduce::Fold;
use crate::{DType, Result};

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
        let is_ragged = walk.has_edges || !line_len(domain).is_multiple_of(lanes.into());
        let is_narrow = self.sums_tiles_in_32_bits(walk);
        // Workgroup memory and registers decide how many tiles a core works on at once.
        let most_items = match if is_narrow { 4 } else { self.state_bytes() } {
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
        let items = if walk.has_edges { 1 << filled.ilog2() } else { items };
        let tile_lines = u64::from(256 * items * lanes) / line_len(domain);
        // A sum's carry takes registers, which a tile of even one whole line does without.
        let least_lines = if self.monoid.is_monotone && lanes > 1 && items <= 4 { 1 } else { 2 };
        let is_short =
            chunks.totals.is_none() && tile_lines >= least_lines && walk.bundle == 1 && !walk.has_edges;
        let follows =
            |operand| domain.stride(operand, 0) == domain.stride(operand, 1) * line_len(domain) as i64;
        let is_flat =
            is_short && !walk.is_general && domain.rank() == 2 && (0..=self.inputs.len()).all(follows);

        let mut launch = self.new_launch(
            "scan/rows",
            chunks,
            &slots,
            pass,
            (lanes, if walk.bundle > 1 { Fetch::Strided } else { Fetch::whole(lanes) }),
        );
        if walk.has_edges && pass == Pass::Scan {
            launch.bind(Binding::output("edges", self.dst, domain, 0));
        }
        let is_anchored = walk.has_edges && (pass == Pass::Scan || self.monoid.is_monotone);
        if is_anchored {
            launch.param("first_lane", domain.accesses[0].offset % u64::from(lanes));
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
        launch.define("ITEMS", items);
        launch.define("SUMS_TWICE", self.monoid.may_overflow() && walk.bundle == 1 && lanes > 1);
        launch.define("LINES", walk.bundle);
        launch.define("SCANNERS", if self.is_heavy() { HEAVY_SCANNERS } else { 256 });
        // Long vectors and edges need the registers that reading ahead would take.
        launch.define("AHEAD", lanes <= 4 && !(walk.has_edges || walk.is_general || is_short));
        launch.define("NARROW", is_narrow);
        launch.define("REVERSED", lanes > 1 && walk.bundle == 1 && domain.stride(0, axis) < 0);
        launch.define("RAGGED", is_ragged);
        launch.define("ANCHORED", is_anchored);
        launch.define("SHORT", is_short);
        launch.define("FLAT", is_flat);
        if is_short && self.monoid.is_monotone {
            launch.param("per_line", (1u64 << 21).div_ceil(line_len(domain) / u64::from(lanes)));
        }
        let groups = if is_short {
            chunks.count().div_ceil(tile_lines)
        } else {
            walk.bundles(domain) * chunks.per_line()
        };
        self.finish(recorder, launch, walk, chunks, groups)
    }

    fn sums_tiles_in_32_bits(&self, walk: Walk) -> bool {
        !walk.is_general && !self.merges && self.monoid.is_narrow() && self.monoid.kind == DType::U64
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
        let mut launch = self.new_launch("scan/bools", chunks, &slots, pass, (1, Fetch::Strided));
        if pass == Pass::Totals {
            launch.bind(Binding::output("stash", self.dst, domain, 0));
        }
        let fetch = match chunks.len.is_multiple_of(THREAD_SHARE.into()) {
            true => self.inputs[0].fetch(domain, 1, domain.rank() - 1, THREAD_SHARE),
            false => Fetch::Shifted,
        };
        launch.bind(self.input(0, domain, THREAD_SHARE, fetch));
        launch.define("LINES", 1u32);
        launch.define("SCANNERS", 256u32);
        launch.define("NARROW", true);
        launch.define("SPAN", BOOL_SPAN);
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
        let mut launch = self.new_launch("scan/columns", chunks, &slots, pass, (lanes, Fetch::whole(lanes)));
        for (input, place) in self.inputs.iter().enumerate() {
            launch.bind(self.input(input, domain, lanes, place.fetch(domain, input + 1, inner, lanes)));
        }
        let takes_few = walk.is_general || self.merges || self.monoid.is_monotone;
        launch.define("ITEMS", if takes_few { 4 } else { walk.step() as u32 });
        launch.define("AHEAD", !walk.is_general);
        let items = chunks.count() / u64::from(lanes);
        launch.param("items", items);
        self.finish(recorder, launch, walk, chunks, items.div_ceil(256))
    }

    /// A launch with its output and the totals bound.
    fn new_launch<'a>(
        &self,
        template: &'static str,
        chunks: &'a Chunks,
        slots: &'a Domain,
        pass: Pass,
        (lanes, store): (u32, Fetch),
    ) -> Launch<'a> {
        let mut launch = Launch::new(template, self.monoid.name(), self.monoid.kind);
        self.monoid.define(&mut launch, self.merges);
        if pass == Pass::Scan {
            let dst = Binding::output("dst", self.dst, &chunks.domain, 0);
            launch.bind(if self.merges { self.monoid.states(dst) } else { dst.vectors(lanes, store) });
        }
        if let Some(totals) = chunks.totals {
            let bind = if pass == Pass::Scan { Binding::input } else { Binding::output };
            launch.bind(self.monoid.states(bind("totals", totals, slots, 0)));
        }
        launch.define("LANES", lanes);
        launch
    }

    fn input<'a>(&self, input: usize, domain: &'a Domain, lanes: u32, fetch: Fetch) -> Binding<'a> {
        let binding = Binding::input(["x0", "x1", "x2"][input], self.inputs[input], domain, input + 1);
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
        launch.define("INPUTS", self.inputs.len() as u32);
        launch.define("SEGMENTS", self.monoid.has_segments);
        launch.define("BREAKS_AFTER", self.monoid.has_segments && self.reverse && !self.merges);
        launch.define("MONOTONE", self.monoid.is_monotone);
        launch.param("len", line_len(domain));
        launch.param("lines", line_count(domain));
        launch.param("chunks", chunks.per_line());
        launch.param("chunk_len", chunks.len);
        launch.param("exclusive", self.exclusive.into());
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
