//! Scatter-add of integers with atomics. A small target takes a privatised histogram in workgroup memory.

use super::put::Put;
use crate::Result;
use crate::kernel::{Binding, Count, Launch, Recorder, Stride, kernel};
use crate::ops::index::{Indexed, IndexedParams};

kernel! {
    "scatter/add",
    options AtomicAdd { checks: bool, bins: u32 }
    params AddParams { indexed: IndexedParams, lowest: Stride, reach: Count, row_vectors: Count, steps: Count }
}

/// The words of a small private histogram, which is used whenever the target fits it.
const SMALL_BINS: u32 = 2048;
/// A larger one leaves room for few workgroups, so each must have this many values to add for each of its words.
const MIN_VALUES_PER_BIN: u64 = 4;
/// A thread takes as many vectors, within these bounds, as still leave each core `GROUPS_PER_CORE` workgroups.
const MIN_STEPS: u64 = 4;
const MAX_STEPS: u64 = 64;
const GROUPS_PER_CORE: u64 = 8;
/// The most elements in a vector. Rows shorter than this are read an element at a time.
const MAX_LANES: u32 = 16;

impl Put<'_> {
    /// `dst` holds integers of 32 or 64 bits.
    pub fn record_atomics(&self, recorder: &Recorder) -> Result<()> {
        let &Self { dst, axis, indices, values, checks, .. } = self;
        let (to, profile) = (dst.place.as_bits(), &recorder.profile);
        let work = Indexed {
            shape: &self.shape(),
            views: &[dst, values, indices],
            operand: 0,
            axis,
            others: [0, 0],
            checks,
        };
        work.record(recorder, |piece| {
            let (domain, inner) = (&piece.domain, piece.inner());
            let (row_len, reach) = (domain.shape[inner] as u64, domain.reach(0));
            // Where a row has a single index, one lane a thread keeps the atomics coalesced.
            let is_scalar = profile.is_small(piece.elements())
                || domain.stride(2, inner) == 0
                || row_len < u64::from(MAX_LANES);
            let value_size = if domain.stride(1, inner) == 0 { 0 } else { values.place.dtype.size() };
            let widest = indices.place.dtype.size().max(value_size) as u32;
            let lanes = if is_scalar { 1 } else { (32 / widest).min(MAX_LANES) };
            let row_vectors = row_len.div_ceil(lanes.into());
            let items = piece.elements() / row_len * row_vectors;
            let steps = (items / (256 * GROUPS_PER_CORE * profile.cores())).clamp(MIN_STEPS, MAX_STEPS);

            let words = (reach.end - reach.start) * to.dtype.bytes() / 4;
            let is_busy = 256 * steps * u64::from(lanes) >= MIN_VALUES_PER_BIN * words;
            let large_bins = is_busy.then_some(profile.workgroup_bytes / 4);
            let bins = [SMALL_BINS].into_iter().chain(large_bins).find(|&bins| words <= u64::from(bins));
            let lowest = reach.start as i64 - domain.accesses[0].offset as i64;
            let (indexed, reach) = (piece.params(items), reach.end - reach.start);
            let params = AddParams { indexed, lowest, reach, row_vectors, steps };
            let mut launch = Launch::new(AtomicAdd { checks, bins: bins.unwrap_or(0) }, params, to.dtype);
            launch.bind(Binding::output("dst", to, domain, 0).atomic());
            launch.bind(Binding::input("src", values.place, domain, 1).vectors_along(inner, lanes));
            launch.bind(piece.indices(lanes));
            piece.launch(recorder, launch, items, steps)
        })
    }
}
