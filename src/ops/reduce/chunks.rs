//! The upsweep of a scan whose monoid commutes, as a reduction.

use super::fold::Fold;
use super::lines::Lines;
use super::teams::Teams;
use crate::Result;
use crate::kernel::Recorder;
use crate::layout::{AxisSet, Domain};

impl Fold<'_> {
    /// Writes the state of each chunk of `chunk_len` along the last axis of `domain`, which lies in one
    /// window. The stride of `dst` along that axis is from one chunk to the next.
    pub fn record_chunks(&self, recorder: &Recorder, mut domain: Domain, chunk_len: u64) -> Result<()> {
        let axis = domain.rank() - 1;
        let stride = std::mem::take(&mut domain.accesses[0].strides[axis]);
        let (len, chunk) = (domain.shape[axis], chunk_len as usize);
        let launch = |mut domain: Domain, first_chunk: usize, slot_stride: i64| {
            let dst = &mut domain.accesses[0];
            dst.offset = dst.offset.wrapping_add_signed(first_chunk as i64 * stride);
            let lines = Lines::new(domain, AxisSet::from_iter([axis]), 1, self.inputs);
            let teams = Teams::for_totals(self.reading(&recorder.profile, &lines), Some(chunk_len));
            Self { slot_stride, ..*self }.launch(recorder, &lines, teams)
        };
        if domain.stride(1, axis) >= 0 {
            return launch(domain, 0, stride);
        }
        // A reversed line is read in memory order, in which a short last chunk comes first. It gets its own launch.
        let whole = len / chunk;
        if whole > 0 {
            launch(domain.narrowed(axis, 0..whole * chunk), whole - 1, -stride)?;
        }
        if len > whole * chunk {
            launch(domain.narrowed(axis, whole * chunk..len), whole, stride)?;
        }
        Ok(())
    }
}
