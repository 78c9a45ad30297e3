//! Sums of integers, by atomics.

use super::put::Put;
use crate::Result;
use crate::kernel::{Binding, Count, Launch, Recorder, Stride, kernel};
use crate::ops::index::{Indexed, IndexedParams};

kernel! {
    "scatter/add",
    options AtomicAdd { checks: bool, bins: u32 }
    params AddParams { indexed: IndexedParams, lowest: Stride, reach: Count, row_vectors: Count, steps: Count }
}

/// The words of sums that a workgroup gathers by itself, where the whole target fits them.
const FEW_BINS: u32 = 2048;
/// The most vectors for one thread.
const MAX_STEPS: u64 = 64;

impl Put<'_> {
    /// `dst` holds integers of 32 or 64 bits.
    pub fn record_atomics(&self, recorder: &Recorder) -> Result<()> {
        let &Self { dst, axis, indices, values, checks, .. } = self;
        let (to, profile) = (dst.place.as_bits(), &recorder.profile);
        Indexed { shape: &self.shape(), views: &[dst, values, indices], operand: 0, axis, checks }.record(
            recorder,
            |piece| {
                let (domain, inner) = (&piece.domain, piece.inner());
                let (row_len, reach) = (domain.shape[inner] as u64, domain.reach(0));
                // Neighbouring threads should add to neighbouring elements, where a row has one index.
                let is_single =
                    profile.is_small(piece.elements()) || domain.stride(2, inner) == 0 || row_len < 16;
                let widest = indices
                    .place
                    .dtype
                    .size()
                    .max(values.place.dtype.size() * usize::from(domain.stride(1, inner) != 0));
                let lanes = if is_single { 1 } else { (32 / widest as u32).min(16) };
                let items = piece.elements() / row_len * row_len.div_ceil(lanes.into());
                let steps = (items / (256 * 8 * profile.cores())).clamp(4, MAX_STEPS);

                let words = (reach.end - reach.start) * to.dtype.bytes() / 4;
                // Many bins leave room for few workgroups, and each must have enough to add to them.
                let many =
                    (256 * steps * u64::from(lanes) >= 4 * words).then_some(profile.workgroup_bytes / 4);
                let bins = [FEW_BINS].into_iter().chain(many).find(|&bins| words <= u64::from(bins));
                let params = AddParams {
                    indexed: piece.params(items),
                    lowest: reach.start as i64 - domain.accesses[0].offset as i64,
                    reach: reach.end - reach.start,
                    row_vectors: row_len.div_ceil(lanes.into()),
                    steps,
                };
                let mut launch = Launch::new(AtomicAdd { checks, bins: bins.unwrap_or(0) }, params, to.dtype);
                launch.bind(Binding::output("dst", to, domain, 0).atomic());
                launch.bind(Binding::input("src", values.place, domain, 1).vectors_along(inner, lanes));
                launch.bind(piece.indices(lanes));
                piece.launch(recorder, launch, items, steps)
            },
        )
    }
}
