//! A blocked transpose through scratch, for transposed operands that span many windows.
//!
//! In a transposed copy each window of the output reads from every window of the input, so n windows take n²
//! pieces. A block that fits one window of scratch touches only about √n windows of either. Staging each block
//! moves the bytes twice, so it is used only where the direct pieces would be too small to be worth a launch.

use super::map::Map;
use super::{apply, copy};
use crate::kernel::Recorder;
use crate::layout::{Access, Domain};
use crate::plan::{MAX_PIECES, Space, split};
use crate::{DType, Result};

/// A piece of this many elements takes longer to run than to launch.
const MIN_PIECE_ELEMENTS: u64 = 1 << 18;
/// Operands that are laid out in the same order take fewer pieces than this for each window.
const MAX_PIECES_PER_WINDOW: u64 = 8;

fn spans_windows(domain: &Domain, spaces: &[Space], operand: usize) -> bool {
    spaces[operand].window_of(domain.reach(operand)).is_none()
}

/// About how many pieces staging would take, if it beats splitting `domain` directly.
pub(super) fn staged_pieces(domain: &Domain, spaces: &[Space]) -> Option<u64> {
    let mut spanning = (0..spaces.len()).filter(|&operand| spans_windows(domain, spaces, operand));
    let first = spanning.next()?;
    spanning.find(|&other| domain.accesses[other] != domain.accesses[first])?;
    let windows_of = |(operand, space): (usize, &Space)| {
        let reach = domain.reach(operand);
        ((reach.end - reach.start) * space.element).div_ceil(space.window)
    };
    let windows: u64 = spaces.iter().enumerate().map(windows_of).sum();
    let most = (MAX_PIECES_PER_WINDOW * windows).max(domain.elements() / MIN_PIECE_ELEMENTS);
    let staged = windows.saturating_mul(windows.isqrt());
    // Counting stops where the work would be refused either way.
    (most < MAX_PIECES && split(domain.clone(), spaces).exceed(most)).then_some(staged)
}

impl Map<'_> {
    /// Halves `domain` into blocks that fit scratch, and runs each from a copy of its transposed inputs.
    pub fn record_staged(&self, recorder: &Recorder, mut domain: Domain, spaces: &[Space]) -> Result<()> {
        let mut inputs = self.fused.inputs.to_vec();
        let widest = inputs.iter().map(|input| input.dtype).max_by_key(|dtype| dtype.size());
        if !recorder.has_scratch_for(domain.elements(), widest.unwrap_or(DType::U8))
            && let Some(halves) = domain.halves(0..domain.rank())
        {
            return halves.into_iter().try_for_each(|half| self.record_staged(recorder, half, spaces));
        }
        for (operand, input) in (1..).zip(&mut inputs) {
            if spans_windows(&domain, spaces, operand) && domain.accesses[operand] != domain.accesses[0] {
                let staged = recorder.scratch(domain.elements(), input.dtype);
                let dense = Access::dense(&domain.shape, |_| true);
                let strided = std::mem::replace(&mut domain.accesses[operand], dense.clone());
                copy(recorder, staged, *input, Domain::new(&domain.shape, [dense, strided]))?;
                *input = staged;
            }
        }
        apply(recorder, self.fused.formula, self.dst, &inputs, domain)
    }
}
