// Turns finished sums into results and stores them. The formula `epilogue` takes a sum, and applies alpha, the
// addend and the caller's `then`.

// Stores those lanes of one vector of results that exist. Its columns are `spacing` apart, from `col`.
// An output that is stored in aligned vectors has whole ones, unless TAILS. A row's first vector may then start
// before the row, at a `col` that is a wrapped negative number.
fn store_results(block: Block, row: u32, col: u32, spacing: u32, sums: array<Acc, {{ dst.lanes }}>) {
    if row >= params.rows{{ "" if TAILS else " || col >= params.cols" }} {
        return;
    }
    let corner = moved(moved(block.at, row, params.axes[0].strides), col, params.axes[1].strides);
    let strides = moved(Offsets(), spacing, params.axes[1].strides);
    // A sum starts from +0. Fast math may drop that start, and leave -0 where every product is -0.
    let start = {{ "opaque(0f)" if accumulator == "f32" else "ZERO" }};
//% if epilogue.checks
    live_lanes = 0u{% for i in range(dst.lanes) %} | (u32(col + {{ i }}u * spacing < params.cols) << {{ i }}u){% endfor %};
//% endif
    let results = epilogue_values(array({% for i in range(dst.lanes) %}plus(start, sums[{{ i }}]), {% endfor %}), epilogue_fetch(corner, strides));
    let at = corner{{ pick[0] }};
//% if TAILS
    dst_store_within(at, col, params.cols, results);
//% elif dst.fetch == "strided"
//% for i in range(dst.lanes)
    if col + {{ i }}u * spacing < params.cols {
        dst_store(at + {{ i }}u * strides{{ pick[0] }}, results[{{ i }}]);
    }
//% endfor
//% else
    dst_store_vector(at, 1u, results);
//% endif
}
