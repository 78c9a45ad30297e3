//! A product as plain data, how it is cut into pieces that fit the device, and which kernel takes each.

use smallvec::SmallVec;

use super::Precision;
use super::loader::{A, B, Loader};
use super::table::{Plan, Unit};
use crate::device::thresholds::matmul::{
    MAX_DIRECT_DEPTH, MAX_DIRECT_SIDE, MAX_GEMV_ROWS, MAX_GEMV_ROWS_BESIDE_MATRICES,
};
use crate::formula::{Formula, Fused};
use crate::kernel::{Place, Recorder};
use crate::layout::{Access, Domain, elements};
use crate::ops::elementwise::apply;
use crate::plan::{Pieces, Space, fits, split};
use crate::{DType, Result, Scalar};

/// The most terms in one piece. Only a broadcast or a very long row has more.
const MAX_DEPTH: usize = 1 << 25;

/// `dst = epilogue(a@b)`.
#[derive(Clone)]
pub(super) struct Product<'a> {
    /// The output, the inputs of a's loader, those of b's, and those of the epilogue.
    pub places: SmallVec<[Place; 4]>,
    /// The axes are [batch…, M, N, K], with an access for each of `places`.
    pub domain: Domain,
    pub loaders: [Loader<'a>; 2],
    /// Its first argument is a finished sum.
    pub epilogue: &'a Formula,
    pub accumulator: DType,
    pub precision: Precision,
    pub forced: Option<Plan>,
}

/// Records a product of two tensors for another op. `places` and `domain` are as in [`Product`].
pub(crate) fn record_product(
    recorder: &Recorder,
    places: &[Place],
    domain: Domain,
    epilogue: &Formula,
) -> Result<()> {
    Product::new(places, domain, [Loader::Dense; 2], epilogue).record(recorder)
}

impl<'a> Product<'a> {
    /// A product that sums in the type which its `epilogue` takes.
    pub fn new(places: &[Place], domain: Domain, loaders: [Loader<'a>; 2], epilogue: &'a Formula) -> Self {
        let (accumulator, precision) = (epilogue.steps[0].kind, Precision::Full);
        Self { places: places.into(), domain, loaders, epilogue, accumulator, precision, forced: None }
    }

    /// The indices of M, N and K.
    pub fn axes(&self) -> [usize; 3] {
        [3, 2, 1].map(|from_end| self.domain.rank() - from_end)
    }

    /// The lengths of M, N and K.
    pub fn lens(&self) -> [u64; 3] {
        let mut lens = self.axes().map(|axis| self.domain.shape[axis] as u64);
        if let Some((side, _)) = self.patches() {
            lens[side] *= elements(&self.domain.shape[self.outer_pixel_axes()]);
        }
        lens
    }

    pub fn batch(&self) -> u64 {
        elements(&self.domain.shape[..self.outer_pixel_axes().start])
    }

    pub fn results(&self) -> u64 {
        elements(&self.domain.shape[..self.axes()[2]])
    }

    pub fn dst(&self) -> Place {
        self.places[0]
    }

    pub fn fused_epilogue(&self) -> Fused<'_> {
        Fused::new(self.epilogue, &self.places[self.inputs(B).end..])
    }

    pub fn with_domain(&self, domain: Domain) -> Self {
        Self { places: self.places.clone(), domain, ..*self }
    }

    /// The same operands, whose sums go through another `epilogue` into the dense scratch `sums`. An epilogue that
    /// reads a tensor reads `sums`, and so can add to them.
    pub fn summing_into(&self, sums: Place, epilogue: &'a Formula) -> Self {
        let (mut product, operands) = (Self { epilogue, ..self.clone() }, self.inputs(B).end);
        product.places.truncate(operands);
        product.domain.accesses.truncate(operands);
        let access = Access::dense(&self.domain.shape, |axis| axis != self.axes()[2]);
        for _ in epilogue.input_kinds().skip(1) {
            product.places.push(sums);
            product.domain.accesses.push(access.clone());
        }
        (product.places[0], product.domain.accesses[0]) = (sums, access);
        product
    }

