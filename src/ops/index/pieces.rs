//! Cuts work in which one operand is addressed by indices.
//!
//! The indexed axis joins the box as one more, along which that operand alone moves, and the splitter cuts
//! it like any other. A piece's kernel then acts only on the indices that fall in its part of the axis.

use smallvec::SmallVec;

use crate::kernel::{Binding, Count, Launch, Place, Recorder, Stride, View, Wide, fields};
use crate::layout::{Access, Domain};
use crate::plan::{IndexCheck, Space, fits, split};
use crate::{DType, Error, Result, Tensor};

fields! {
    /// See `wgsl/common/piece.wgsl`.
    struct PieceParams { lead: Wide, piece_len: Count }
    /// See `wgsl/index/indices.wgsl`.
    struct IndexParams { len: Wide, sign_bit: u32 }
    struct IndexedParams { index: IndexParams, piece: PieceParams, indexed_stride: Stride, items: Count }
}

impl PieceParams {
    /// The piece has `count` indices of an axis, at most 2^30, from `first`.
    pub fn new(first: usize, count: usize) -> Self {
        Self { lead: Wide((1u64 << 30).wrapping_sub(first as u64)), piece_len: count as u64 }
    }
}

impl IndexParams {
    /// `indices` point into an axis of `len`. A negative one counts from the end if it `wraps`, and otherwise lies outside.
    pub fn new(indices: Place, len: usize, wraps: bool) -> Self {
        Self { len: Wide(len as u64), sign_bit: u32::from(wraps && indices.dtype.is_signed_integer()) << 31 }
    }
}

/// The most elements in a piece, and the most of the indexed axis. Windows do not bound what is broadcast.
const MAX_LEN: usize = 1 << 30;

/// Work over `shape`, to which every view broadcasts, but for the indexed one along `axis`.
pub(in crate::ops) struct Indexed<'a> {
    pub shape: &'a [usize],
    /// The output, the source, the indices and any more.
    pub views: &'a [&'a View],
    /// Which of the first two is indexed.
    pub operand: usize,
    pub axis: usize,
    /// Whether a bad index is reported. If not it is skipped, and so is a negative one.
    pub checks: bool,
}

/// One piece. Its domain has an access for each view, and ends in its part of the indexed axis.
pub(in crate::ops) struct IndexedPiece<'a> {
    pub domain: Domain,
    /// Where that part starts.
    pub first: usize,
    work: &'a Indexed<'a>,
}

impl Indexed<'_> {
    fn axis_len(&self) -> usize {
        self.views[self.operand].shape()[self.axis]
    }

    pub fn record(&self, recorder: &Recorder, launch: impl Fn(&IndexedPiece) -> Result<()>) -> Result<()> {
        let mut indexed = self.views[self.operand].clone();
        indexed.layout.shape[self.axis] = 1;
        let access =
            |operand| if operand == self.operand { &indexed } else { self.views[operand] }.access(self.shape);
        // A first access of its own sets the order of the walk, and bounds a piece.
        let order = if self.operand == 0 { Access::dense(self.shape, |_| true) } else { access(0) };
        let mut domain =
            Domain::new(self.shape, [order].into_iter().chain((0..self.views.len()).map(access)));
        domain.simplify(0);
        let last = domain.rank();
        domain.append(self.axis_len().max(1));
        domain.accesses[self.operand + 1].strides[last] = indexed.layout.strides[self.axis];

        let own = self.views.iter().map(|view| view.place.space(&recorder.profile));
        let spaces: SmallVec<[Space; 5]> =
            [Space::at_most(MAX_LEN as u64, 1)].into_iter().chain(own).collect();
        let pieces = || split(domain.clone(), &spaces).no_longer_than(last, MAX_LEN);
        if !fits(&domain, &spaces) || domain.shape[last] > MAX_LEN {
            recorder.admit(pieces())?;
        }
        pieces().try_for_each(|mut piece| {
            piece.domain.accesses.remove(0);
            launch(&IndexedPiece { domain: piece.domain, first: piece.start[last], work: self })
        })
    }
}

impl IndexedPiece<'_> {
    /// The innermost axis of the walk.
    pub fn inner(&self) -> usize {
        self.domain.rank() - 2
    }

    pub fn elements(&self) -> u64 {
        crate::layout::elements(&self.domain.shape[..=self.inner()])
    }

    /// The most lanes in which rows can move from `src` to `dst`, where each row has one index.
    pub fn row_lanes(&self, dst: Place, src: Place) -> Option<u32> {
        let is_still = |operand| self.domain.stride(operand, self.inner()) == 0;
        let widths = [16, 8, 4].into_iter().map(|bytes| bytes / dst.dtype.size() as u32);
        widths
            .filter(|&lanes| lanes > 1 && lanes as usize * src.dtype.size() <= 32)
            .filter(|_| (2..self.domain.accesses.len()).all(is_still))
            .find(|&lanes| dst.stores_whole_vectors(&self.domain, self.inner(), lanes))
    }

    pub fn params(&self, items: u64) -> IndexedParams {
        let (work, axis) = (self.work, self.inner() + 1);
        IndexedParams {
            index: IndexParams::new(work.views[2].place, work.axis_len(), work.checks),
            // An empty axis has one index in the box, and none in truth.
            piece: PieceParams::new(self.first, self.domain.shape[axis].min(work.axis_len())),
            indexed_stride: self.domain.stride(work.operand, axis),
            items,
        }
    }

    /// Binds the indices, `lanes` at a time.
    pub fn indices(&self, lanes: u32) -> Binding<'_> {
        Binding::input("indices", self.work.views[2].place, &self.domain, 2)
            .vectors_along(self.inner(), lanes)
            .of_kind(DType::U64)
    }

    /// Records `launch`, in which each of 256 threads takes `each` of `items`.
    pub fn launch(&self, recorder: &Recorder, mut launch: Launch, items: u64, each: u64) -> Result<()> {
        /// An access at random moves a whole sector.
        const ITEM_COST: u64 = 64;
        if self.work.checks {
            check_indices(recorder, &mut launch, self.work.views[2].place, self.work.axis_len());
        }
        launch.walk(&self.domain, (0..=self.inner()).rev());
        launch.size(items.div_ceil(256 * each), (items * ITEM_COST).max(8 * self.elements()));
        recorder.launch(launch)
    }
}

/// Has the kernel report an index that lies outside.
pub(in crate::ops) fn check_indices(recorder: &Recorder, launch: &mut Launch, indices: Place, len: usize) {
    let check = IndexCheck { len: len as u64, is_signed: indices.dtype.is_signed_integer() };
    launch.bind(Binding::report(recorder.report(check)));
}

impl Tensor {
    pub(in crate::ops) fn check_holds_indices(&self, op: &'static str) -> Result<()> {
        if self.dtype.is_float() || self.dtype == DType::Bool {
            return Err(Error::DTypeMismatch {
                op,
                expected: DType::I64,
                found: self.dtype,
                are_indices: true,
            });
        }
        Ok(())
    }
}
