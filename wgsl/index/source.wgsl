// What an index reads. Of all the pieces of its axis, the one with `params.clears` writes a bad index's zero.
//% include "index/indexed"

fn is_here(index: vec2<u32>) -> bool { return place_of(index) < params.piece_len; }
fn is_written(index: vec2<u32>) -> bool { return is_here(index) || (params.clears != 0u && is_outside(index)); }

// An index that lies elsewhere reads from the piece's first, and what it finds is dropped.
fn source(at: Offsets, index: vec2<u32>) -> u32 {
    return at[1] + select(0u, place_of(index), is_here(index)) * params.indexed_stride;
}