    /// Loads operand `A` or `B` in another way, which reads `input` or nothing.
    pub fn set_loader(&mut self, side: usize, loader: Loader<'a>, input: Option<(Place, Access)>) {
        let (old, (place, access)) = (self.inputs(side), input.unzip());
        self.places.drain(old.clone());
        self.places.insert_many(old.start, place);
        self.domain.accesses.drain(old.clone());
        self.domain.accesses.insert_many(old.start, access);
        self.loaders[side] = loader;
    }

    /// The same work as (bᵀ @ aᵀ)ᵀ.
    pub fn transpose(&mut self) {
        let ([m, n, _], both, a) = (self.axes(), 1..self.inputs(B).end, self.inputs(A).len());
        self.places[both.clone()].rotate_left(a);
        self.domain.accesses[both].rotate_left(a);
        self.domain.swap(m, n);
        self.loaders.swap(A, B);
    }

    /// Turns batch axes into more rows where b is shared, and into more columns where a is.
    fn fold_batch(&mut self) {
        self.domain.simplify(3);
        for axis in (0..self.axes()[0]).rev() {
            let [m, n, _] = self.axes();
            let is_folded = !self.moves(B, axis) && self.domain.merge(axis, m);
            if !is_folded && !self.moves(A, axis) && !self.has_block_weights() {
                self.domain.merge(axis, n);
            }
        }
    }

    pub fn record(mut self, recorder: &Recorder) -> Result<()> {
        self.fold_batch();
        self.bound_storage(recorder);
        let (spaces, k) = (self.spaces(recorder), self.axes()[2]);
        if fits(&self.domain, &spaces) && self.domain.shape[k] <= self.most_terms(recorder) {
            return self.record_piece(recorder);
        }
        recorder.admit(self.pieces(recorder, &spaces))?;
        self.pieces(recorder, &spaces).holding([k]).try_for_each(|piece| {
            let (fits, piece) = (piece.fits, self.with_domain(piece.domain));
            if fits { piece.record_piece(recorder) } else { piece.record_through_sums(recorder) }
        })
    }

    /// The most terms in one piece. One line of a formula must fit the scratch, in case it is stored.
    fn most_terms(&self, recorder: &Recorder) -> usize {
        let are_dense = self.loaders.iter().all(|loader| loader.is_dense());
        if are_dense { MAX_DEPTH } else { 1 << (recorder.profile.scratch() / 8).ilog2() }
    }

