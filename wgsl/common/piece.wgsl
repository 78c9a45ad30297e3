// For a kernel whose addresses depend on its data. It is launched once for each window's worth of an axis,
// and acts only on the indices whose place is below `params.piece_len`.

// Where a 64-bit index of the axis lies, counted from the piece's first. Places before the piece wrap, so
// up to 2^30 may be added to any, and the sum is in the piece exactly if the index so moved is.
fn place_in_piece(index: vec2<u32>) -> u32 {
    let led = add_u64(index, vec2(params.lead_low, params.lead_high));
    return select(0x80000000u, led.x - 0x40000000u, led.y == 0u && led.x < 0x80000000u);
}
