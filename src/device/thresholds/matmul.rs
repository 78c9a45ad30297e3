//! For the products that are bound by memory, and for formulas as operands. Tiles are chosen by their speeds instead.

/// Up to this many terms, staging a tile costs more than it saves.
pub(crate) const MAX_DIRECT_DEPTH: u64 = 12;
/// The same for matrices of up to this many rows, columns and terms.
pub(crate) const MAX_DIRECT_SIDE: u64 = 32;
/// From this many rows and columns, aligned stores repay the partial vectors at the ends of misaligned rows.
pub(crate) const MIN_SIDE_WITH_TAILS: u64 = 64;

/// The most rows for which a GEMV beats a mostly empty register tile.
pub(crate) const MAX_GEMV_ROWS: u64 = 8;
/// The same beside cooperative matrices, which make light work of empty rows.
pub(crate) const MAX_GEMV_ROWS_BESIDE_MATRICES: u64 = 4;
/// The threads that give a core enough occupancy to hide memory's latency.
pub(crate) const GEMV_THREADS_PER_CORE: u64 = 1024;
/// The most sums that one thread keeps in registers.
pub(crate) const MAX_GEMV_SUMS: u32 = 32;
/// The threads that read side by side along K, and across columns, for their reads to coalesce.
pub(crate) const COALESCED_ALONG_K: u64 = 32;
pub(crate) const COALESCED_ACROSS_COLUMNS: u64 = 16;
/// Split-K costs a second dispatch, so it must leave each thread this many reads.
pub(crate) const MIN_READS_PER_SLICE: u64 = 16;
/// A GEMV of up to this many terms a line, and this many reads in all, ends before split-K would pay.
pub(crate) const MAX_BRIEF_DEPTH: u64 = 8192;
pub(crate) const MAX_BRIEF_READS: u64 = 1 << 21;
/// Up to these many reads along K in all, a team of a GEMV takes one column and not four, or two beside 32-bit rows.
pub(crate) const MAX_ONE_COLUMN_READS: u64 = 1 << 20;
pub(crate) const MAX_TWO_COLUMN_READS: u64 = 1 << 23;

/// The instructions that take as long as each byte that is read or written to store a formula.
pub(crate) const STORING_INSTRUCTIONS_PER_BYTE: u64 = 8;
/// The instructions that a core runs in the time of one more dispatch.
pub(crate) const DISPATCH_INSTRUCTIONS_PER_CORE: u64 = 1 << 19;
/// The instructions that a GEMV can spend on each byte of its matrix, and still run at the speed of memory.
pub(crate) const IDLE_INSTRUCTIONS_PER_BYTE: u64 = 2;
/// The most instructions for one element that a tile kernel's loader computes. More would delay every step's multiply.
pub(crate) const MAX_LOADER_INSTRUCTIONS: u64 = 64;
/// The bytes below which a stored formula is not cut further to save memory.
pub(crate) const MIN_STORED_PIECE: u64 = 256 << 10;
