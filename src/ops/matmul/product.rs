//! A product as plain data, and how it is cut into pieces that fit the device.

use super::table::{Plan, Unit};
use crate::gpu::{Call, Place, Storage};
use crate::layout::{Access, Domain, elements};
use crate::ops::elementwise::{Formula, Input, Map};
use crate::plan::{Space, split, split_around};
use crate::{DType, Result, Scalar};

pub(super) const DST: usize = 0;
pub(super) const A: usize = 1;
pub(super) const B: usize = 2;
pub(super) const C: usize = 3;

/// The most terms in one piece. Only a broadcast or a very long row has more.
const MAX_DEPTH: usize = 1 << 25;

/// `dst = alpha·a@b + beta·c`.
#[derive(Clone)]
pub(super) struct Product<'a> {
    pub dst: Place<'a>,
    /// A constant only where partial sums are added up.
    pub a: Input<'a>,
    pub b: Place<'a>,
    pub c: Option<Place<'a>>,
    /// alpha and beta, as the accumulator's bits.
    pub factors: [u64; 2],
    pub accumulator: DType,
    /// The axes are [batch…, M, N, K]. With no addend, its access stands still.
    pub domain: Domain,
    pub forced: Option<Plan>,
}

impl<'a> Product<'a> {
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

    pub fn record(mut self, call: &Call) -> Result<()> {
        self.fold_batch();
        let (spaces, k) = (self.spaces(call), self.axes()[2]);
        split_around(self.domain.clone(), &spaces, k).try_for_each(|piece| {
            let is_whole = piece.fits && piece.domain.shape[k] <= MAX_DEPTH;
            let piece = self.with_domain(piece.domain);
            if is_whole { piece.record_piece(call) } else { piece.record_through_sums(call) }
        })
    }

    fn spaces(&self, call: &Call) -> [Space; 4] {
        let addend = self.c.map_or(Input::Constant(0), Input::Memory);
        [self.dst.space(call), self.a.space(call), self.b.space(call), addend.space(call)]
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
    pub fn replace(&mut self, operand: usize, place: Place<'a>, way: Access) {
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
    pub fn record_piece(mut self, call: &Call) -> Result<()> {
        // Kernels write along N, so that should be the output's finer axis.
        let ([m, n, _], [rows, cols, depth]) = (self.axes(), self.lens());
        if rows > 1 && (cols == 1 || self.domain.stride(DST, m).abs() < self.domain.stride(DST, n).abs()) {
            self.transpose();
        }
        let is_tiny = rows.max(cols).max(depth) <= 32;
        // Matrices make light work of a tile that is mostly empty.
        let has_matrices = || matches!(self.matrix_unit(call), Some(Unit::Matrices(_)));
        if self.forced.is_some() {
            self.record_tiles(call)
        } else if call.profile.is_small(self.domain.elements() / 8) {
            self.record_general(call)
        } else if depth <= 12 || is_tiny {
            self.record_direct(call)
        } else if rows.min(cols) <= 4 || (rows.min(cols) <= 8 && !has_matrices()) {
            self.record_few_rows(call)
        } else {
            self.record_tiles(call)
        }
    }

    /// Records what lies before and after `at` along `axis`, each with the kernel that suits it.
    pub fn record_cut(&self, call: &Call, axis: usize, at: usize) -> Result<()> {
        let ranges = [0..at, at..self.domain.shape[axis]];
        ranges
            .into_iter()
            .try_for_each(|range| self.with_domain(self.domain.narrowed(axis, range)).record_piece(call))
    }

    /// Records the two halves of the longest of `axes`, for a piece that needs too much scratch.
    pub fn record_halves(&self, call: &Call, axes: impl Iterator<Item = usize>) -> Result<()> {
        let longest =
            axes.max_by_key(|&axis| self.domain.shape[axis]).filter(|&axis| self.domain.shape[axis] > 1);
        let axis = longest.ok_or_else(|| call.broke("one result's partial sums fit the scratch"))?;
        self.domain.halves(axis).into_iter().try_for_each(|half| self.with_domain(half).record_piece(call))
    }

    /// For a piece that must be cut along K. Its sums gather in scratch at the accumulator's full
    /// precision, a bounded block of results at a time, and are rounded once at the end.
    fn record_through_sums(&self, call: &Call) -> Result<()> {
        let k = self.axes()[2];
        let dense = |domain: &Domain| Access::dense(&domain.shape, |axis| axis != k);
        let mut bounded = self.domain.clone();
        bounded.accesses.insert(0, dense(&self.domain));
        let bound = [Space::at_most(call.profile.scratch(), self.accumulator.bytes())];
        split(bounded, &bound).try_for_each(|block| {
            let mut domain = block.domain;
            domain.accesses.remove(0);
            let block = self.with_domain(domain);
            let storage = Storage::new(call, block.results() * self.accumulator.bytes())?;
            let sums = Place { storage: &storage, dtype: self.accumulator };
            block.gather_sums(call, sums, &dense(&block.domain))?;
            block.finish_sums(call, sums, dense(&block.domain))
        })
    }

    fn gather_sums(&self, call: &Call, sums: Place, access: &Access) -> Result<()> {
        let k = self.axes()[2];
        let mut whole = Product { dst: sums, c: Some(sums), factors: [self.one(); 2], ..self.clone() };
        (whole.domain.accesses[DST], whole.domain.accesses[C]) = (access.clone(), access.clone());
        let (spaces, depth) = (whole.spaces(call), whole.domain.shape[k]);
        for start in (0..depth).step_by(MAX_DEPTH) {
            for piece in
                split(whole.domain.narrowed(k, start..depth.min(start.saturating_add(MAX_DEPTH))), &spaces)
            {
                // Pieces come in order along K, and the first has nothing to add to.
                let c = whole.c.filter(|_| start + piece.start[k] > 0);
                Product { c, domain: piece.domain, ..whole }.record_piece(call)?;
            }
        }
        Ok(())
    }

    fn finish_sums(&self, call: &Call, sums: Place, access: Access) -> Result<()> {
        let mut domain = self.domain.with_operands(&[DST, DST, C]);
        domain.accesses[1] = access;
        domain.remove(self.axes()[2]);
        let (formula, second) = match self.c {
            Some(c) => (Formula::Add(self.factors), Input::Memory(c)),
            None => (Formula::Mul, Input::Constant(self.factors[0])),
        };
        Map { formula, accumulator: self.accumulator, dst: self.dst, inputs: &[Input::Memory(sums), second] }
            .record(call, domain)
    }
}
