//! The last few choices that this thread made. Programs repeat their shapes, and estimating every tile and
//! cut is half of the planning of a product.

use std::cell::RefCell;
use std::num::NonZero;

use foldhash::fast::RandomState;
use lru::LruCache;
use smallvec::SmallVec;

use super::estimate::{Choice, Problem};
use super::table::Unit;
use crate::DType;
use crate::device::Profile;

const KEPT: NonZero<usize> = NonZero::new(64).unwrap();

/// All of a [`Problem`] but its profile, which is slow to hash and is kept with the answer.
type Question = ([u64; 3], [u64; 4], DType, SmallVec<[Unit; 3]>);

thread_local! {
    static RECENT: RefCell<LruCache<Question, (Profile, Option<Choice>), RandomState>> =
        RefCell::new(LruCache::with_hasher(KEPT, RandomState::default()));
}

impl Problem<'_> {
    /// What [`Self::estimate`] gives.
    pub fn choose(&self) -> Option<Choice> {
        let Self { profile, units, batch, lens, accumulator, element_bytes, most_slices, has_patches } =
            *self;
        let asked =
            (lens, [batch, element_bytes, most_slices, has_patches.into()], accumulator, units.into());
        let recall = |recent: &RefCell<LruCache<Question, (Profile, _), _>>| {
            let recalled =
                recent.borrow_mut().get(&asked).filter(|(own, _)| own == profile).map(|(_, choice)| *choice);
            recalled.unwrap_or_else(|| {
                let choice = self.estimate();
                recent.borrow_mut().put(asked, (profile.clone(), choice));
                choice
            })
        };
        // A thread that is ending may have dropped its cache.
        RECENT.try_with(recall).unwrap_or_else(|_| self.estimate())
    }
}
