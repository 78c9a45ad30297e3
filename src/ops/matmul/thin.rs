//! The kernels for products that are bound by memory: short K, small matrices and few rows.

use super::product::{A, B, Product};
use super::split_k::Parts;
use crate::kernel::{Fetch, Input, Launch, Recorder};
use crate::{DType, Result};

/// The most terms that one thread of a team sums, which bounds a workgroup's time.
const MAX_THREAD_DEPTH: u64 = 4096;

/// How `few_rows` shares out one piece.
#[derive(Clone, Copy)]
struct Teams {
    rows: u32,
    cols: u32,
    /// The terms in one read. Above 1, both operands are read along K.
    terms: u32,
    is_general: bool,
}

impl Teams {
    const GENERAL: Self = Self { rows: 1, cols: 1, terms: 1, is_general: true };
}

impl Product {
    /// Whether the dtypes of a and b are on the short list that gets kernels of its own.
    pub(super) fn is_common(&self) -> bool {
        let b = self.b.dtype;
        self.a.place().is_none_or(|a| a.dtype == b || (a.dtype.is_float() && b.is_float()))
    }

    /// One pipeline for each accumulator serves every dtype and layout.
    pub(super) fn record_general(&self, recorder: &Recorder) -> Result<()> {
        self.record_teams(recorder, Teams::GENERAL)
    }

    /// Adds up partial sums.
    pub(super) fn record_fold(&self, recorder: &Recorder) -> Result<()> {
        self.record_teams(recorder, Teams { cols: 4, is_general: false, ..Teams::GENERAL })
    }

    pub(super) fn record_few_rows(mut self, recorder: &Recorder) -> Result<()> {
        if !self.is_common() {
            return self.record_general(recorder);
        }
        if self.lens()[0] > self.lens()[1] {
            self.transpose();
        }
        let [_, n, k] = self.axes();
        let rows = self.lens()[0].next_power_of_two() as u32;
        let widest = self.a.place().map_or(1, |a| a.dtype.size()).max(self.b.dtype.size()) as u32;
        let (terms, cols) = if self.domain.stride(B, k) == 1 && self.domain.stride(B, n) != 1 {
            (16 / widest, self.lens()[1].next_power_of_two().min(4) as u32)
        } else {
            // Each thread's sums must stay in registers, and one row of them in workgroup memory.
            let most = (32 / rows).min(32 / self.accumulator.size() as u32);
            (1, (16 / self.b.dtype.size() as u32).min(most))
        };
        self.record_teams(recorder, Teams { rows, cols, terms, is_general: false })
    }

