//! The kernel that reads by indices. Compressing, scattering and top-k use it too.

use super::pieces::Indexed;
use crate::Result;
use crate::kernel::{Binding, Fetch, Input, Recorder, View};
use crate::ops::elementwise::for_copying;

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
            let (domain, inner) = (&piece.domain, piece.inner());
            let clears = piece.first == 0 && outside != Outside::Skipped;
            let own_lanes = (16 / to.dtype.size() as u32).min(4);
            let fills_vectors =
                clears && piece.has_whole_axis() && to.stores_whole_vectors(domain, inner, own_lanes);
            let (lanes, picks) = match piece.row_lanes(to, from) {
                _ if is_general => (1, 1),
                Some(lanes) => (lanes, 1),
                None if fills_vectors => (own_lanes, own_lanes),
                None => (1, 1),
            };
            let unroll = match lanes {
                _ if is_general || picks > 1 => 1u32,
                1 => 4,
                _ => 2,
            };

            let mut launch = piece.new_launch("index/take", kind);
            let fetch = if lanes == 1 { Fetch::Strided } else { Fetch::Aligned };
            launch.bind(Binding::output("dst", to, domain, 0).vectors(lanes, fetch));
            launch.bind(Input::Memory(from).bind("src", domain, 1, inner, lanes / picks));
            launch.bind(piece.indices(picks));
            if is_general {
                launch.generalise();
            }
            launch.define("UNROLL", unroll);
            launch.param("clears", clears.into());
            piece.launch(recorder, launch, piece.elements() / u64::from(lanes), unroll.into())
        },
    )
}
