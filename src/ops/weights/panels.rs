//! Repacks ggml's blocks into the layout that kernels read, which takes exactly as many bytes.
//!
//! Rows go in *panels* of [`PANEL_ROWS`], of which the last may have fewer. A block is cut into *items* of 16 bytes, and
//! then words, and then what is left. Within a panel, one item of all its rows lies side by side, so that threads on
//! neighbouring rows read neighbouring memory. Items of one kind lie together for the whole row, in this order:
//!
//! 1. Each plane of codes, regrouped. Byte j of an item has weight j of a group in its low nibble, and weight j + 16 in its
//!    high one. Under 4 bits, further groups take the higher bits of each nibble. Codes of 8 bits stay as they are.
//! 2. The header's first 16 bytes, if it has so many.
//! 3. Its further words.
//! 4. Its last byte or two.
//!
//! Every item is thus aligned to its size. `wgsl/weights/fetch.wgsl` reads this layout.

use smallvec::SmallVec;

use super::format::{BlockFormat, Plane};

/// 16 rows make every panel a multiple of 16 bytes.
pub(super) const PANEL_ROWS: usize = 16;
const ITEM_BYTES: usize = 16;

/// Repacks the `rows` of one panel, which each have `blocks` of `format`.
pub(super) fn repack_panel(format: &BlockFormat, blocks: usize, rows: &[u8], mut panel: &mut [u8]) {
    let height = rows.len() / (blocks * format.bytes);
    // Each row's blocks in turn, with that row and the block's place in it.
    let each_block =
        || (0..height).flat_map(|row| (0..blocks).map(move |at| (row, at))).zip(rows.chunks(format.bytes));
    let mut next_section = |bytes: usize| panel.split_off_mut(..bytes * blocks * height).unwrap_or_default();

    for plane in format.planes {
        let (range, sources) = (format.range_of(plane), sources_of_fields(plane, format.weights));
        let (items, _) = next_section(range.len()).as_chunks_mut::<ITEM_BYTES>();
        let mask = u128::from_le_bytes([((1u16 << plane.bits) - 1) as u8; ITEM_BYTES]);
        for ((row, at), block) in each_block() {
            let (cells, _) = block[range.clone()].as_chunks::<ITEM_BYTES>();
            for (item, fields) in sources.chunks(8 / plane.bits).enumerate() {
                let bits = fields.iter().rev().fold(0, |later, &(cell, shift)| {
                    later << plane.bits | u128::from_le_bytes(cells[cell]) >> shift & mask
                });
                items[(at * cells.len() + item) * height + row] = u128::to_le_bytes(bits);
            }
        }
    }

    let is_header = |byte: &usize| format.planes.iter().all(|plane| !format.range_of(plane).contains(byte));
    let header = SmallVec::<[usize; 20]>::from_iter((0..format.bytes).filter(is_header));
    let (first, rest) = header.split_at(header.len() / ITEM_BYTES * ITEM_BYTES);
    let (words, last) = rest.split_at(rest.len() / 4 * 4);
    for (bytes, size) in [(first, ITEM_BYTES), (words, 4), (last, last.len())] {
        let section = next_section(bytes.len());
        for (item, bytes) in bytes.chunks(size.max(1)).enumerate() {
            let items = section.len() / (size * blocks * height);
            for ((row, at), block) in each_block() {
                let to = &mut section[((at * items + item) * height + row) * size..][..size];
                to.iter_mut().zip(bytes).for_each(|(to, &byte)| *to = block[byte]);
            }
        }
    }
}

/// For each field of each item, from the lowest: which 16 bytes of ggml's plane hold it, and at which bit of each byte.
fn sources_of_fields(&Plane { bits, run, .. }: &Plane, weights: usize) -> SmallVec<[(usize, usize); 16]> {
    let (cells, fields, groups) = (run / ITEM_BYTES, 8 / bits, 4 / bits);
    // Which 16 weights of the block a field has.
    let sixteen =
        |at: usize| if bits < 4 { at - at % fields + at % groups * 2 + at % fields / groups } else { at };
    let source = |at: usize| (at / (cells * fields) * cells + at % cells, at / cells % fields * bits);
    (0..weights / 16).map(sixteen).map(source).collect()
}