    fn record_teams(&self, recorder: &Recorder, teams: Teams) -> Result<()> {
        let ([_, n, k], [rows, cols, depth]) = (self.axes(), self.lens());
        let is_along = teams.terms > 1;
        let col_blocks = cols.div_ceil(teams.cols.into());
        let items = self.batch() * rows.div_ceil(teams.rows.into()) * col_blocks;
        let reads = depth.div_ceil(teams.terms.into());
        let wanted = (recorder.profile.cores() * 1024).div_ceil(items).max(depth.div_ceil(MAX_THREAD_DEPTH));
        // Neighbouring threads should read neighbouring memory: a team's members when reads run
        // along K, and otherwise the teams of a workgroup.
        let is_brief = !is_along && !teams.is_general && depth <= 8192 && items * depth <= 1 << 21;
        let (least, most) = match (is_along, is_brief) {
            (true, _) => (32, 256),
            // Narrow reads cost a brief product less than a second dispatch, or idle cores, would.
            (_, true) if items < 2 * recorder.profile.cores() => (1, 256),
            (_, true) => (1, 256 / col_blocks.next_power_of_two().min(2)),
            _ => (1, 256 / col_blocks.next_power_of_two().min(16)),
        };
        let team = wanted.next_power_of_two().clamp(least, most).min((reads / 4).next_power_of_two());
        // A split costs a second dispatch, so it has to leave each thread real work.
        let useful = if is_brief {
            1
        } else {
            (wanted / team).min(reads / (team * 16)).min(self.most_parts(recorder))
        };
        let parts = Parts::of(depth, useful.max(depth.div_ceil(team * MAX_THREAD_DEPTH)));

        self.record_parts(recorder, parts, |planes| {
            let Product { a, b, domain, accumulator, .. } = &planes.product;
            let mut launch = Launch::new("matmul/few_rows", "", *accumulator);
            let (b_axis, b_lanes) = if is_along { (k, teams.terms) } else { (n, teams.cols) };
            let b = Input::Memory(*b).bind("b", domain, B, b_axis, b_lanes).along(is_along.into());
            planes.bind(&mut launch, teams.cols, Fetch::Strided, [a.bind("a", domain, A, k, teams.terms), b]);
            if teams.is_general {
                launch.generalise();
            }
            launch.define("ROWS", teams.rows);
            launch.define("COLS", teams.cols);
            let reads_in_flight: u32 = match teams {
                Teams { is_general: true, .. } => 1,
                Teams { rows: 8.., .. } if is_along => 1,
                _ if is_along => 2,
                _ if is_brief && reads >= 16 * team => 8,
                _ => 4,
            };
            launch.define("UNROLL", reads_in_flight);
            let items = planes.deal(&mut launch, teams.rows, teams.cols);
            launch.param("team", team);
            launch.param("items", items);
            launch.size(items.div_ceil(256 / team), planes.cost(teams.rows.into()));
            recorder.launch(launch)
        })
    }

    /// How many planes of partial sums the scratch holds.
    pub(super) fn most_parts(&self, recorder: &Recorder) -> u64 {
        recorder.profile.scratch() / (self.results() * self.accumulator.bytes())
    }

    pub(super) fn record_direct(&self, recorder: &Recorder) -> Result<()> {
        if !self.is_common() {
            return self.record_general(recorder);
        }
        let ([_, n, k], [rows, cols, depth]) = (self.axes(), self.lens());
        self.record_parts(recorder, Parts::of(depth, 1), |planes| {
            let Product { a, b, dst, domain, accumulator, .. } = &planes.product;
            let wide = if dst.dtype.size() == 2 && *accumulator != DType::U64 { 8 } else { 4 };
            // Long rows that do not start on whole vectors are still stored in vectors, between their edges.
            let has_edges = dst.can_store_between_edges(&recorder.profile, domain, n, wide)
                && planes.output_fetch(wide) != Fetch::Aligned
                && rows.min(cols) >= 64;
            let lanes = if has_edges || planes.output_fetch(wide) == Fetch::Aligned { wide } else { 4 };
            let fetch = planes.output_fetch(lanes);
            let mut b = Input::Memory(*b).bind("b", domain, B, n, lanes);
            if has_edges || fetch == Fetch::Strided {
                b = b.vectors(lanes, Fetch::Strided);
            }
            let terms = [8u32, 4].into_iter().find(|&terms| depth.is_multiple_of(terms.into())).unwrap_or(1);
            let own_rows: u32 = match rows {
                ..=2 => 1,
                3..=8 => 2,
                17.. if *accumulator == DType::U64 => 2,
                _ => 4,
            };
            let mut launch = Launch::new("matmul/direct", "", *accumulator);
            let inputs = [a.bind("a", domain, A, k, terms), b];
            launch.define("ROWS", own_rows);
            let items = if has_edges {
                planes.bind_with_edges(&mut launch, lanes, inputs);
                let (row_blocks, lanes) = (rows.div_ceil(own_rows.into()), u64::from(lanes));
                planes.deal_blocks(
                    &mut launch,
                    [row_blocks.next_multiple_of(lanes), (cols + lanes - 1).div_ceil(lanes)],
                )
            } else {
                planes.bind(&mut launch, lanes, fetch, inputs);
                planes.deal(&mut launch, own_rows, lanes)
            };
            launch.param("items", items);
            launch.size(items.div_ceil(256), planes.cost(16));
            recorder.launch(launch)
        })
    }
}
