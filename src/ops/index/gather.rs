//! The gather kernels. `take`, `compress`, scatters and top-k all use them.

use super::pieces::{Indexed, IndexedParams, IndexedPiece};
use crate::Result;
use crate::kernel::{Binding, Count, Fetch, Launch, Place, Recorder, View, kernel};
use crate::layout::Access;
use crate::ops::elementwise::for_copying;

kernel! {
    "index/take",
    options Take { checks: bool, unroll: u32 }
    params TakeParams { indexed: IndexedParams, clears: bool }
}
kernel! {
    "index/ragged",
    options Ragged { checks: bool, rows: bool }
    params RaggedParams { indexed: IndexedParams, clears: bool, elements: Count, lookups: Count }
}

/// What happens to an index that is out of range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::ops) enum Outside {
    /// It reads as zero, and is reported.
    Refused,
    /// It leaves its result as it was.
    Skipped,
    /// The caller guarantees that there is none.
    Impossible,
}

enum Method {
    Aligned { unroll: u32 },
    Ragged { rows: bool },
}

/// NumPy's `take_along_axis`. `src` has the rank of `dst`, which is not empty, and the others broadcast to that.
pub(in crate::ops) fn gather(
    recorder: &Recorder,
    dst: &View,
    src: (&View, usize),
    indices: &View,
    outside: Outside,
) -> Result<()> {
    record(recorder, dst, src, indices, outside, [0, 0])
}

/// A [`gather`] whose source lies in several parts along its axis. It writes the results that come from `src`, and
/// `others` is how much of the axis comes before and after that.
pub(in crate::ops) fn gather_from_part(
    recorder: &Recorder,
    dst: &View,
    src: (&View, usize),
    indices: &View,
    others: [usize; 2],
) -> Result<()> {
    record(recorder, dst, src, indices, Outside::Refused, others)
}

fn record(
    recorder: &Recorder,
    dst: &View,
    (src, axis): (&View, usize),
    indices: &View,
    outside: Outside,
    others: [usize; 2],
) -> Result<()> {
    let (to, from, kind) = for_copying(dst.place, src.place);
    // The source's size counts too, so that gathers of few and of many rows from one large table share a pipeline.
    let elements = dst.layout.elements().max(src.layout.elements());
    let is_common = to.dtype == from.dtype || (to.dtype.is_float() && from.dtype.is_float());
    let is_general = recorder.profile.is_general(elements, is_common);
    let checks = outside == Outside::Refused;
    let work = Indexed { shape: dst.shape(), views: &[dst, src, indices], operand: 1, axis, others, checks };
    work.record(recorder, |piece| {
        let (lanes, method) = match (piece.row_lanes(to, from), ragged_lanes(piece, to)) {
            _ if is_general => (1, Method::Aligned { unroll: 1 }),
            (Some(lanes), ragged) if ragged.is_none_or(|(wider, _)| wider <= lanes) => {
                (lanes, Method::Aligned { unroll: 2 })
            }
            (_, Some((lanes, rows))) => (lanes, Method::Ragged { rows }),
            _ => (1, Method::Aligned { unroll: 4 }),
        };
        let (domain, elements) = (&piece.domain, piece.elements());
        let items = elements.div_ceil(lanes.into());
        // Of the pieces of the indexed axis, the first writes the zeros of out-of-range indices.
        let (indexed, clears) = (piece.params(items), piece.first == 0 && outside != Outside::Skipped);
        let (mut launch, src_lanes, unroll) = match method {
            Method::Aligned { unroll } => {
                (Launch::new(Take { checks, unroll }, TakeParams { indexed, clears }, kind), lanes, unroll)
            }
            Method::Ragged { rows } => {
                let lookups = if rows { elements / domain.shape[piece.inner()] as u64 } else { elements };
                let params = RaggedParams { indexed, clears, elements, lookups };
                (Launch::new(Ragged { checks, rows }, params, kind), 1, 1)
            }
        };
        launch.bind(Binding::output("dst", to, domain, 0).vectors(lanes, Fetch::whole(lanes)));
        launch.bind(Binding::input("src", from, domain, 1).vectors_along(piece.inner(), src_lanes));
        launch.bind(piece.indices(1));
        if is_general {
            launch.generalise();
        }
        piece.launch(recorder, launch, items, unroll.into())
    })
}

/// If the ragged kernel can write `dst`: its lanes, and whether each row has a single index.
fn ragged_lanes(piece: &IndexedPiece, dst: Place) -> Option<(u32, bool)> {
    let (domain, inner, size) = (&piece.domain, piece.inner(), dst.dtype.size());
    let has_rows = domain.stride(2, inner) == 0 && domain.shape[inner] > 2;
    let lanes = if has_rows { (16 / size).min(1 << (domain.shape[inner] + 1).ilog2()) } else { 4 };
    let (access, dense) = (&domain.accesses[0], Access::dense(&domain.shape[..=inner], |_| true));
    let is_dense =
        (0..=inner).all(|axis| domain.shape[axis] == 1 || access.strides[axis] == dense.strides[axis]);
    (size <= 4 && is_dense && access.offset.is_multiple_of(lanes as u64) && dst.is_padded)
        .then_some((lanes as u32, has_rows))
}
