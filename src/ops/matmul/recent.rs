//! The last few choices that this thread made. Programs repeat their shapes, and estimating every tile and
//! cut is half of the planning of a product.

use std::cell::RefCell;
use std::collections::VecDeque;

use smallvec::SmallVec;

use super::estimate::{Choice, Problem};
use super::table::Unit;
use crate::DType;
use crate::device::Profile;

const KEPT: usize = 32;

/// All of a [`Problem`], with what differs most often first.
type Question = ([u64; 3], [u64; 3], DType, SmallVec<[Unit; 3]>, Profile);

thread_local! {
    static RECENT: RefCell<VecDeque<(Question, Option<Choice>)>> = const { RefCell::new(VecDeque::new()) };
}

impl Problem<'_> {
    /// What [`Self::estimate`] gives.
    pub fn choose(&self) -> Option<Choice> {
        let Self { profile, units, batch, lens, accumulator, element_bytes, most_parts } = *self;
        let asked = (lens, [batch, element_bytes, most_parts], accumulator, units.into(), profile.clone());
        let recall = |recent: &RefCell<VecDeque<(Question, _)>>| {
            let mut recent = recent.borrow_mut();
            if let Some((_, choice)) = recent.iter().find(|(question, _)| *question == asked) {
                return *choice;
            }
            let choice = self.estimate();
            recent.truncate(KEPT - 1);
            recent.push_front((asked, choice));
            choice
        };
        // A thread that is ending may have dropped its list.
        RECENT.try_with(recall).unwrap_or_else(|_| self.estimate())
    }
}
