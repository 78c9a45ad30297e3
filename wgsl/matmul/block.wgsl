// Which block of the product a workgroup or thread takes, and how its sums become results.
// The operands are dst, a, b and, if there is an addend, c. A side is a's rows or b's columns.

struct Block {
    // Where the batch item and the part of K begin in each operand.
    at: vec4<u32>,
    // In blocks.
    row: u32,
    col: u32,
    // The terms in this part of K.
    depth: u32,
}

// Blocks go down bands of `band` rows, so that those running together share their operands' lines.
fn block_of(index: u32, band: u32) -> Block {
    let per_matrix = params.row_blocks * params.col_blocks;
    let matrix = index / per_matrix;
    let within = index - matrix * per_matrix;
    let band_start = within / (band * params.col_blocks) * band;
    let in_band = within - band_start * params.col_blocks;
    let height = select(min(band, params.row_blocks - band_start), 1u, band == 1u);

    let item = matrix / params.parts;
    let part = matrix - item * params.parts;
    let k = part * params.part_depth;
    let at = offsets(item) + vec4(part * params.dst_part, k * params.a_depth, k * params.b_depth, 0u);
    return Block(at, band_start + in_band % height, in_band / height, min(params.part_depth, params.depth - k));
}

// Stores those of a vector of results that exist. Its columns are `spacing` apart, from `col`.
// If the output is taken in aligned vectors, they are whole, or `edges` is the output bound once more.
// Then a row's first vector may begin before it, at a `col` that has wrapped.
fn emit(block: Block, row: u32, col: u32, spacing: u32, sums: dst_Values) {
    if row >= params.rows{{ "" if edges is defined else " || col >= params.cols" }} {
        return;
    }
    let alpha = from_words(params.alpha_low, params.alpha_high);
    // A sum starts from +0. Fast math may drop that start, and leave -0 where every product is -0.
    let start = {{ "opaque(0f)" if accumulator == "f32" else "ZERO" }};
    var results = array({% for i in range(dst.lanes) %}times(alpha, plus(start, sums[{{ i }}])), {% endfor %});
//% if c is defined
    let beta = from_words(params.beta_low, params.beta_high);
    let addends = c_vector(block.at.w + row * params.c_row + col * params.c_col, spacing * params.c_col);
//% for i in range(dst.lanes)
    results[{{ i }}] = times_plus(beta, addends[{{ i }}], results[{{ i }}]);
//% endfor
//% endif
    let at = block.at.x + row * params.dst_row + col * params.dst_col;
//% if dst.fetch == "strided" or edges is defined
//% if edges is defined
    if col < params.cols && col + {{ dst.lanes }}u <= params.cols {
        dst_store_vector(at, 1u, results);
        return;
    }
//% endif
//% for i in range(dst.lanes)
    if col + {{ i }}u * spacing < params.cols {
        {{ "edges" if edges is defined else "dst" }}_store(at + {{ i }}u * spacing * params.dst_col, results[{{ i }}]);
    }
//% endfor
//% else
    dst_store_vector(at, 1u, results);
//% endif
}
