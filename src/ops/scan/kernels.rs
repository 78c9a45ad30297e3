//! Launches the scan kernels.

use super::lines::{Kind, Lines};
use super::walk::{THREAD_SHARE, Walk, forwards, line_count, line_len};
use crate::kernel::{Binding, Fetch, Launch, Place, Recorder};
use crate::layout::Domain;
use crate::{DType, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Totals,
    Scan,
}

/// Lines in one window, cut into chunks of `len`. With `totals`, operand 2 leads to each line's first.
pub(super) struct Chunks {
    pub domain: Domain,
    pub len: u64,
    pub totals: Option<Place>,
}

impl Lines {
    /// Writes each chunk's total.
    pub(super) fn total(&self, recorder: &Recorder, walk: Walk, chunks: &Chunks) -> Result<()> {
        if !walk.is_rows {
            return self.columns(recorder, walk, chunks, Pass::Totals);
        }
        let (domain, slots) = (&chunks.domain, chunks.slots());
        let mut launch = self.new_launch("scan/row_totals");
        if let Some(totals) = chunks.totals {
            launch.bind(Binding::output("totals", totals, &slots, 0));
        }
        let (axis, lanes) = (
            domain.rank() - 1,
            if walk.is_general || walk.bundle > 1 { 1 } else { 16 / self.src.dtype.size() as u32 },
        );
        let is_backwards = lanes > 1 && domain.stride(1, axis) == -1 && self.src.is_padded;
        let fetch = if is_backwards { Fetch::Shifted } else { self.src.fetch(domain, 1, axis, lanes) };
        launch.bind(Binding::input("src", self.src, domain, 1).vectors(lanes, fetch));
        let unroll: u32 = match walk {
            Walk { is_general: true, .. } => 1,
            Walk { bundle: 2.., .. } => 8,
            _ => 2,
        };
        launch.define("TEAMS", walk.bundle);
        launch.define("UNROLL", unroll);
        launch.define("NARROW", self.is_narrow(walk));
        self.launch(recorder, launch, walk, chunks, chunks.count().div_ceil(walk.bundle.into()))
    }

    /// Scans each chunk, from the total before it if there are totals.
    pub(super) fn scan(&self, recorder: &Recorder, walk: Walk, chunks: &Chunks) -> Result<()> {
        if !walk.is_rows {
            return self.columns(recorder, walk, chunks, Pass::Scan);
        }
        let (domain, axis, slots) = (&chunks.domain, chunks.domain.rank() - 1, chunks.slots());
        let forwards = forwards(domain);
        let lanes = self.lanes(walk, &forwards, axis);
        let is_reversed = lanes > 1 && domain.stride(0, axis) < 0;
        // Workgroup memory decides how many tiles a core works on at once.
        let is_wide = self.accumulator == DType::U64 && !self.is_narrow(walk);
        let items = (THREAD_SHARE / lanes).min(if is_wide || walk.is_general { 4 } else { 8 });
        // A line of a few vectors a thread would leave most of a large tile empty.
        let filled = (line_len(domain) / u64::from(256 * lanes)).clamp(1, items.into());
        let items = if walk.has_edges { 1 << filled.ilog2() } else { items };
        let tile_lines = u64::from(256 * items * lanes) / line_len(domain);
        let is_short = chunks.totals.is_none() && tile_lines > 1 && walk.bundle == 1 && !walk.has_edges;
        let follows =
            |operand| domain.stride(operand, 0) == domain.stride(operand, 1) * line_len(domain) as i64;

        let mut launch = self.new_launch("scan/rows");
        let stores = if lanes > 1 { Fetch::Aligned } else { Fetch::Strided };
        launch.bind(Binding::output("dst", self.dst, domain, 0).vectors(lanes, stores));
        let src = Binding::input("src", self.src, domain, 1)
            .vectors(lanes, self.src.fetch(&forwards, 1, axis, lanes));
        if walk.has_edges {
            launch.bind(Binding::output("edges", self.dst, domain, 0));
        }
        launch.bind(if walk.has_edges { src.starting_anywhere() } else { src });
        if let Some(totals) = chunks.totals {
            launch.bind(Binding::input("totals", totals, &slots, 0));
        }
        launch.define("LANES", lanes);
        launch.define("ITEMS", items);
        launch.define("LINES", walk.bundle);
        // Long vectors and edges need the registers that reading ahead would take.
        launch.define("AHEAD", lanes <= 4 && !(walk.has_edges || walk.is_general || is_short));
        launch.define("NARROW", self.is_narrow(walk));
        launch.define("REVERSED", is_reversed);
        launch.define("SHORT", is_short);
        launch.define("FLAT", is_short && !walk.is_general && domain.rank() == 2 && follows(0) && follows(1));
        let groups = if is_short {
            chunks.count().div_ceil(tile_lines)
        } else {
            walk.bundles(domain) * chunks.per_line()
        };
        self.launch(recorder, launch, walk, chunks, groups)
    }

    fn columns(&self, recorder: &Recorder, walk: Walk, chunks: &Chunks, pass: Pass) -> Result<()> {
        let (domain, slots) = (&chunks.domain, chunks.slots());
        let inner = domain.rank() - 2;
        let lanes = self.lanes(walk, domain, inner);
        let mut launch = self.new_launch("scan/columns");
        if pass == Pass::Scan {
            launch.bind(
                Binding::output("dst", self.dst, domain, 0)
                    .vectors(lanes, self.dst.fetch(domain, 0, inner, lanes)),
            );
        }
        if let Some(totals) = chunks.totals {
            let bind = if pass == Pass::Scan { Binding::input } else { Binding::output };
            launch.bind(bind("totals", totals, &slots, 0));
        }
        launch.bind(
            Binding::input("src", self.src, domain, 1)
                .vectors(lanes, self.src.fetch(domain, 1, inner, lanes)),
        );
        launch.define("LANES", lanes);
        launch.define("ITEMS", if walk.is_general { 4u32 } else { 8 });
        self.launch(recorder, launch, walk, chunks, (chunks.count() / u64::from(lanes)).div_ceil(256))
    }

    /// Whether a tile's sums fit 32 bits, though the line's need 64.
    fn is_narrow(&self, walk: Walk) -> bool {
        !walk.is_general
            && self.kind == Kind::Sum
            && self.accumulator == DType::U64
            && self.src.dtype.size() <= 2
    }

    fn new_launch<'a>(&self, template: &'static str) -> Launch<'a> {
        Launch::new(template, if self.kind == Kind::Sum { "sum" } else { "product" }, self.accumulator)
    }

    fn launch(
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
        launch.param("len", line_len(domain));
        launch.param("lines", line_count(domain));
        launch.param("chunks", chunks.per_line());
        launch.param("chunk_len", chunks.len);
        launch.param("exclusive", self.exclusive.into());
        for (operand, name) in ["dst_step", "src_step", "totals_step"].into_iter().enumerate() {
            launch.stride(name, domain.accesses.get(operand).map_or(0, |access| access.strides[axis]));
        }
        launch.walk(domain, (0..axis).rev());
        launch.size(groups, domain.elements() * (self.src.dtype.bytes() + self.dst.dtype.bytes()));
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
