//! Launches the two tile kernels: register tiles, and cooperative matrices.

use super::gemm::{Blocking, Gemm, GemmOptions, GemmParams, Vectors};
use super::loader::{A, B, Loader};
use super::product::Product;
use super::rescale::{LOW_SCALE, ScaleParams};
use super::table::{Plan, Unit};
use crate::device::Class;
use crate::device::speeds::Tile;
use crate::kernel::{Fetch, Launch, Recorder, fields, kernel};
use crate::{DType, Result};

fields! {
    struct TileOptions { tile_m: u32, tile_n: u32, tile_k: u32, subtile_m: u32, subtile_n: u32, stages: u32, prefetch: u32 }
}
kernel! {
    "matmul/tiled",
    options Tiled {
        gemm: GemmOptions, tile: TileOptions, threads: u32, unroll: u32,
        a_k_major: bool, b_k_major: bool, epilogue_rows: u32, only_fallbacks: bool,
    }
    params GemmParams
}
kernel! {
    "matmul/cooperative",
    options Cooperative {
        fragment: &'static str, gemm: GemmOptions, tile: TileOptions, threads: u32, side: u32, subgroup: u32, vectors: bool,
        scaling: &'static str, multiply: &'static str, low_scale: Option<u32>, epilogue_fragments: u32,
    }
    params CooperativeParams { gemm: GemmParams, scales: Option<ScaleParams> }
}

impl From<&Tile> for TileOptions {
    fn from(
        &Tile { size: [tile_m, tile_n, tile_k], subtile: [subtile_m, subtile_n], stages, prefetch }: &Tile,
    ) -> Self {
        Self { tile_m, tile_n, tile_k, subtile_m, subtile_n, stages, prefetch }
    }
}

impl Tile {
    /// Whether each thread of the register kernel would stage a whole number of 4 x 4 blocks of `A` or `B`.
    fn has_whole_blocks(&self, side: usize) -> bool {
        (self.size[side] * self.size[2]).is_multiple_of(16 * self.subtiles())
    }
}

impl Product<'_> {
    /// Whether the register kernel can read an operand along K, in blocks that it transposes.
    pub fn transposes_blocks(&self, side: usize, tile: &Tile) -> bool {
        (self.dtype(side).size() == 4 || !self.loaders[side].is_dense())
            && tile.has_whole_blocks(side)
            && self.is_k_major(side)
            && self.main_fetch(side, self.axes()[2], 4) == Fetch::Aligned
    }

    /// The vectors in which the cooperative kernel would read an operand: 16 bytes of its dtype, or 4 elements if
    /// only those are aligned.
    pub fn staged_vectors(&self, side: usize) -> (u32, Fetch) {
        let vectors = |lanes| (lanes, self.main_fetch(side, self.inner_axis(side), lanes));
        let whole = vectors(16 / self.dtype(side).size() as u32);
        [whole, vectors(4)].into_iter().find(|&(_, fetch)| fetch == Fetch::Aligned).unwrap_or(whole)
    }

    /// Whether a formula reads bytes along K, of which each of `threads` can take 16 at once.
    pub fn reads_16_bytes(&self, side: usize, tile: &Tile, threads: u32) -> bool {
        self.main_place(side).dtype.size() == 1
            && tile.size[2].is_multiple_of(16)
            && tile.size[side] * tile.size[2] >= 16 * threads
            && self.main_fetch(side, self.axes()[2], 16) == Fetch::Aligned
    }
}

