//! For scans. A workgroup of `scan/rows` takes a chunk, and so does a thread of `scan/columns`.

/// The elements that each thread of `scan/rows` takes in one step, and in a general kernel.
pub(crate) const THREAD_ELEMENTS: u32 = 32;
pub(crate) const GENERAL_THREAD_ELEMENTS: u32 = 4;
/// The same for `scan/columns`, where large states take twice as many. Measured.
pub(crate) const COLUMN_ELEMENTS: u64 = 8;
/// The elements that it loads at once instead, for a float sum, for states, or in a general kernel. Measured.
pub(crate) const FEW_COLUMN_ITEMS: u32 = 4;
/// A state of more bytes than this is large, and only `LARGE_STATE_RAKERS` threads of a workgroup scan those.
pub(crate) const MAX_SMALL_STATE_BYTES: u64 = 8;
pub(crate) const LARGE_STATE_RAKERS: u32 = 64;
/// The most vectors a thread in a tile of one-word states, and the largest state that an upsweep takes two of. Measured.
pub(crate) const MAX_ITEMS: u32 = 8;
pub(crate) const MAX_PAIRED_STATE_BYTES: u64 = 24;
/// The most lanes. Longer vectors amortise the block scan, but a store of more than 32 bytes a thread is slow.
pub(crate) const MAX_LANES: u32 = 8;
/// The most lanes that leave registers for prefetching.
pub(crate) const MAX_PREFETCH_LANES: u32 = 4;
/// A line of fewer vectors than this would leave too many threads idle to be stored with tails.
pub(crate) const MIN_VECTORS_WITH_TAILS: u64 = 192;
/// The results that a workgroup of `scan/bools` stores. Memory takes writes faster when they lie close together.
pub(crate) const BOOL_SPAN: u32 = 2048;

/// The most steps in a chunk. A step may be four tiles, so a float sum's carry goes through up to 16 additions in
/// its first level and 64 in its second.
pub(crate) const MAX_STEPS: u64 = 256;
/// The steps that take as long as the two dispatches that reduce-then-scan adds.
pub(crate) const STEPS_A_REDUCE_THEN_SCAN: u64 = 8;
/// The chunks that keep a core busy, those that even out its last wave, and the fewest steps in one.
pub(crate) const ROW_CHUNKS: [u64; 3] = [2, 250, 1];
pub(crate) const COLUMN_CHUNKS: [u64; 3] = [640, 32768, 4];
pub(crate) const LARGE_STATE_COLUMN_CHUNKS: [u64; 3] = [128, 32768, 8];
/// The second of those for a float sum, per byte of an element. Its totals take 16 bytes, so its chunks are longer.
pub(crate) const FLOAT_SUM_COLUMN_CHUNKS_PER_BYTE: u64 = 2048;
/// Over this many totals a line, and up to this many in all, they take the fewest dispatches to scan along memory.
pub(crate) const MAX_TOTALS_ACROSS: usize = 128;
pub(crate) const MAX_ALL_TOTALS_ALONG: u64 = 1 << 18;

/// Under this many bytes side by side, or up to this many lines that are not whole vectors, there are too few lines
/// for a thread each. Measured. A workgroup takes up to that many together, and more only to fill its tile.
pub(crate) const MIN_COALESCED_BYTES: u64 = 64;
pub(crate) const COALESCED_LINES: u64 = 32;
/// The same in a general kernel: up to this many interleaved lines, of at least a step, take a workgroup each.
pub(crate) const MAX_GENERAL_INTERLEAVED_LINES: u64 = 4;
/// The shortest lines that a workgroup takes together, and the shortest that it does so to save a pass. Measured.
pub(crate) const MIN_GROUPED_LEN: u64 = 8;
pub(crate) const MIN_ONE_PASS_LEN: u64 = 128;
/// Fewer lines together read memory too poorly to save a pass. Lines over `LONG_LINE` elements need twice as many.
pub(crate) const MIN_ONE_PASS_LINES: u64 = 8;
pub(crate) const LONG_LINE: u64 = 1 << 14;
/// The elements that short lines are grouped to fill. Those of up to `TINY_LINE` may be twice `LARGE_STATE_RAKERS`.
pub(crate) const GROUPED_ELEMENTS: u64 = 4096;
pub(crate) const TINY_LINE: u64 = 16;
