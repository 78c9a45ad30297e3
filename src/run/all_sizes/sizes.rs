//! The sizes to try a call at, drawn so as to meet each planner's thresholds and remainders.

use smallvec::SmallVec;

/// 2 to this power is longer than any tile that a planner rounds to.
const MAX_TILE_BITS: u64 = 14;
/// How many more launches than the caller's own call a trial may usually take.
const EXTRA_LAUNCHES: u64 = 48;

#[derive(Clone, Default)]
pub(super) struct Sizes {
    pub axes: SmallVec<[Axis; 4]>,
    /// A bit for each storage: whether its dense views keep their strides, as if narrowed from larger ones.
    pub narrowed: u64,
    /// A bit for each storage: whether its axes of length 1 grow, where nothing shows them to be broadcast.
    pub growing: u64,
    /// Which input to write into, if the caller named no output.
    pub in_place: usize,
    /// A plan of more launches than this is abandoned.
    pub most_launches: u64,
}

/// All the axes of a call that must have one length.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub name: usize,
    /// The length in the caller's own call.
    pub given: usize,
    pub len: usize,
}

/// Its seed is fixed, so that one call always builds the same pipelines.
pub(super) struct Mutator {
    random: fastrand::Rng,
    /// The base-2 logarithm of the longest axis.
    most_bits: u64,
}

impl Mutator {
    /// For tensors of at most `budget` bytes.
    pub fn new(budget: u64) -> Self {
        let most_bits = (budget.max(2).ilog2() + 1).min(usize::BITS - 1).min(42).into();
        Self { random: fastrand::Rng::with_seed(0), most_bits }
    }

    /// The caller's own sizes, or some from the corpus, with a few random changes.
    pub fn mutate(&mut self, given: &Sizes, corpus: &[Sizes]) -> Sizes {
        let parent = self.below(2 * corpus.len() as u64);
        let mut sizes = corpus.get(parent as usize).unwrap_or(given).clone();
        let count = sizes.axes.len() as u64;
        for _ in 0..(1 + self.below(count)).min(count) {
            let [axis, other] = [(); 2].map(|()| self.below(count) as usize);
            sizes.axes[axis].len =
                self.len(sizes.axes[axis].len as u64, sizes.axes[other].len as u64) as usize;
        }
        for bits in [&mut sizes.narrowed, &mut sizes.growing] {
            *bits = [0, u64::MAX, self.below(u64::MAX), *bits][self.below(4) as usize];
        }
        sizes.in_place = self.below(1 << 16) as usize;
        // Work of thousands of pieces is slow to plan and has few kernels of its own, so few trials allow it.
        sizes.most_launches =
            (given.most_launches + EXTRA_LAUNCHES) * if self.below(64) == 0 { 32 } else { 1 };
        sizes
    }

    /// A new length for an axis that is `now` long. It may be that of another axis, `other`.
    fn len(&mut self, now: u64, other: u64) -> u64 {
        let rough = match self.below(16) {
            0 => return other,
            1..=2 => return self.below(9),
            3..=4 => return self.below(72),
            5..=6 => self.below(now.saturating_mul(2)),
            7..=12 => self.of_any_magnitude(self.most_bits.min(20)),
            _ => self.of_any_magnitude(self.most_bits),
        };
        let tile_bits = self.below(MAX_TILE_BITS).min(rough.max(1).ilog2().into());
        let rest = if self.below(2) == 0 { 0 } else { self.of_any_magnitude(tile_bits) };
        ((rough >> tile_bits << tile_bits) + rest).min(1 << self.most_bits)
    }

    fn of_any_magnitude(&mut self, most_bits: u64) -> u64 {
        let least = 1 << self.below(most_bits);
        least + self.below(least)
    }

    fn below(&mut self, end: u64) -> u64 {
        self.random.u64(..end.max(1))
    }
}
