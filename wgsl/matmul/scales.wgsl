// The cooperative kernel on operands that matmul/rescale has packed. A block that touches a line which
// did not fit stores nothing and says so in `misfits`, which leaves it to the tiled kernel.

// Where the scales of a block's batch item begin, for a and for b.
fn first_scales(block: Block) -> vec2<u32> {
    let items = block.at.yz / vec2(params.a_item, params.b_item);
    return vec2(0u, params.b_scales) + items * vec2(params.rows, params.cols);
}

// Strips are whole numbers of eight lines. Each subgroup looks at every eighth of the block's rows and then columns.
fn report_fit(block: Block, group: u32, thread: u32, lane: u32) -> bool {
    let corner = vec2(block.row * TILE_M, block.col * TILE_N);
    var fit = true;
//% for first in range(0, TILE_M + TILE_N, 8 * SUBGROUP)
    {
        let line = min({{ first }}u + 8u * lane, TILE_M + TILE_N - 1u);
        let at = first_scales(block) + min(corner + vec2(line, line - TILE_M), vec2(params.rows, params.cols) - 1u);
        fit &= scales_load(select(at.y, at.x, line < TILE_M)) != 0f;
    }
//% endfor
    let all_fit = subgroupAll(fit);
    if thread == 0u {
        misfits_cells[params.misfits_origin + group] = u32(!all_fit);
    }
    return all_fit;
}

fn unscale(block: Block, row: u32, col: u32) -> f32 {
    let first = first_scales(block);
    return scales_load(first.x + row) * scales_load(first.y + col);
}
