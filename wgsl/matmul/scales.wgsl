// The cooperative kernel on operands that matmul/rescale has packed. A block that touches a line which
// did not fit stores nothing and says so in `misfits`, which leaves it to the tiled kernel.

// Where the scales of a block's batch item begin, for a and for b.
fn first_scales(block: Block) -> vec2<u32> {
    let items = block.at.yz / vec2(params.a_item, params.b_item);
    return vec2(params.a_scales, params.b_scales) + items * vec2(params.rows, params.cols);
}

fn report_fit(block: Block, group: u32, thread: u32) -> bool {
    let first = first_scales(block);
    var least = 1f;
    // Strips are whole numbers of eight lines.
//% for line in range(0, TILE_M, 8)
    least = min(least, scales_load(first.x + min(block.row * TILE_M + {{ line }}u, params.rows - 1u)));
//% endfor
//% for line in range(0, TILE_N, 8)
    least = min(least, scales_load(first.y + min(block.col * TILE_N + {{ line }}u, params.cols - 1u)));
//% endfor
    if thread == 0u {
        misfits_cells[params.misfits_origin + group] = u32(least == 0f);
    }
    return least != 0f;
}

fn unscale(block: Block, row: u32, col: u32) -> f32 {
    let first = first_scales(block);
    return scales_load(first.x + row) * scales_load(first.y + col);
}
