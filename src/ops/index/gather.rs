//! The kernels that read by indices. Compressing, scattering and top-k use them too.

use super::pieces::{Indexed, IndexedParams, IndexedPiece};
use crate::kernel::{Binding, Count, Fetch, Launch, Place, Recorder, View, kernel};
use crate::layout::Access;
use crate::ops::elementwise::for_copying;
use crate::{DType, Result};

kernel! {
    "index/take",
    options Take { checks: bool, unroll: u32 }
    params TakeParams { indexed: IndexedParams, clears: bool }
}
kernel! {
    "index/ragged",
    options Ragged { checks: bool, rows: bool }
    params RaggedParams { indexed: IndexedParams, clears: bool, elements: Count, picks: Count }
}

/// What an index outside its axis does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::ops) enum Outside {
    /// It reads as zero, and is reported.
    Refused,
    /// It leaves its result as it was.
    Skipped,
    Impossible,
}

/// NumPy's `take_along_axis`. `src` has the rank of `dst`, which is not empty, and the others broadcast to that.
pub(in crate::ops) fn gather(
    recorder: &Recorder,
    dst: &View,
    (src, axis): (&View, usize),
    indices: &View,
    outside: Outside,
) -> Result<()> {
    let (to, from, kind) = for_copying(dst.place, src.place);
    // Judged by the source too, so that few rows of a large table and many take the same kernel.
    let elements = dst.layout.elements().max(src.layout.elements());
    let is_common = to.dtype == from.dtype || (to.dtype.is_float() && from.dtype.is_float());
    let is_general = recorder.profile.is_general(elements, is_common);
    let checks = outside == Outside::Refused;
    Indexed { shape: dst.shape(), views: &[dst, src, indices], operand: 1, axis, checks }.record(
        recorder,
        |piece| {
            let gather = Gather {
                piece,
                to,
                from,
                kind,
                checks,
                clears: piece.first == 0 && outside != Outside::Skipped,
            };
            match (piece.row_lanes(to, from), gather.ragged_lanes()) {
                _ if is_general => gather.aligned(recorder, 1, None),
                (Some(lanes), ragged) if ragged.is_none_or(|(wider, _)| wider <= lanes) => {
                    gather.aligned(recorder, lanes, Some(2))
                }
                (_, Some((lanes, has_rows))) => gather.ragged(recorder, lanes, has_rows),
                _ => gather.aligned(recorder, 1, Some(4)),
            }
        },
    )
}

struct Gather<'a> {
    piece: &'a IndexedPiece<'a>,
    to: Place,
    from: Place,
    kind: DType,
    checks: bool,
    /// Whether this piece writes the zeros of bad indices.
    clears: bool,
}

impl<'a> Gather<'a> {
    fn bind(&self, launch: &mut Launch<'a>, dst_lanes: u32, src_lanes: u32) {
        let piece = self.piece;
        launch.bind(
            Binding::output("dst", self.to, &piece.domain, 0).vectors(dst_lanes, Fetch::whole(dst_lanes)),
        );
        launch
            .bind(Binding::input("src", self.from, &piece.domain, 1).vectors_along(piece.inner(), src_lanes));
        launch.bind(piece.indices(1));
    }

    /// Without `unroll` it is the general kernel.
    fn aligned(&self, recorder: &Recorder, lanes: u32, unroll: Option<u32>) -> Result<()> {
        let (items, each) = (self.piece.elements() / u64::from(lanes), unroll.unwrap_or(1));
        let params = TakeParams { indexed: self.piece.params(items), clears: self.clears };
        let mut launch = Launch::new(Take { checks: self.checks, unroll: each }, params, self.kind);
        self.bind(&mut launch, lanes, lanes);
        if unroll.is_none() {
            launch.generalise();
        }
        self.piece.launch(recorder, launch, items, each.into())
    }

    /// The lanes of the ragged kernel, and whether it goes by rows, if it can serve.
    fn ragged_lanes(&self) -> Option<(u32, bool)> {
        let (domain, inner, size) = (&self.piece.domain, self.piece.inner(), self.to.dtype.size());
        let has_rows = domain.stride(2, inner) == 0 && domain.shape[inner] > 2;
        let lanes = if has_rows { (16 / size).min(1 << (domain.shape[inner] + 1).ilog2()) } else { 4 };
        let (Access { offset, strides }, dense) =
            (&domain.accesses[0], Access::dense(&domain.shape[..=inner], |_| true));
        let is_dense =
            (0..=inner).all(|axis| domain.shape[axis] == 1 || strides[axis] == dense.strides[axis]);
        (size <= 4 && is_dense && offset.is_multiple_of(lanes as u64) && self.to.is_padded)
            .then_some((lanes as u32, has_rows))
    }

    fn ragged(&self, recorder: &Recorder, lanes: u32, has_rows: bool) -> Result<()> {
        let (piece, elements) = (self.piece, self.piece.elements());
        let items = elements.div_ceil(lanes.into());
        let picks = if has_rows { elements / piece.domain.shape[piece.inner()] as u64 } else { elements };
        let params = RaggedParams { indexed: piece.params(items), clears: self.clears, elements, picks };
        let mut launch = Launch::new(Ragged { checks: self.checks, rows: has_rows }, params, self.kind);
        self.bind(&mut launch, lanes, 1);
        piece.launch(recorder, launch, items, 1)
    }
}
