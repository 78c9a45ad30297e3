//! Cuts elementwise work into pieces, and chooses the kernel for each.

use super::map::Map;
use crate::Result;
use crate::kernel::Recorder;
use crate::layout::Domain;
use crate::plan::{Space, split};

/// Reads take longer once tensors span several gigabytes, so from here a thread keeps more in flight.
/// Below it that costs 3%.
const MIN_FAR_BYTES: u64 = 4 << 30;

impl Map<'_> {
    /// For a formula that fits one kernel, over a simplified domain. `spaces` has one for each operand,
    /// unless they all lie in one window.
    pub fn record(&self, recorder: &Recorder, domain: Domain, spaces: Option<&[Space]>) -> Result<()> {
        let Some(shared) = self.shared_input(recorder, &domain) else {
            return self.record_pieces(recorder, domain, spaces);
        };
        let batch = domain.shape[0];
        let each = batch.div_ceil(batch.div_ceil(self.most_items(recorder)));
        (0..batch).step_by(each).try_for_each(|first| {
            let mut items = domain.narrowed(0, first..batch.min(first + each));
            if items.shape[0] == 1 {
                items.simplify(0);
                self.record_pieces(recorder, items, spaces)
            } else {
                self.record_items(recorder, &items, shared)
            }
        })
    }

    fn record_pieces(&self, recorder: &Recorder, domain: Domain, spaces: Option<&[Space]>) -> Result<()> {
        let Some(spaces) = spaces else { return self.launch_piece(recorder, domain) };
        split(domain, spaces).try_for_each(|mut piece| {
            piece.domain.simplify(0);
            self.launch_piece(recorder, piece.domain)
        })
    }

    fn launch_piece(&self, recorder: &Recorder, mut domain: Domain) -> Result<()> {
        let (inner, lanes) = (domain.rank() - 1, self.lanes());
        let unroll = |lanes, wanted| if wanted * lanes <= self.most_results() { wanted } else { 1 };
        let launch = if recorder.profile.is_general(domain.elements(), self.is_common()) {
            let mut launch = self.aligned(&domain, 1, 1);
            launch.generalise();
            launch
        } else if let Some(transpose) = self.transpose(recorder, &domain) {
            self.transposed(&domain, transpose)
        } else if lanes == 1 {
            self.aligned(&domain, 1, 1)
        } else if self.dst.stores_whole_vectors(&domain, inner, lanes) {
            // Where the arithmetic takes longer than the memory, a second vector shares out a thread's own work.
            let wanted = if self.dst.bytes >= MIN_FAR_BYTES {
                4
            } else if self.is_arithmetic_bound() {
                2
            } else {
                1
            };
            self.aligned(&domain, lanes, unroll(lanes, wanted))
        } else if let Some(stretch) = self.stretch(&domain, lanes) {
            if inner == 0 {
                domain.insert(0);
            }
            self.ragged(&domain, &stretch, lanes)
        } else {
            self.aligned(&domain, 1, unroll(1, 4))
        };
        recorder.launch(launch)
    }
}
