// Turns finished sums into results and stores them. The formula `epilogue` takes a sum, and applies alpha, the
// addend and the caller's `then`.

// `start`, moved on by so many rows (axis 0) or columns (axis 1). A convolution's pixels run on through their outer axes.
//% for loader in [A_LOADER, B_LOADER]
//% set own = loop.index0
//% set outer_axes = range(3, 3 + OUTER_PIXEL_AXES) | list if loader == "patches" else []
fn moved_along_{{ own }}(start: Offsets, lines: u32) -> Offsets {
    var at = start;
    var rest = lines;
//% for axis in ([own] + outer_axes)[:-1]
    let outer{{ axis }} = rest / params.axes[{{ axis }}].len;
    at = moved(at, rest - outer{{ axis }} * params.axes[{{ axis }}].len, params.axes[{{ axis }}].strides);
    rest = outer{{ axis }};
//% endfor
    return moved(at, rest, params.axes[{{ ([own] + outer_axes) | last }}].strides);
}
//% endfor

// Stores those lanes of one vector of results that exist. Its columns are `spacing` apart, from `col`.
// An output that is stored in aligned vectors has whole ones, unless TAILS. A row's first vector may then start
// before the row, at a `col` that is a wrapped negative number.
fn store_results(block: Block, row: u32, col: u32, spacing: u32, sums: array<Acc, {{ dst.lanes }}>) {
    if row >= params.rows{{ "" if TAILS else " || col >= params.cols" }} {
        return;
    }
    let corner = moved_along_1(moved_along_0(block.at, row), col);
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
