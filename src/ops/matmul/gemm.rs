//! What every matmul launch shares: its loaders, its epilogue and its grid of blocks. See `wgsl/matmul/parts.wgsl`.

use std::borrow::Cow;

use super::loader::{A, B};
use super::patches::{PatchOptions, PatchParams};
use super::product::Product;
use super::split_k::Slices;
use crate::DType;
use crate::kernel::{Binding, Count, Fetch, Launch, Options, fields};
use crate::layout::Domain;
use crate::ops::weights::{BlockOptions, BlockParams};

fields! {
    struct GemmOptions {
        a_loader: &'static str, a_along_k: bool, b_loader: &'static str, b_along_k: bool, tails: bool,
        blocks: Option<BlockOptions>, outer_pixel_axes: u32, patches: Option<PatchOptions>,
    }
    struct GemmParams {
        rows: Count, cols: Count, depth: Count, row_blocks: Count, col_blocks: Count,
        slices: Count, slice_depth: Count, slice_stride: Count, blocks: Option<BlockParams>,
        patches: Option<PatchParams>,
    }
}

/// A product that one launch computes.
#[derive(Clone)]
pub(super) struct Gemm<'a> {
    pub product: Cow<'a, Product<'a>>,
    pub slices: Slices,
    /// If there are several slices: the output's access to all of their planes.
    pub planes: Option<Domain>,
}

/// How a kernel reads or writes one of its three matrices.
#[derive(Clone, Copy)]
pub(super) struct Vectors {
    pub lanes: u32,
    /// Whether the lanes lie along K. Otherwise they lie across lines.
    pub along_k: bool,
    /// How all of its inputs are fetched. By default each is fetched as fast as its strides allow.
    pub fetch: Option<Fetch>,
}

impl Vectors {
    pub fn new(lanes: u32, along_k: bool) -> Self {
        Self { lanes, along_k, fetch: None }
    }

    pub fn strided_if(self, is_strided: bool) -> Self {
        Self { fetch: is_strided.then_some(Fetch::Strided), ..self }
    }

    fn read<'d>(self, input: Binding<'d>, axis: usize) -> Binding<'d> {
        match self.fetch {
            Some(fetch) => input.vectors(self.lanes, fetch),
            None => input.vectors_along(axis, self.lanes),
        }
    }
}

/// All that a launch needs to know of its kernel, beside that kernel's own options.
#[derive(Clone, Copy)]
pub(super) struct Blocking {
    pub operands: [Vectors; 2],
    /// Across columns. The epilogue's inputs are read in the same way.
    pub output: Vectors,
    /// Whether rows that start inside a vector are stored in aligned vectors all the same.
    pub tails: bool,
    /// How many blocks lie down and across each matrix.
    pub grid: [u64; 2],
}

impl Product<'_> {
    /// How many blocks of `rows` by `cols` results lie down and across each matrix.
    pub fn grid(&self, rows: u32, cols: u32) -> [u64; 2] {
        [self.lens()[0].div_ceil(rows.into()), self.lens()[1].div_ceil(cols.into())]
    }

    /// How many blocks a launch numbers.
    pub fn blocks(&self, [down, across]: [u64; 2], slices: Slices) -> u64 {
        self.batch() * slices.count * down * across
    }

    /// Vectors of the output, which are aligned if its rows allow.
    pub fn output_vectors(&self, lanes: u32) -> Vectors {
        let is_whole = self.dst().stores_whole_vectors(&self.domain, self.axes()[1], lanes);
        // Unless they are aligned, a vector's pixels could lie in two rows or images, and so have no one stride.
        let is_single = !is_whole
            && self.patches().is_some_and(|(side, _)| side == B)
            && !self.outer_pixel_axes().is_empty();
        Vectors::new(if is_single { 1 } else { lanes }, false).strided_if(!is_whole)
    }
}

impl Gemm<'_> {
    /// `kernel` adds its own options and parameters to the shared ones.
    pub fn new_launch<O: Options>(
        &self,
        Blocking { operands, output, tails, grid }: Blocking,
        kernel: impl FnOnce(GemmOptions, GemmParams) -> (O, O::Params),
    ) -> Launch<'_> {
        let product = &*self.product;
        let ([m, n, k], [rows, cols, depth], domain) = (product.axes(), product.lens(), &product.domain);
        let ([a_loader, b_loader], [a_along_k, b_along_k]) =
            (product.loaders.map(|loader| loader.name()), operands.map(|vectors| vectors.along_k));
        let ([row_blocks, col_blocks], Slices { count: slices, depth: slice_depth }) = (grid, self.slices);
        let (block_options, block_params) = product.block_fields().unzip();
        let (patch_options, patch_params) =
            product.patches().map(|(side, patches)| patches.fields(operands[side])).unzip();
        let (options, params) = kernel(
            GemmOptions {
                a_loader,
                a_along_k,
                b_loader,
                b_along_k,
                tails,
                blocks: block_options,
                outer_pixel_axes: product.outer_pixel_axes().len() as u32,
                patches: patch_options,
            },
            GemmParams {
                rows,
                cols,
                depth,
                row_blocks,
                col_blocks,
                slices,
                slice_depth,
                slice_stride: product.results(),
                blocks: block_params,
                patches: patch_params,
            },
        );

        let mut launch = Launch::new(options, params, product.accumulator);
        let (written, kind) = (self.planes.as_ref().unwrap_or(domain), product.epilogue.result_kind());
        let store = output.fetch.filter(|_| !tails).unwrap_or(Fetch::Aligned);
        launch.bind(
            Binding::output("dst", product.dst(), written, 0).vectors(output.lanes, store).of_kind(kind),
        );
        if tails {
            launch.bind(Binding::tails(product.dst(), written).of_kind(kind));
        }
        for (side, vectors) in [A, B].into_iter().zip(operands) {
            let axis = if vectors.along_k { k } else { m + side };
            product.attach_loader(&mut launch, side, vectors.lanes, |input| vectors.read(input, axis));
        }
        product
            .fused_epilogue()
            .attach(&mut launch, "epilogue", output.lanes, domain, |input| output.read(input, n));
        launch.walk(domain, [m, n, k].into_iter().chain((0..m).rev()));
        launch
    }

    /// The cost of it all, where one read serves `reuse` multiplications; see `Profile::pass_cost`.
    pub fn cost(&self, reuse: u64, grid: [u64; 2]) -> u64 {
        let (product, terms) = (&self.product, self.product.domain.elements());
        // Integer multiplies are some four times slower than float ones, and 64-bit ones sixteen.
        let slowness =
            if product.accumulator.is_float() { 1 } else { product.accumulator.bytes().pow(2) / 4 };
        let loading = |side: usize| match product.formula(side) {
            None => (terms / reuse).saturating_mul(product.dtype(side).bytes()),
            // Each block along the other side computes it again.
            Some(formula) => (terms / product.lens()[1 - side] * grid[1 - side])
                .saturating_mul(formula.element_cost(DType::U8)),
        };
        (terms / 8).saturating_mul(slowness).max(loading(A)).max(loading(B))
            + product.results()
                * self.slices.count
                * product.fused_epilogue().element_cost(product.dst().dtype)
    }
}
