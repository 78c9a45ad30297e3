//! The kernels that read by indices. Compressing, scattering and top-k use them too.

use super::pieces::{Indexed, IndexedPiece};
use crate::kernel::{Binding, Fetch, Input, Launch, Place, Recorder, View};
use crate::layout::Access;
use crate::ops::elementwise::for_copying;
use crate::{DType, Result};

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
            let gather =
                Gather { piece, to, from, kind, clears: piece.first == 0 && outside != Outside::Skipped };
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
    /// Whether this piece writes the zeros of bad indices.
    clears: bool,
}

impl Gather<'_> {
    fn new_launch(&self, template: &'static str, dst_lanes: u32, src_lanes: u32) -> Launch<'_> {
        let (piece, fetch) = (self.piece, Fetch::whole(dst_lanes));
        let mut launch = piece.new_launch(template, self.kind);
        launch.bind(Binding::output("dst", self.to, &piece.domain, 0).vectors(dst_lanes, fetch));
        launch.bind(Input::Memory(self.from).bind("src", &piece.domain, 1, piece.inner(), src_lanes));
        launch.bind(piece.indices(1));
        launch.param("clears", self.clears.into());
        launch
    }

    /// Without `unroll` it is the general kernel.
    fn aligned(&self, recorder: &Recorder, lanes: u32, unroll: Option<u32>) -> Result<()> {
        let (mut launch, each) = (self.new_launch("index/take", lanes, lanes), unroll.unwrap_or(1));
        if unroll.is_none() {
            launch.generalise();
        }
        launch.define("UNROLL", each);
        self.piece.launch(recorder, launch, self.piece.elements() / u64::from(lanes), each.into())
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
        let mut launch = self.new_launch("index/ragged", lanes, 1);
        launch.define("ROWS", has_rows);
        launch.param("elements", elements);
        launch.param(
            "picks",
            if has_rows { elements / piece.domain.shape[piece.inner()] as u64 } else { elements },
        );
        piece.launch(recorder, launch, elements.div_ceil(lanes.into()), 1)
    }
}
