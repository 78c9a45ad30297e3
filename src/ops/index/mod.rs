//! Gathering by indices, stream compaction by a mask, and joining tensors.

mod compact;
mod compress;
mod gather;
mod join;
mod nonzero;
mod pieces;
mod take;

pub use compress::Compress;
pub(super) use gather::{Outside, gather, gather_from_part};
pub(super) use join::joining;
pub(super) use pieces::{IndexParams, Indexed, IndexedParams, PieceParams};
pub use take::Take;
