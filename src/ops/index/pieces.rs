//! Splits a gather or a scatter, in which one operand is addressed by indices, into pieces.
//!
//! The indexed axis joins the domain as one more, along which only that operand moves, and the splitter cuts it
//! like any other. Each piece's kernel is then predicated on an index falling in its part of the axis.

use smallvec::SmallVec;

use crate::kernel::{Binding, Count, Launch, Place, Recorder, Stride, View, Wide, fields};
use crate::layout::{Access, Domain};
use crate::plan::{Space, fits, split};
use crate::{DType, Result};

fields! {
    /// See `wgsl/common/piece.wgsl`.
    struct PieceParams { piece_bias: Wide, piece_len: Count }
    /// See `wgsl/index/indices.wgsl`.
    struct IndexParams { len: Wide, sign_bit: u32 }
    struct IndexedParams { index: IndexParams, piece: PieceParams, indexed_stride: Stride, items: Count }
}

impl PieceParams {
    /// The piece has `count` indices of an axis, at most 2^30, from `first`.
    pub fn new(first: usize, count: usize) -> Self {
        Self { piece_bias: Wide((MAX_PIECE_LEN as u64).wrapping_sub(first as u64)), piece_len: count as u64 }
    }
}

impl IndexParams {
    /// `indices` point into an axis of `len`. A negative one counts from the end if it `wraps`, and otherwise lies outside.
    pub fn new(indices: Place, len: usize, wraps: bool) -> Self {
        Self { len: Wide(len as u64), sign_bit: u32::from(wraps && indices.dtype.is_signed_integer()) << 31 }
    }
}

/// The most elements in a piece, and the most indices of the indexed axis. Windows do not bound a broadcast operand.
pub(super) const MAX_PIECE_LEN: usize = 1 << 30;

/// Work over `shape`. Every view broadcasts to it, except that the indexed view has its own length along `axis`.
pub(in crate::ops) struct Indexed<'a> {
    pub shape: &'a [usize],
    /// The output, the source, the indices and any more.
    pub views: &'a [&'a View],
    /// Which of the first two is indexed.
    pub operand: usize,
    pub axis: usize,
    /// How many indices of the axis come before the indexed view's own, and after them.
    pub others: [usize; 2],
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
        // An extra first access, which is never bound, sets the order of the axes and limits a piece's elements.
        let order = if self.operand == 0 { Access::dense(self.shape, |_| true) } else { access(0) };
        let mut domain =
            Domain::new(self.shape, [order].into_iter().chain((0..self.views.len()).map(access)));
        domain.simplify(0);
        let last = domain.rank();
        domain.append(self.axis_len().max(1));
        domain.accesses[self.operand + 1].strides[last] = indexed.layout.strides[self.axis];

        let own = self.views.iter().map(|view| view.place.space(&recorder.profile));
        let spaces: SmallVec<[Space; 5]> =
            [Space::at_most(MAX_PIECE_LEN as u64, 1)].into_iter().chain(own).collect();
        let pieces = || split(domain.clone(), &spaces).no_longer_than(last, MAX_PIECE_LEN);
        if !fits(&domain, &spaces) || domain.shape[last] > MAX_PIECE_LEN {
            recorder.admit(pieces())?;
        }
        pieces().try_for_each(|mut piece| {
            piece.domain.accesses.remove(0);
            launch(&IndexedPiece {
                domain: piece.domain,
                first: self.others[0] + piece.start[last],
                work: self,
            })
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

    /// The widest vector in which rows can be copied from `src` to `dst`, if each row has a single index.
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
            index: IndexParams::new(
                work.views[2].place,
                work.others[0] + work.axis_len() + work.others[1],
                work.checks,
            ),
            // An empty axis was given length 1 in the domain, but no index may fall in it.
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

    /// Records `launch`, whose workgroups have 256 threads that each take `per_thread` of the `items`.
    pub fn launch(&self, recorder: &Recorder, mut launch: Launch, items: u64, per_thread: u64) -> Result<()> {
        /// A random access moves a whole sector. This is in the units of `Profile::pass_cost`.
        const ITEM_COST: u64 = 64;
        if self.work.checks {
            launch.bind(Binding::report(recorder.report(recorder.op)));
        }
        launch.walk(&self.domain, (0..=self.inner()).rev());
        launch.size(items.div_ceil(256 * per_thread), (items * ITEM_COST).max(8 * self.elements()));
        recorder.launch(launch)
    }
}