impl Gemm<'_> {
    /// With `only_fallbacks`, the caller binds the flags of the blocks to compute.
    pub fn on_registers(&self, recorder: &Recorder, tile: &Tile, only_fallbacks: bool) -> Launch<'_> {
        let product = &self.product;
        let operands = [A, B].map(|side| match product.loaders[side] {
            Loader::Patches(patches) => {
                patches.vectors(4, tile.has_whole_blocks(side) && patches.has_whole_vectors(4))
            }
            _ if product.transposes_blocks(side, tile) => Vectors::new(4, true),
            loader => Vectors::new(4, false).strided_if(
                loader.is_dense() && product.main_fetch(side, product.axes()[side], 4) != Fetch::Aligned,
            ),
        });
        let is_unrolled = recorder.profile.class != Class::Software && product.accumulator != DType::U64;
        let most_rows = product.fused_epilogue().most_copies(false) / tile.subtile[1];
        let epilogue_rows = [tile.subtile[0], 4].into_iter().find(|&rows| rows <= most_rows).unwrap_or(1);
        let options = |gemm| Tiled {
            gemm,
            tile: tile.into(),
            threads: tile.subtiles(),
            unroll: if is_unrolled { tile.size[2] } else { 2 },
            a_k_major: product.is_k_major(A),
            b_k_major: product.is_k_major(B),
            epilogue_rows,
            only_fallbacks,
        };
        let blocking = self.tile_blocking(tile, operands, product.output_vectors(4));
        self.sized(self.new_launch(blocking, |gemm, params| (options(gemm), params)), tile, blocking)
    }

    /// The caller binds what the unit's scaling needs, if it has one.
    pub fn on_matrices(
        &self,
        recorder: &Recorder,
        plan: &Plan,
        scales: Option<ScaleParams>,
    ) -> Result<Launch<'_>> {
        let (product, Plan { unit, tile, .. }) = (&self.product, plan);
        let matrices = recorder
            .profile
            .matrices
            .ok_or_else(|| recorder.broke("matrices are used only where offered"))?;
        let fragment = if *unit == Unit::Matrices(DType::F32) { DType::F32 } else { DType::F16 };
        let (scaling, multiply) = match unit {
            Unit::NarrowingMatrices => ("per_tile", "plain"),
            Unit::ScaledMatrices => ("per_line", "plain"),
            Unit::SplitMatrices => ("per_line", "split"),
            _ => ("none", "plain"),
        };
        let mut output =
            product.output_vectors((16 / product.dst().dtype.size() as u32).min(matrices.side).min(8));
        if output.fetch.is_some() && product.patches().is_some() {
            // An image of 14 x 14 or 6 x 6 pixels has whole vectors of four.
            output = product.output_vectors(4);
        }
        if output.fetch.is_some() {
            output.lanes = 1;
        }
        let (threads, across) = (tile.subtiles() * matrices.subgroup, tile.subtile[1] / matrices.side);
        // Reading scales makes each copy of the epilogue far slower to build.
        let copies = across * (matrices.side.pow(2) / matrices.subgroup).max(output.lanes);
        let is_unrolled = scales.is_none() && copies <= product.fused_epilogue().most_copies(false);
        let options = |gemm| Cooperative {
            fragment: fragment.name(),
            gemm,
            tile: tile.into(),
            threads,
            side: matrices.side,
            subgroup: matrices.subgroup,
            vectors: matrices.takes_vectors() && fragment == DType::F16,
            scaling,
            multiply,
            low_scale: (*unit == Unit::SplitMatrices).then_some(LOW_SCALE),
            epilogue_fragments: if is_unrolled { across } else { 1 },
        };
        let lanes = |side| {
            if product.reads_16_bytes(side, tile, threads) { 16 } else { product.staged_vectors(side).0 }
        };
        let operands = [A, B].map(|side| match product.loaders[side] {
            Loader::Patches(patches) => patches.vectors(lanes(side), true),
            _ => Vectors::new(lanes(side), product.is_k_major(side)),
        });
        let blocking = self.tile_blocking(tile, operands, output);
        let mut launch = self
            .new_launch(blocking, |gemm, params| (options(gemm), CooperativeParams { gemm: params, scales }));
        launch.kernel.has_fallback = product.forced.is_none();
        Ok(self.sized(launch, tile, blocking))
    }

    fn tile_blocking(&self, tile: &Tile, operands: [Vectors; 2], output: Vectors) -> Blocking {
        Blocking { operands, output, tails: false, grid: self.product.grid(tile.size[0], tile.size[1]) }
    }

    fn sized<'l>(&self, mut launch: Launch<'l>, tile: &Tile, blocking: Blocking) -> Launch<'l> {
        launch.size(
            self.product.blocks(blocking.grid, self.slices),
            self.cost(tile.size[0].into(), blocking.grid),
        );
        launch
    }
}
