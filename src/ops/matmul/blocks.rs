//! Products by block weights: which kernel takes them, and the GEMV that takes a few rows.

use super::gemm::{Blocking, GemmOptions, GemmParams, Vectors};
use super::loader::{A, B, Loader};
use super::product::Product;
use super::split_k::Slices;
use super::table::{Plan, Unit};
use super::unfused::Demands;
use crate::device::Profile;
use crate::device::thresholds::matmul::MAX_GEMV_ROWS;
use crate::device::thresholds::weights::{
    GemvTile, MAX_GEMV_ROWS_BESIDE_MATRICES, MAX_GEMV_ROWS_BESIDE_REGISTERS, gemv_tile,
};
use crate::kernel::{Place, Recorder, View, kernel};
use crate::layout::{Access, Layout};
use crate::ops::weights::{Band, BlockOptions, BlockParams, Blocks, GROUP, Rows};
use crate::{DType, Result, Weights};

kernel! {
    "matmul/block_gemv",
    options BlockGemv { gemm: GemmOptions, threads: u32, rows: u32, lanes: u32, cols: u32, unroll: u32, prefetches: bool }
    params GemmParams
}

/// Kernels start at a multiple of this many weights in a row, which is a whole block of any format.
const START_UNIT: usize = 256;
/// The most terms that one thread sums, which bounds a workgroup's time and keeps the sums accurate.
const MAX_THREAD_DEPTH: u64 = 4096;

impl Plan {
    /// The same plan with steps of whole groups, if its kernel can load block weights.
    pub(super) fn for_block_weights(mut self, profile: &Profile) -> Option<Self> {
        self.tile.size[2] = self.tile.size[2].next_multiple_of(GROUP as u32);
        (matches!(self.unit, Unit::Matrices(_)) && self.unit.takes(&self.tile, profile, DType::F32))
            .then_some(self)
    }
}

impl<'a> Product<'a> {
    /// Records one product for each band of `weights`, which takes the place of b.
    pub fn record_bands(&self, recorder: &Recorder, weights: &'a Weights) -> Result<()> {
        let [_, n, k] = self.axes();
        weights.bands().try_for_each(|(rows, band)| {
            let (mut product, mut access) =
                (self.with_domain(self.domain.narrowed(n, rows)), Access::still(k + 1));
            (access.strides[n], access.strides[k]) = (weights.shape()[1] as i64, 1);
            let (loader, place) = match band {
                Band::Dense(matrix) => {
                    access.offset = matrix.layout.offset;
                    (Loader::Dense, matrix.place(recorder))
                }
                Band::Blocks(blocks) => {
                    let dtype =
                        if self.dtype(A).size() == 2 && blocks.fits_f16 { DType::F16 } else { DType::F32 };
                    (Loader::Blocks { blocks, dtype, most_stored: 0 }, blocks.place(recorder, 0))
                }
            };
            product.set_loader(B, loader, Some((place, access)));
            product.record(recorder)
        })
    }

    pub fn has_block_weights(&self) -> bool {
        matches!(self.loaders[B], Loader::Blocks { .. })
    }

    /// The weights, and the row and the column at which this piece starts in them.
    fn block_start(&self) -> Option<(&Blocks, usize, usize)> {
        let Loader::Blocks { blocks, .. } = self.loaders[B] else { return None };
        let (offset, columns) = (self.domain.accesses[self.inputs(B).start].offset, blocks.columns as u64);
        Some((blocks, (offset / columns) as usize, (offset % columns) as usize))
    }

    pub fn block_fields(&self) -> Option<(BlockOptions, BlockParams)> {
        self.block_start().map(|(blocks, row, column)| (blocks.options(), blocks.params(row, column)))
    }

    /// Stores this piece's weights in `dst`, as `access` lays them out.
    pub fn decode_blocks(&self, recorder: &Recorder, dst: Place, access: &Access) -> Result<()> {
        let (blocks, row, column) =
            self.block_start().ok_or_else(|| recorder.broke("b has blocks to decode"))?;
        let axes = &self.axes()[1..];
        let layout = Layout {
            shape: axes.iter().map(|&axis| self.domain.shape[axis]).collect(),
            strides: axes.iter().map(|&axis| access.strides[axis]).collect(),
            offset: access.offset,
        };
        blocks.decode(recorder, &View { place: dst, layout }, Rows::From(row), column)
    }

    /// [`Self::record_piece`], for block weights.
    pub fn record_block_weights(&self, recorder: &Recorder) -> Result<()> {
        let [rows, _, depth] = self.lens();
        // A piece ends inside a block only where a row of x or of the weights is cut to fit a binding.
        let is_whole_blocks = |(blocks, _, column): (&Blocks, usize, usize)| {
            blocks.has_one_slab()
                && column.is_multiple_of(START_UNIT)
                && depth.is_multiple_of(blocks.format.weights as u64)
        };
        if !self.block_start().is_some_and(is_whole_blocks) {
            return self.record_stored(recorder, B);
        }
        let has_matrices = || matches!(self.matrix_unit(recorder), Some(Unit::Matrices(_)));
        let is_thin = rows <= MAX_GEMV_ROWS_BESIDE_MATRICES
            || (rows <= MAX_GEMV_ROWS_BESIDE_REGISTERS && !has_matrices());
        if is_thin && self.forced.is_none() {
            self.record_block_gemv(recorder)
        } else {
            self.record_tiles(recorder)
        }
    }

    fn record_block_gemv(&self, recorder: &Recorder) -> Result<()> {
        let [all_rows, all_cols, depth] = self.lens();
        let rows = all_rows.min(MAX_GEMV_ROWS).next_power_of_two() as u32;
        let lines = self.batch() * all_rows.div_ceil(rows.into()) * all_cols;
        let tile @ GemvTile { threads, lanes, cols, unroll, prefetches } =
            gemv_tile(&recorder.profile, rows, lines, depth);
        let grid = self.grid(rows, lanes * cols);
        let demands = Demands {
            copies: [4 * (rows * tile.step()).div_ceil(4 * threads), 1, rows],
            // The whole workgroup waits while a step is staged, which doubles what a formula costs.
            reuse: [2 * grid[1] - 1, 1],
            idle_instructions: 0,
            other_bindings: 0,
            checks_operands: false,
        };
        if let Some(recorded) = self.record_unfused(recorder, demands) {
            return recorded;
        }

        let (groups, step) = (self.batch() * grid[0] * grid[1], u64::from(tile.step()));
        // Split-K costs a second dispatch, so it is for long rows that leave most cores idle.
        let useful =
            (recorder.profile.cores() / groups).min(depth / (4 * step)).min(self.most_slices(recorder));
        let needed = depth.div_ceil(u64::from(threads / lanes) * MAX_THREAD_DEPTH);
        let slices = Slices::in_units(depth, useful.max(needed), step.max(START_UNIT as u64));
        let operands = [Vectors::new(4, true), Vectors::new(GROUP as u32, true)];
        let blocking =
            Blocking { operands, output: Vectors::new(1, false).strided_if(true), tails: false, grid };
        self.record_slices(recorder, slices, |gemm| {
            let options = |gemm| BlockGemv { gemm, threads, rows, lanes, cols, unroll, prefetches };
            let mut launch = gemm.new_launch(blocking, |gemm, params| (options(gemm), params));
            launch.size(self.blocks(grid, slices), gemm.cost(4 * u64::from(rows), grid));
            recorder.launch(launch)
        })
    }
}
