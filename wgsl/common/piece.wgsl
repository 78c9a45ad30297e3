// For a gather or a scatter, whose addresses depend on its data. The indexed axis may span several windows, so the
// kernel is launched once for each piece of it, and acts only on positions below `params.piece_len`.

// Converts a 64-bit index of the axis to a 32-bit position from the piece's start. The bias is 2^30 minus that
// start. An index up to 2^30 before the piece wraps to a negative position, and one further off gives 2^31. So a
// caller may add an offset of up to 2^30 to the result, and still test it with one comparison to `params.piece_len`.
fn position_in_piece(index: vec2<u32>) -> u32 {
    let biased = add_u64(index, vec2(params.piece_bias_low, params.piece_bias_high));
    return select(0x80000000u, biased.x - 0x40000000u, biased.y == 0u && biased.x < 0x80000000u);
}
