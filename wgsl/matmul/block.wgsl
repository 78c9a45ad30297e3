// Which block of the product a workgroup or a thread computes.
// `params.axes` holds M, N and K, any outer axes of a convolution's pixels, and then the axes of the batch.
// K may be split into slices (split-K), each of which has blocks and an output plane of its own.

struct Block {
    // Where the batch item and the slice of K begin in each operand, and the slice's plane in the output.
    at: Offsets,
    // Its position in the grid of blocks.
    row: u32,
    col: u32,
    // Where its slice begins along K, and the terms in it.
    first_term: u32,
    depth: u32,
}

// Blocks are numbered down bands of `band` rows. This swizzle lets blocks that run together share cache lines.
fn block_of(index: u32, band: u32) -> Block {
    let per_matrix = params.row_blocks * params.col_blocks;
    let matrix = index / per_matrix;
    let within = index - matrix * per_matrix;
    let band_start = within / (band * params.col_blocks) * band;
    let in_band = within - band_start * params.col_blocks;
    let height = select(min(band, params.row_blocks - band_start), 1u, band == 1u);

    let item = matrix / params.slices;
    let slice = matrix - item * params.slices;
    let k = slice * params.slice_depth;
    var at = moved(offsets_along(Offsets(), item, 3u + OUTER_PIXEL_AXES, params.rank), k, params.axes[2].strides);
    at{{ pick[0] }} += slice * params.slice_stride;
    return Block(at, band_start + in_band % height, in_band / height, k, min(params.slice_depth, params.depth - k));
}

// The same for a GEMV. Most have one matrix and one row of blocks, and are so brief that the divisions above would show.
fn gemv_block_of(index: u32, band: u32) -> Block {
    if params.row_blocks == 1u && index < params.col_blocks {
        return Block(Offsets(), 0u, index, 0u, min(params.slice_depth, params.depth));
    }
    return block_of(index, band);
}
