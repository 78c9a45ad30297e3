//! Cuts a line that is worked on in tiles, where each tile has a slot in a table.

use std::ops::Range;

use super::space::Space;
use super::split::split;
use crate::layout::Domain;

/// The most elements in one range. It is needed because windows do not bound an axis that is broadcast.
const MAX_LEN: usize = 1 << 30;

/// A part of a line whose operands and slots each lie in one window. Its last tile may be short.
pub(crate) struct TileRange {
    pub along: Range<usize>,
    pub tiles: Range<usize>,
}

/// Cuts the last axis of `domain`, which is one line or else fits its `spaces`, into tiles of `tile_len`.
/// Each run of `slots` in the table lies in one window.
pub(crate) fn tile_ranges(
    domain: &Domain,
    spaces: &[Space],
    tile_len: usize,
    slots: usize,
) -> Vec<TileRange> {
    let (axis, mut all) = (domain.rank() - 1, Vec::<TileRange>::new());
    for piece in split(domain.clone(), spaces).no_longer_than(axis, MAX_LEN) {
        let (mut start, end) = (piece.start[axis], piece.start[axis] + piece.domain.shape[axis]);
        while start < end {
            let first = all.last().map_or(0, |earlier| earlier.tiles.end);
            let len = (end - start).min((slots - first % slots).saturating_mul(tile_len));
            all.push(TileRange { along: start..start + len, tiles: first..first + len.div_ceil(tile_len) });
            start += len;
        }
    }
    all
}