    fn pieces<'s>(&self, recorder: &Recorder, spaces: &'s [Space]) -> Pieces<'s> {
        split(self.domain.clone(), spaces).no_longer_than(self.axes()[2], self.most_terms(recorder))
    }

    fn spaces(&self, recorder: &Recorder) -> SmallVec<[Space; 4]> {
        let mut spaces = SmallVec::from_iter(self.places.iter().map(|place| place.space(&recorder.profile)));
        if self.has_block_weights() {
            // They were cut to fit their bindings as they were loaded.
            spaces[self.inputs(B).start] = Space::at_most(Space::UNPAGED, 1);
        }
        spaces
    }

    /// Chooses the kernel for a piece whose operands each lie in one window.
    pub fn record_piece(mut self, recorder: &Recorder) -> Result<()> {
        if self.has_block_weights() {
            return self.record_block_weights(recorder);
        }
        // Kernels write along N, so that should be the output's finer axis.
        let ([m, n, _], [rows, cols, depth]) = (self.axes(), self.lens());
        if rows > 1 && (cols == 1 || self.domain.stride(0, m).abs() < self.domain.stride(0, n).abs()) {
            self.transpose();
        }
        let (fewest, has_matrices) =
            (rows.min(cols), || matches!(self.matrix_unit(recorder), Some(Unit::Matrices(_))));
        // The direct kernel computes a formula many times over, and would have it stored.
        let is_thin_formula = fewest <= MAX_GEMV_ROWS
            && rows.max(cols) > MAX_DIRECT_SIDE
            && !self.loaders[if self.lens()[0] > self.lens()[1] { A } else { B }].is_dense();
        if self.forced.is_some() {
            self.record_tiles(recorder)
        } else if recorder.profile.is_small(self.domain.elements() / fewest.min(MAX_GEMV_ROWS)) {
            // A GEMV's time is that of its reads, so those are what must be few.
            self.record_general(recorder)
        } else if depth <= MAX_DIRECT_DEPTH && is_thin_formula {
            self.record_gemv(recorder)
        } else if depth <= MAX_DIRECT_DEPTH || rows.max(cols).max(depth) <= MAX_DIRECT_SIDE {
            self.record_direct(recorder)
        } else if fewest <= MAX_GEMV_ROWS_BESIDE_MATRICES || (fewest <= MAX_GEMV_ROWS && !has_matrices()) {
            self.record_gemv(recorder)
        } else {
            self.record_tiles(recorder)
        }
    }

    /// Records what lies before and after `at` along `axis`, each with the kernel that suits it.
    pub fn record_cut(&self, recorder: &Recorder, axis: usize, at: usize) -> Result<()> {
        [0..at, at..self.domain.shape[axis]]
            .into_iter()
            .try_for_each(|range| self.with_domain(self.domain.narrowed(axis, range)).record_piece(recorder))
    }

    /// The two halves of the longest of `axes`, for a piece that needs too much scratch.
    fn halves(&self, recorder: &Recorder, axes: impl Iterator<Item = usize>) -> Result<[Self; 2]> {
        let halves = self.domain.halves(axes);
        let halves = halves.ok_or_else(|| recorder.broke("one result's partial sums fit the scratch"))?;
        Ok(halves.map(|half| self.with_domain(half)))
    }

    pub fn record_halves(&self, recorder: &Recorder, axes: impl Iterator<Item = usize>) -> Result<()> {
        self.halves(recorder, axes)?.into_iter().try_for_each(|half| half.record_piece(recorder))
    }

    /// Gathers the sums in scratch at the accumulator's precision, and then runs the epilogue as a pass of its own.
    /// That serves a piece that must be cut along K, and an epilogue that does not fit its kernel.
    pub fn record_through_sums(&self, recorder: &Recorder) -> Result<()> {
        let (k, kind) = (self.axes()[2], self.accumulator);
        if !recorder.has_scratch_for(self.results(), kind) {
            return self
                .halves(recorder, 0..k)?
                .iter()
                .try_for_each(|half| half.record_through_sums(recorder));
        }
        let (sums, one) = (recorder.scratch(self.results(), kind), Scalar::one_bits(kind));
        let (starting, adding) = (Formula::linear(kind, one, None), Formula::linear(kind, one, Some(one)));
        let whole = self.summing_into(sums, &adding);
        for piece in whole.pieces(recorder, &whole.spaces(recorder)) {
            let mut product = Product { domain: piece.domain, ..whole.clone() };
            // Pieces come in order along K, and the first has nothing to add to.
            if piece.start[k] == 0 {
                product.epilogue = &starting;
                _ = (product.places.pop(), product.domain.accesses.pop());
            }
            product.record_piece(recorder)?;
        }
        self.finish_sums(recorder, sums, whole.domain.accesses[0].clone())
    }

    /// Runs the epilogue on finished `sums`.
    pub fn finish_sums(&self, recorder: &Recorder, sums: Place, access: Access) -> Result<()> {
        let later = self.inputs(B).end..self.places.len();
        let inputs = Vec::from_iter([sums].into_iter().chain(self.places[later.clone()].iter().copied()));
        let mut domain = self.domain.with_operands(&Vec::from_iter([0, 0].into_iter().chain(later)));
        domain.accesses[1] = access;
        domain.remove(self.axes()[2]);
        apply(recorder, self.epilogue, self.dst(), &inputs, domain)
    }
}
