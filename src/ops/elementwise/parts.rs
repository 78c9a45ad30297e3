//! Runs a formula that has been cut into parts.

use super::apply::apply;
use crate::formula::{Feed, Part, Parts};
use crate::kernel::{Place, Recorder};
use crate::layout::{Access, Domain};
use crate::{DType, Result};

impl Parts {
    pub fn record(&self, recorder: &Recorder, dst: Place, inputs: &[Place], domain: &Domain) -> Result<()> {
        let pieces =
            domain.elements().saturating_mul(self.scratch_bytes).div_ceil(recorder.profile.scratch());
        recorder.admit_count(pieces.saturating_mul(self.parts.len() as u64))?;
        self.record_piece(recorder, dst, inputs, domain)
    }

    /// Runs all the parts on one piece before the next, so that scratch is needed for just one.
    fn record_piece(&self, recorder: &Recorder, dst: Place, inputs: &[Place], domain: &Domain) -> Result<()> {
        let outermost = (0..domain.rank()).find(|&axis| domain.shape[axis] > 1);
        if !recorder.has_scratch_for(domain.elements().saturating_mul(self.scratch_bytes), DType::U8)
            && let Some(halves) = domain.halves(outermost.into_iter())
        {
            return halves.iter().try_for_each(|half| self.record_piece(recorder, dst, inputs, half));
        }
        let dense = Access::dense(&domain.shape, |_| true);
        let mut stored = Vec::<Place>::new();
        for (index, Part { formula, feeds }) in self.parts.iter().enumerate() {
            let (dst, access) = match index + 1 == self.parts.len() {
                true => (dst, &domain.accesses[0]),
                false => (recorder.scratch(domain.elements(), formula.result_kind()), &dense),
            };
            let source = |feed: &Feed| match *feed {
                Feed::Input(input) => (inputs[input], domain.accesses[input + 1].clone()),
                Feed::Part(part) => (stored[part], dense.clone()),
            };
            let (inputs, accesses): (Vec<_>, Vec<_>) = feeds.iter().map(source).unzip();
            let own = Domain::new(&domain.shape, std::iter::once(access.clone()).chain(accesses));
            apply(recorder, formula, dst, &inputs, own)?;
            stored.push(dst);
        }
        Ok(())
    }
}
