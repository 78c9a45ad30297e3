//! GEMV: a few rows times a matrix. Its simplest shape is also the general kernel, which takes all small work.

use super::gemm::{Blocking, GemmOptions, GemmParams, Vectors};
use super::loader::{A, B};
use super::product::Product;
use super::split_k::Slices;
use super::unfused::Demands;
use crate::Result;
use crate::device::thresholds::matmul::*;
use crate::formula::Fused;
use crate::kernel::{Count, Recorder, kernel};

kernel! {
    "matmul/gemv",
    options Gemv { gemm: GemmOptions, rows: u32, cols: u32, unroll: u32 }
    params GemvParams { gemm: GemmParams, team: Count, items: Count }
}

/// The most terms that one thread of a team sums, which bounds a workgroup's time.
const MAX_THREAD_DEPTH: u64 = 4096;
/// The most instructions that it spends on formulas. Some functions loop, and a device may bound a thread's iterations.
const MAX_THREAD_INSTRUCTIONS: u64 = 1 << 17;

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
    pub fn record_split_k_sum(&self, recorder: &Recorder) -> Result<()> {
        let cols = if self.fused_epilogue().most_copies(false) >= 4 { 4 } else { 1 };
        self.record_teams(recorder, TeamTile { cols, is_general: false, ..TeamTile::GENERAL })
    }

    pub fn record_gemv(mut self, recorder: &Recorder) -> Result<()> {
        if !self.is_common() {
            return self.record_general(recorder);
        }
        if self.lens()[0] > self.lens()[1] {
            self.transpose();
        }
        let ([_, n, k], main) = (self.axes(), self.main_input(B));
        let rows = self.lens()[0].next_power_of_two() as u32;
        let [a_size, b_size] = [A, B].map(|side| self.main_place(side).dtype.size() as u32);
        let (terms, cols) = if self.domain.stride(main, k) == 1 && self.domain.stride(main, n) != 1 {
            // A formula's matrix may be far narrower than the rows, and still needs wide reads. Only a single row
            // leaves enough registers for that.
            let a_bytes = if self.loaders[B].is_dense() || rows > 1 { 16 } else { 32 };
            let terms = (a_bytes / a_size).min(16 / b_size);
            // A small product is bound by latency, so more threads help it more than sharing the reads of a does.
            let most_cols = match self.domain.elements() / u64::from(terms) {
                _ if rows > 1 || !self.loaders[B].is_dense() => 4,
                ..=MAX_ONE_COLUMN_READS => 1,
                ..=MAX_TWO_COLUMN_READS if a_size == 4 => 2,
                _ => 4,
            };
            (terms, self.lens()[1].next_power_of_two().min(most_cols) as u32)
        } else {
            // One row of each thread's sums must fit in 8 KiB of workgroup memory too.
            (1, (16 / b_size).min(MAX_GEMV_SUMS / rows).min(32 / self.accumulator.size() as u32))
        };
        let tile = TeamTile { rows, cols, terms, is_general: false };
        // A long formula gets a kernel that takes one element at a time, and not a pass that stores it.
        let [a_copies, b_copies] = self.most_copies();
        let fits = a_copies >= 2 * rows * terms && b_copies >= 2 * cols * terms;
        self.record_teams(
            recorder,
            if fits {
                tile
            } else {
                TeamTile { rows: rows.min(1 << a_copies.ilog2()), cols: 1, terms: 1, ..tile }
            },
        )
    }

    /// How many times a kernel may write out each operand's loader.
    fn most_copies(&self) -> [u32; 2] {
        [A, B].map(|side| self.formula(side).map_or(u32::MAX, |formula| formula.most_copies(false)))
    }

    fn record_teams(&self, recorder: &Recorder, tile: TeamTile) -> Result<()> {
        let (depth, cores, along_k) = (self.lens()[2], recorder.profile.cores(), tile.terms > 1);
        let grid @ [_, col_blocks] = self.grid(tile.rows, tile.cols);
        let (teams, reads) = (self.batch() * grid[0] * col_blocks, depth.div_ceil(tile.terms.into()));
        let [a_arithmetic, b_arithmetic] =
            [A, B].map(|side| self.formula(side).as_ref().map_or(0, Fused::arithmetic));
        let arithmetic = a_arithmetic * u64::from(tile.rows) + b_arithmetic * u64::from(tile.cols);
        let thread_depth = (MAX_THREAD_INSTRUCTIONS / arithmetic.max(1)).clamp(1, MAX_THREAD_DEPTH);
        let wanted = (cores * GEMV_THREADS_PER_CORE).div_ceil(teams).max(depth.div_ceil(thread_depth));
        // A brief product would be over before a second dispatch, for split-K, had started.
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
        let useful =
            (wanted / team).min(reads / (team * MIN_READS_PER_SLICE)).min(self.most_slices(recorder));
        let slices =
            Slices::of(depth, if is_brief { 1 } else { useful }.max(depth.div_ceil(team * thread_depth)));
        let mut unroll = match tile {
            TeamTile { is_general: true, .. } => 1,
            TeamTile { rows: 8.., .. } if along_k => 1,
            _ if along_k => 2,
            _ if is_brief && reads >= MIN_READS_PER_SLICE * team => 8,
            _ => 4,
        };
        let (b_lanes, b_bytes) =
            (if along_k { tile.terms } else { tile.cols }, self.main_place(B).dtype.bytes());
        if !tile.is_general
            && !self.loaders[B].is_dense()
            && tile.rows == 1
            && u64::from(b_lanes) * b_bytes <= 8
        {
            // Short reads need to be more, for as many bytes to be in flight.
            unroll = (2 * unroll).min(8);
        }
        // The kernel writes out one more read, for the terms that are left at the end of K. A loop that takes one
        // term at a time leaves none.
        let (elements, most_copies) =
            ([tile.rows, tile.cols].map(|lines| lines * tile.terms), self.most_copies());
        unroll = [A, B]
            .into_iter()
            .fold(unroll, |unroll, side| unroll.min((most_copies[side] / elements[side]).saturating_sub(1)))
            .max(1);
        let reads_written = unroll + u32::from(unroll * tile.terms > 1);
        let matrix = self.domain.elements() / self.lens()[0];
        let demands = Demands {
            copies: [reads_written * elements[A], reads_written * elements[B], tile.rows * tile.cols],
            // The matrix is never stored to save time, and nor is small work.
            reuse: [if tile.is_general || self.lens()[1] <= MAX_GEMV_ROWS { 1 } else { col_blocks }, 1],
            idle_instructions: matrix.saturating_mul(b_bytes * IDLE_INSTRUCTIONS_PER_BYTE),
            other_bindings: 0,
            checks_operands: true,
        };
        if let Some(recorded) = self.record_unfused(recorder, demands) {
            return recorded;
        }

        let operands = [Vectors::new(tile.terms, true), Vectors::new(b_lanes, along_k)];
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
            launch.size(items.div_ceil(256 / team), gemm.cost(tile.rows.into(), grid));
            recorder.launch(launch)
        })
    }
}
