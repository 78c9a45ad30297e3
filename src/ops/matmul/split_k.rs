//! What every matmul launch shares: its operands, its blocks, and a deterministic split of K.

use super::product::{A, B, C, DST, Product};
use crate::Result;
use crate::kernel::{Binding, Fetch, Input, Launch, Recorder};
use crate::layout::{Access, Domain};

/// Parts of K are multiples of this, which is a whole number of any kernel's vectors.
const PART_UNIT: u64 = 64;

/// K, dealt out in `count` parts of `depth` terms. The last may be shorter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Parts {
    pub count: u64,
    pub depth: u64,
}

impl Parts {
    /// At most `most` parts.
    pub fn of(depth: u64, most: u64) -> Self {
        let each = depth.div_ceil(most.max(1)).next_multiple_of(PART_UNIT);
        Self { count: depth.div_ceil(each), depth: each }
    }
}

/// A product whose output has one plane for each part of K.
#[derive(Clone)]
pub(super) struct Planes {
    pub product: Product,
    pub parts: Parts,
    /// The output's access to all the planes, which is what must be bound.
    output: Domain,
}

impl Product {
    /// Has `launch` compute the parts. Several go to scratch, and are then added in a fixed order.
    pub(super) fn record_parts(
        &self,
        recorder: &Recorder,
        parts: Parts,
        launch: impl FnOnce(&Planes) -> Result<()>,
    ) -> Result<()> {
        if parts.count == 1 {
            return launch(&Planes {
                product: self.clone(),
                parts,
                output: self.domain.with_operands(&[DST]),
            });
        }
        let [m, _, k] = self.axes();
        let len = parts.count * self.results();
        if !recorder.has_scratch_for(len, self.accumulator) {
            return self.record_halves(recorder, 0..k);
        }
        let partial = recorder.scratch(len, self.accumulator);
        let plane = Access::dense(&self.domain.shape, |axis| axis != k);
        // The partial sums are a matrix with a row for each part, to be multiplied by a row of ones.
        let mut fold = Product { a: Input::Constant(self.one()), b: partial, forced: None, ..self.clone() };
        fold.domain.shape[k] = parts.count as usize;
        (fold.domain.accesses[A], fold.domain.accesses[B]) = (Access::still(k + 1), plane.clone());
        fold.domain.accesses[B].strides[k] = self.results() as i64;

        let mut product = Product { dst: partial, c: None, factors: [self.one(), 0], ..self.clone() };
        product.domain.accesses[DST] = plane;
        launch(&Planes { product, parts, output: fold.domain.with_operands(&[B]) })?;

        fold.domain.insert(m + 1);
        fold.fold_columns();
        fold.record_fold(recorder)
    }

    /// How many blocks of `rows` by `cols` results lie down and across each matrix.
    pub(super) fn grid(&self, rows: u32, cols: u32) -> [u64; 2] {
        [self.lens()[0].div_ceil(rows.into()), self.lens()[1].div_ceil(cols.into())]
    }

    /// How many blocks a launch numbers.
    pub(super) fn blocks(&self, [down, across]: [u64; 2], parts: Parts) -> u64 {
        self.batch() * parts.count * down * across
    }

    /// Turns batch axes into more columns. Rows must stay at one, since b differs along the batch.
    fn fold_columns(&mut self) {
        self.domain.simplify(3);
        while self.axes()[0] > 0 && self.domain.merge(self.axes()[0] - 1, self.axes()[1]) {}
    }
}

impl Planes {
    /// How the output takes vectors of `lanes` columns.
    pub fn output_fetch(&self, lanes: u32) -> Fetch {
        let Product { dst, domain, .. } = &self.product;
        if dst.stores_whole_vectors(domain, self.product.axes()[1], lanes) {
            Fetch::Aligned
        } else {
            Fetch::Strided
        }
    }

    /// Binds the operands in the order that `wgsl/matmul/block.wgsl` expects. The output and the
    /// addend go in vectors of `lanes` columns.
    pub fn bind<'a>(&'a self, launch: &mut Launch<'a>, lanes: u32, fetch: Fetch, inputs: [Binding<'a>; 2]) {
        launch.bind(Binding::output("dst", self.product.dst, &self.output, 0).vectors(lanes, fetch));
        self.bind_inputs(launch, lanes, fetch, inputs);
    }

    /// Binds the output twice: for aligned vectors, and for the single elements at the edges of rows.
    pub fn bind_with_edges<'a>(&'a self, launch: &mut Launch<'a>, lanes: u32, inputs: [Binding<'a>; 2]) {
        launch.bind(Binding::output("dst", self.product.dst, &self.output, 0).vectors(lanes, Fetch::Aligned));
        launch.bind(Binding::output("edges", self.product.dst, &self.output, 0));
        self.bind_inputs(launch, lanes, Fetch::Strided, inputs);
    }

    fn bind_inputs<'a>(
        &'a self,
        launch: &mut Launch<'a>,
        lanes: u32,
        fetch: Fetch,
        [a, b]: [Binding<'a>; 2],
    ) {
        let Product { c, domain, .. } = &self.product;
        launch.bind(a);
        launch.bind(b);
        if let Some(c) = *c {
            let addend = Input::Memory(c).bind("c", domain, C, self.product.axes()[1], lanes);
            launch.bind(if fetch == Fetch::Strided { addend.vectors(lanes, fetch) } else { addend });
        }
    }

    /// Sets the parameters for blocks of `rows` by `cols` results, and returns how many there are.
    pub fn deal(&self, launch: &mut Launch, rows: u32, cols: u32) -> u64 {
        self.deal_blocks(launch, self.product.grid(rows, cols))
    }

    /// [`Self::deal`], for this many blocks down and across each matrix.
    pub fn deal_blocks(&self, launch: &mut Launch, blocks: [u64; 2]) -> u64 {
        let product = &self.product;
        let ([m, n, k], lens) = (product.axes(), product.lens());
        let counts = [
            ("rows", lens[0]),
            ("cols", lens[1]),
            ("depth", lens[2]),
            ("row_blocks", blocks[0]),
            ("col_blocks", blocks[1]),
            ("parts", self.parts.count),
            ("part_depth", self.parts.depth),
            ("dst_part", product.results()),
        ];
        counts.into_iter().for_each(|(name, count)| launch.param(name, count));
        let strides = [
            ("dst_row", DST, m),
            ("dst_col", DST, n),
            ("a_side", A, m),
            ("a_depth", A, k),
            ("b_side", B, n),
            ("b_depth", B, k),
            ("c_row", C, m),
            ("c_col", C, n),
        ];
        strides
            .into_iter()
            .for_each(|(name, operand, axis)| launch.stride(name, product.domain.stride(operand, axis)));
        launch.factors(product.factors);
        launch.walk(&product.domain, (0..m).rev());
        product.blocks(blocks, self.parts)
    }

    /// The cost of it all, where one read serves `reuse` multiplications; see `Profile::pass_cost`.
    pub fn cost(&self, reuse: u64) -> u64 {
        let product = &self.product;
        let terms = product.domain.elements();
        // Integer multiplies are some four times slower than float ones, and 64-bit ones sixteen.
        let slowness =
            if product.accumulator.is_float() { 1 } else { product.accumulator.bytes().pow(2) / 4 };
        (terms / 8).saturating_mul(slowness).max(terms / reuse * product.b.dtype.bytes())
            + product.results() * self.parts.count * product.dst.dtype.bytes()
    }
}
