//! Operands that span many windows, and run across one another.
//!
//! In a transposed copy each window of the output needs something of every window of the input, so the pieces
//! number the windows squared. A block that fits one window of scratch touches only about their square root in
//! either. Going through that moves the bytes twice, so it is only for pieces too small to be worth a launch.

use crate::kernel::{Place, Recorder};
use crate::layout::{Access, Domain};
use crate::plan::{MAX_PIECES, Space, split};
use crate::{DType, Result};

/// A piece of this many elements takes longer to run than to launch.
const WORTHWHILE_PIECE: u64 = 1 << 18;
/// Operands that follow one another take fewer pieces than this for each window.
const MAX_PIECES_A_WINDOW: u64 = 8;

/// `domain` and `spaces` have the output first, and then each of `inputs`.
pub(super) struct Crossed<'a> {
    pub inputs: &'a [Place],
    pub spaces: &'a [Space],
}

impl Crossed<'_> {
    fn is_cut(&self, domain: &Domain, operand: usize) -> bool {
        self.spaces[operand].window_of(domain.reach(operand)).is_none()
    }

    /// About how many pieces blocks would take, if `domain` is better done in those.
    pub fn pieces_in_blocks(&self, domain: &Domain) -> Option<u64> {
        let mut cut = (0..self.spaces.len()).filter(|&operand| self.is_cut(domain, operand));
        let first = cut.next()?;
        cut.find(|&other| domain.accesses[other] != domain.accesses[first])?;
        let own_windows = |(operand, space): (usize, &Space)| {
            let reach = domain.reach(operand);
            ((reach.end - reach.start) * space.element).div_ceil(space.window)
        };
        let windows: u64 = self.spaces.iter().enumerate().map(own_windows).sum();
        let most = (MAX_PIECES_A_WINDOW * windows).max(domain.elements() / WORTHWHILE_PIECE);
        let in_blocks = windows.saturating_mul(windows.isqrt());
        // Counting stops where the work would be refused either way.
        (most < MAX_PIECES && split(domain.clone(), self.spaces).exceed(most)).then_some(in_blocks)
    }

    /// Has `copy` take each block's inputs into scratch, and `apply` go on from there.
    pub fn record(
        &self,
        recorder: &Recorder,
        mut domain: Domain,
        copy: &impl Fn(Place, Place, Domain) -> Result<()>,
        apply: &impl Fn(&[Place], Domain) -> Result<()>,
    ) -> Result<()> {
        let widest = self.inputs.iter().map(|input| input.dtype).max_by_key(|dtype| dtype.size());
        if !recorder.has_scratch_for(domain.elements(), widest.unwrap_or(DType::U8))
            && let Some(halves) = domain.halves(0..domain.rank())
        {
            return halves.into_iter().try_for_each(|half| self.record(recorder, half, copy, apply));
        }
        let mut inputs = self.inputs.to_vec();
        for (operand, input) in (1..).zip(&mut inputs) {
            if self.is_cut(&domain, operand) && domain.accesses[operand] != domain.accesses[0] {
                let staged = recorder.scratch(domain.elements(), input.dtype);
                let dense = Access::dense(&domain.shape, |_| true);
                let own = std::mem::replace(&mut domain.accesses[operand], dense.clone());
                copy(staged, std::mem::replace(input, staged), Domain::new(&domain.shape, [dense, own]))?;
            }
        }
        apply(&inputs, domain)
    }
}
