//! GEMV: a few rows times a matrix. Its simplest shape is also the general kernel, which takes all small work.

use super::gemm::{Blocking, GemmOptions, GemmParams, Vectors};
use super::loader::{A, B};
use super::product::Product;
use super::split_k::Slices;
use crate::Result;
use crate::device::thresholds::matmul::*;
use crate::kernel::{Count, Recorder, kernel};

kernel! {
    "matmul/gemv",
    options Gemv { gemm: GemmOptions, rows: u32, cols: u32, unroll: u32 }
    params GemvParams { gemm: GemmParams, team: Count, items: Count }
}

/// The most terms that one thread of a team sums, which bounds a workgroup's time.
const MAX_THREAD_DEPTH: u64 = 4096;

/// What one team of threads computes.
#[derive(Clone, Copy)]
struct TeamTile {
    rows: u32,
    cols: u32,
    /// The terms in one read. Above 1, both operands are read along K.
    terms: u32,
    is_general: bool,
}

impl TeamTile {
    const GENERAL: Self = Self { rows: 1, cols: 1, terms: 1, is_general: true };
}

impl Product<'_> {
    /// Whether the dtypes of a and b are on the short list that gets kernels of its own. A formula has its own anyway.
    pub fn is_common(&self) -> bool {
        let [a, b] = [A, B].map(|side| self.dtype(side));
        a == b || (a.is_float() && b.is_float()) || !self.loaders.iter().all(|loader| loader.is_dense())
    }

    /// One pipeline for each accumulator serves every dtype and layout.
    pub fn record_general(&self, recorder: &Recorder) -> Result<()> {
        self.record_teams(recorder, TeamTile::GENERAL)
    }

    /// Adds up the slices of a split K.
    pub fn record_total(&self, recorder: &Recorder) -> Result<()> {
        self.record_teams(recorder, TeamTile { cols: 4, is_general: false, ..TeamTile::GENERAL })
    }

    pub fn record_gemv(mut self, recorder: &Recorder) -> Result<()> {
        if !self.is_common() {
            return self.record_general(recorder);
        }
        if self.lens()[0] > self.lens()[1] {
            self.transpose();
        }
        let ([_, n, k], lead) = (self.axes(), self.lead(B));
        let rows = self.lens()[0].next_power_of_two() as u32;
        let [a_size, b_size] = [A, B].map(|side| self.lead_place(side).dtype.size() as u32);
        let (terms, cols) = if self.domain.stride(lead, k) == 1 && self.domain.stride(lead, n) != 1 {
            (16 / a_size.max(b_size), self.lens()[1].next_power_of_two().min(4) as u32)
        } else {
            // One row of each thread's sums must fit in 8 KiB of workgroup memory too.
            (1, (16 / b_size).min(MAX_GEMV_SUMS / rows).min(32 / self.accumulator.size() as u32))
        };
        self.record_teams(recorder, TeamTile { rows, cols, terms, is_general: false })
    }

    fn record_teams(&self, recorder: &Recorder, tile: TeamTile) -> Result<()> {
        let (depth, cores, along_k) = (self.lens()[2], recorder.profile.cores(), tile.terms > 1);
        let grid @ [_, col_blocks] = self.grid(tile.rows, tile.cols);
        let (teams, reads) = (self.batch() * grid[0] * col_blocks, depth.div_ceil(tile.terms.into()));
        let wanted = (cores * GEMV_THREADS_A_CORE).div_ceil(teams).max(depth.div_ceil(MAX_THREAD_DEPTH));
        let is_brief =
            !along_k && !tile.is_general && depth <= MAX_BRIEF_DEPTH && teams * depth <= MAX_BRIEF_READS;
        // Neighbouring threads should read neighbouring memory: a team's members when reads run along K, and otherwise
        // the teams of a workgroup. For a brief product, uncoalesced reads cost less than idle cores would.
        let (least, most) = match (along_k, is_brief) {
            (true, _) => (COALESCED_ALONG_K, 256),
            (_, true) if teams < 2 * cores => (1, 256),
            (_, true) => (1, 256 / col_blocks.next_power_of_two().min(2)),
            _ => (1, 256 / col_blocks.next_power_of_two().min(COALESCED_ACROSS_COLUMNS)),
        };
        let team = wanted.next_power_of_two().clamp(least, most).min((reads / 4).next_power_of_two());
        let useful = (wanted / team).min(reads / (team * MIN_READS_A_SLICE)).min(self.most_slices(recorder));
        let slices =
            Slices::of(depth, if is_brief { 1 } else { useful }.max(depth.div_ceil(team * MAX_THREAD_DEPTH)));
        let unroll = match tile {
            TeamTile { is_general: true, .. } => 1,
            TeamTile { rows: 8.., .. } if along_k => 1,
            _ if along_k => 2,
            _ if is_brief && reads >= MIN_READS_A_SLICE * team => 8,
            _ => 4,
        };

        let operands = [
            Vectors::new(tile.terms, true),
            Vectors::new(if along_k { tile.terms } else { tile.cols }, along_k),
        ];
        let blocking = Blocking {
            operands,
            output: Vectors::new(tile.cols, false).strided_if(true),
            tails: false,
            grid,
        };
        self.record_slices(recorder, slices, |gemm| {
            let items = teams * slices.count;
            let mut launch = gemm.new_launch(blocking, |options, params| {
                (
                    Gemv { gemm: options, rows: tile.rows, cols: tile.cols, unroll },
                    GemvParams { gemm: params, team, items },
                )
            });
            if tile.is_general {
                launch.generalise();
            }
            launch.size(items.div_ceil(256 / team), gemm.cost(tile.rows.into()));
            recorder.launch(launch)
        })
    }
}
