//! For convolutions and pools. Those that run as products choose their tiles by matmul's speeds.

/// Up to this many filters in a group, the direct kernel beats a mostly empty tile.
pub(crate) const MAX_DIRECT_FILTERS: usize = 8;
/// The most taps that the direct kernel writes out along one axis, and along two.
pub(crate) const MAX_UNROLLED_SIDE: usize = 32;
pub(crate) const MAX_UNROLLED_TAPS: usize = 64;
/// The most multiply-adds that it writes out for all of a thread's results.
pub(crate) const MAX_UNROLLED_TERMS: usize = 800;
/// The threads that give a core enough occupancy to hide memory's latency.
pub(crate) const THREADS_PER_CORE: u64 = 512;
/// The fewest terms for each member that repay a team's reduction.
pub(crate) const MIN_TERMS_PER_MEMBER: u64 = 32;
/// From this many pixels in an image, a filter of one tap runs as a plain product for each image. Their last tiles
/// then waste less than gathering would cost.
pub(crate) const MIN_PIXELS_OF_A_PRODUCT: usize = 512;
/// An operand that fits no window is cut down to this many bytes before it is copied to scratch. Only those of its
/// parts that lie across two pages are then copied.
pub(crate) const MAX_COPIED_BYTES: u64 = 16 << 20;
