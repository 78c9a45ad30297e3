//! Gathering by indices, stream compaction by a mask, and joining and padding tensors.

mod compact;
mod compress;
mod gather;
mod join;
mod nonzero;
mod pad;
mod pieces;
mod take;

pub use compress::Compress;
pub(super) use gather::{Outside, gather, gather_from_part};
pub(super) use join::joining;
pub use pad::Pad;
pub(super) use pieces::{IndexParams, Indexed, IndexedParams, PieceParams};
pub use take::Take;
