//! For convolutions and pools. Those that run as products choose their tiles by matmul's speeds.

use crate::device::speeds::Tile;

/// Up to this many filters in a group, the direct kernel beats a mostly empty tile.
pub(crate) const MAX_DIRECT_FILTERS: usize = 8;
/// The most taps that the direct kernel writes out along one axis, and along two.
pub(crate) const MAX_UNROLLED_SIDE: usize = 32;
pub(crate) const MAX_UNROLLED_TAPS: usize = 64;
/// The most multiply-adds that it writes out for all of a thread's results.
pub(crate) const MAX_UNROLLED_TERMS: usize = 1600;
/// From these many taps across, and rows of results, a thread of the direct kernel takes more columns and more rows.
pub(crate) const MIN_TAPS_FOR_WIDE_TILES: usize = 7;
pub(crate) const MIN_ROWS_FOR_TALL_TILES: usize = 24;
/// The threads that give a core enough occupancy to hide memory's latency.
pub(crate) const THREADS_PER_CORE: u64 = 512;
/// The fewest terms for each member that repay a team's reduction.
pub(crate) const MIN_TERMS_PER_MEMBER: u64 = 32;
/// From this many pixels in an image, a filter of one tap runs as a plain product for each image. Their last tiles
/// then waste less than gathering would cost.
pub(crate) const MIN_PIXELS_OF_A_PRODUCT: usize = 512;
/// From this many uses of each element of the input, and this many multiply-adds in all, the tiles gain more by
/// reading whole vectors than it costs to copy the input with its channels last.
pub(crate) const MIN_USES_TO_TRANSPOSE: u64 = 2048;
pub(crate) const MIN_WORK_TO_TRANSPOSE: u64 = 1 << 30;
/// An operand that fits no window is cut down to this many bytes before it is copied to scratch. Only those of its
/// parts that lie across two pages are then copied.
pub(crate) const MAX_COPIED_BYTES: u64 = 16 << 20;

/// A network's first layer has a few channels, so its patches are short and are gathered an element at a time. Up to
/// this many terms, a discrete GPU runs it fastest on these tiles, whose short steps leave it registers to spare.
pub(crate) const MAX_STEM_DEPTH: u64 = 256;
pub(crate) const STEM_ON_REGISTERS: Tile = Tile::new([64, 64, 8], [8, 4], [1, 1]);
pub(crate) const STEM_ON_MATRICES: Tile = Tile::new([64, 128, 16], [64, 64], [1, 1]);
