// The source addresses of a gather. Only the piece that has `params.clears` writes zero for a bad index.
//% include "index/indexed"

fn is_in_piece(index: vec2<u32>) -> bool { return position_of(index) < params.piece_len; }
fn is_written(index: vec2<u32>) -> bool { return is_in_piece(index) || (params.clears != 0u && is_outside(index)); }

// An index outside this piece loads from position 0 instead, and the caller discards the value.
fn source(at: Offsets, index: vec2<u32>) -> u32 {
    return at[1] + select(0u, position_of(index), is_in_piece(index)) * params.indexed_stride;
}
