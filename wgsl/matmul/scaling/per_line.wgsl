// For operands that `matmul/rescale` has already scaled, each row of a and column of b by its own factor in `scales`.
// A factor of zero marks a line that did not fit, and the blocks that touch it are left to the fallback kernel.
//% from "matmul/scaling/none" import scale_step as wait_for_stage

//% macro functions()
// Where the scales of a block's batch item begin, for a and for b.
fn first_scales(block: Block) -> vec2<u32> {
    let items = vec2(a_start(block), b_start(block)) / vec2(params.a_item, params.b_item);
    return vec2(0u, params.b_scales) + items * vec2(params.rows, params.cols);
}

// Lines are marked in groups of eight, so each subgroup looks at every eighth of the block's rows and then columns.
fn begin_scaling(block: Block, group: u32, thread: u32, lane: u32) -> bool {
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
        fallbacks_store(group, u32(!all_fit));
    }
    return all_fit;
}

fn end_scaling(group: u32, thread: u32) -> bool { return true; }

fn unscaled(sum: f32, block: Block, row: u32, col: u32) -> f32 {
    let first = first_scales(block);
    return sum * (scales_load(first.x + row) * scales_load(first.y + col));
}
//% endmacro

//% macro scale_step(down, across)
{{ wait_for_stage(down, across) }}
//% endmacro
