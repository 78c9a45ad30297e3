//! For reductions and normalisations. In a step, each thread loads a few vectors, its items.

/// The unit of memory traffic. A smaller access costs as much as a whole sector.
pub(crate) const SECTOR_BYTES: u64 = 32;
/// The threads that must read side by side for memory to run at its full rate.
pub(crate) const COALESCED_THREADS: u64 = 32;
/// The same where short rows follow one another, so that later reads find the rest in the cache.
pub(crate) const COALESCED_THREADS_IN_SHORT_ROWS: u64 = 8;
/// With fewer bytes side by side, a normalisation in one pass reads memory more slowly than two passes do.
pub(crate) const MIN_COALESCED_BYTES: u64 = 64;
/// The most lanes across lines, where each lane is a state of its own. Bytes take twice as many.
pub(crate) const MAX_LANES_ACROSS: u32 = 4;
/// The vectors that a row needs before it is read in partial ones, and before it is stored with tails. Measured.
pub(crate) const MIN_RAGGED_VECTORS: usize = 4;
pub(crate) const MIN_VECTORS_WITH_TAILS: usize = 16;

/// The most steps that a thread takes along a line. Each adds a rounding to a float sum.
pub(crate) const MAX_STEPS: u64 = 32;
/// The steps that take as long as another dispatch. Under `BUSY_THREADS_PER_CORE`, lines of more are cut into chunks.
pub(crate) const STEPS_PER_DISPATCH: u64 = 8;
pub(crate) const BUSY_THREADS_PER_CORE: u64 = 2048;
/// Up to this many steps amortise a team's block reduction, so long as a core keeps the threads below.
pub(crate) const MAX_AMORTISING_STEPS: u64 = 16;
pub(crate) const THREADS_PER_CORE: u64 = 8192;
pub(crate) const THREADS_A_CORE_WITH_COSTLY_STATES: u64 = 4096;
pub(crate) const THREADS_A_CORE_ACROSS: u64 = 2048;
/// Up to this many steps, a team shrinks to even them out. The last would otherwise leave most of it idle.
pub(crate) const MAX_EVENED_STEPS: u64 = 4;

/// A reduction's items: as a rule, across lines, where each is one element, and in a general kernel. Measured.
pub(crate) const ITEMS: u32 = 4;
pub(crate) const ITEMS_ACROSS: u32 = 8;
pub(crate) const SCALAR_ITEMS: u32 = 12;
pub(crate) const GENERAL_ITEMS: u32 = 4;
/// The items where predicates take registers too. A line of up to `MAX_SHORT_ANCHORED_VECTORS` takes one more.
pub(crate) const ANCHORED_ITEMS: u32 = 2;
pub(crate) const MAX_SHORT_ANCHORED_VECTORS: u64 = 256;
/// Lines of up to this many vectors are loaded in one step, up to `MAX_ROWS` of them at once. Measured.
pub(crate) const SHORT_LINE_ITEMS: u32 = 6;
pub(crate) const MAX_ROWS: u32 = 4;
/// The items that a normalisation holds before occupancy falls: as a rule; where they are scalar, lie across lines or
/// have a costly total; and for 8 lanes with tails, where only two of them pay for predicates.
pub(crate) const HELD_ITEMS: u32 = 4;
pub(crate) const MAX_HELD_ITEMS: u32 = 8;
pub(crate) const HELD_ITEMS_WITH_TAILS: u32 = 5;
/// What a thread's part in its team's block reduction costs, in elements.
pub(crate) const BLOCK_REDUCTION_COST: u32 = 16;
