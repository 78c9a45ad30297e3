//! A product as plain data, and how it is cut into pieces that fit the device.

use super::Precision;
use super::table::{Plan, Unit};
use crate::formula::Formula;
use crate::kernel::{Input, Place, Recorder};
use crate::layout::{Access, Domain, elements};
use crate::ops::elementwise::apply;
use crate::plan::{Pieces, Space, fits, split};
use crate::{DType, Result, Scalar};

pub(super) const DST: usize = 0;
pub(super) const A: usize = 1;
pub(super) const B: usize = 2;
pub(super) const C: usize = 3;

/// The most terms in one piece. Only a broadcast or a very long row has more.
const MAX_DEPTH: usize = 1 << 25;

/// `dst = alpha·a@b + beta·c`.
#[derive(Clone)]
pub(super) struct Product {
    pub dst: Place,
    /// A constant only where partial sums are added up.
    pub a: Input,
    pub b: Place,
    pub c: Option<Place>,
    /// alpha and beta, as the accumulator's bits.
    pub factors: [u64; 2],
    pub accumulator: DType,
    /// The axes are [batch…, M, N, K]. With no addend, its access stands still.
    pub domain: Domain,
    pub precision: Precision,
    pub forced: Option<Plan>,
}

impl Product {
    /// The indices of M, N and K.
    pub fn axes(&self) -> [usize; 3] {
        [3, 2, 1].map(|from_end| self.domain.rank() - from_end)
    }

    /// The lengths of M, N and K.
    pub fn lens(&self) -> [u64; 3] {
        self.axes().map(|axis| self.domain.shape[axis] as u64)
    }

    pub fn batch(&self) -> u64 {
        elements(&self.domain.shape[..self.axes()[0]])
    }

    pub fn results(&self) -> u64 {
        elements(&self.domain.shape[..self.axes()[2]])
    }

    pub fn one(&self) -> u64 {
        Scalar::one_bits(self.accumulator)
    }

    fn with_domain(&self, domain: Domain) -> Self {
        Self { domain, ..*self }
    }

    pub fn record(mut self, recorder: &Recorder) -> Result<()> {
        self.fold_batch();
        let (spaces, k) = (self.spaces(recorder), self.axes()[2]);
        if fits(&self.domain, &spaces) && self.domain.shape[k] <= MAX_DEPTH {
            return self.record_piece(recorder);
        }
        recorder.admit(self.pieces(&spaces))?;
        self.pieces(&spaces).holding([k]).try_for_each(|piece| {
            let (fits, piece) = (piece.fits, self.with_domain(piece.domain));
            if fits { piece.record_piece(recorder) } else { piece.record_through_sums(recorder) }
        })
    }

    fn pieces<'a>(&self, spaces: &'a [Space]) -> Pieces<'a> {
        split(self.domain.clone(), spaces).no_longer_than(self.axes()[2], MAX_DEPTH)
    }

    fn spaces(&self, recorder: &Recorder) -> [Space; 4] {
        let addend = self.c.map_or(Input::Constant(0), Input::Memory);
        [
            self.dst.space(&recorder.profile),
            self.a.space(&recorder.profile),
            self.b.space(&recorder.profile),
            addend.space(&recorder.profile),
        ]
    }

    /// Turns batch axes into more rows where b is shared, and into more columns where a is.
    pub fn fold_batch(&mut self) {
        self.domain.simplify(3);
        for axis in (0..self.axes()[0]).rev() {
            let [m, n, _] = self.axes();
            if !(self.domain.stride(B, axis) == 0 && self.domain.merge(axis, m))
                && self.domain.stride(A, axis) == 0
            {
                self.domain.merge(axis, n);
            }
        }
    }

    /// Reads operand `A` or `B` from somewhere else.
    pub fn replace(&mut self, operand: usize, place: Place, way: Access) {
        self.domain.accesses[operand] = way;
        if operand == A { self.a = Input::Memory(place) } else { self.b = place }
    }

    /// The same work as (bᵀ @ aᵀ)ᵀ.
    pub fn transpose(&mut self) {
        if let Input::Memory(a) = self.a {
            let [m, n, _] = self.axes();
            (self.a, self.b) = (Input::Memory(self.b), a);
            self.domain.swap(m, n);
            self.domain.accesses.swap(A, B);
        }
    }

    /// Chooses the kernel for a piece whose operands each lie in one window.
    pub fn record_piece(mut self, recorder: &Recorder) -> Result<()> {
        // Kernels write along N, so that should be the output's finer axis.
        let ([m, n, _], [rows, cols, depth]) = (self.axes(), self.lens());
        if rows > 1 && (cols == 1 || self.domain.stride(DST, m).abs() < self.domain.stride(DST, n).abs()) {
            self.transpose();
        }
        let is_tiny = rows.max(cols).max(depth) <= 32;
        // Matrices make light work of a tile that is mostly empty.
        let has_matrices = || matches!(self.matrix_unit(recorder), Some(Unit::Matrices(_)));
        // Few rows use each element that they read only a few times, so their time is that of the reads.
        let reuse = rows.min(cols).min(8);
        if self.forced.is_some() {
            self.record_tiles(recorder)
        } else if recorder.profile.is_small(self.domain.elements() / reuse) {
            self.record_general(recorder)
        } else if depth <= 12 || is_tiny {
            self.record_direct(recorder)
        } else if rows.min(cols) <= 4 || (rows.min(cols) <= 8 && !has_matrices()) {
            self.record_few_rows(recorder)
        } else {
            self.record_tiles(recorder)
        }
    }

    /// Records what lies before and after `at` along `axis`, each with the kernel that suits it.
    pub fn record_cut(&self, recorder: &Recorder, axis: usize, at: usize) -> Result<()> {
        let ranges = [0..at, at..self.domain.shape[axis]];
        ranges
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

    /// For a piece that must be cut along K. Its sums gather in scratch at the accumulator's full
    /// precision, and are rounded once at the end.
    fn record_through_sums(&self, recorder: &Recorder) -> Result<()> {
        let k = self.axes()[2];
        if !recorder.has_scratch_for(self.results(), self.accumulator) {
            return self
                .halves(recorder, 0..k)?
                .iter()
                .try_for_each(|half| half.record_through_sums(recorder));
        }
        let sums = recorder.scratch(self.results(), self.accumulator);
        let access = Access::dense(&self.domain.shape, |axis| axis != k);
        let mut whole = Product { dst: sums, c: Some(sums), factors: [self.one(); 2], ..self.clone() };
        (whole.domain.accesses[DST], whole.domain.accesses[C]) = (access.clone(), access.clone());
        for piece in whole.pieces(&whole.spaces(recorder)) {
            // Pieces come in order along K, and the first has nothing to add to.
            let c = whole.c.filter(|_| piece.start[k] > 0);
            Product { c, domain: piece.domain, ..whole }.record_piece(recorder)?;
        }
        self.finish_sums(recorder, sums, access)
    }

    fn finish_sums(&self, recorder: &Recorder, sums: Place, access: Access) -> Result<()> {
        let inputs = Vec::from_iter(std::iter::once(sums).chain(self.c));
        let mut domain = self.domain.with_operands(&[DST, DST, C][..=inputs.len()]);
        domain.accesses[1] = access;
        domain.remove(self.axes()[2]);
        let formula = Formula::linear(self.accumulator, self.factors[0], self.c.map(|_| self.factors[1]));
        apply(recorder, &formula, self.dst, &inputs, domain)
    }
}
