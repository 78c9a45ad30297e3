// A vectorised elementwise map, for outputs whose rows are not whole aligned vectors. Each of 256 threads owns one
// aligned vector of LANES in the output's memory, wherever rows begin and end in it. With SHORT_ROWS, a vector that
// crosses a row's end is common, and takes the fast path too.
//
// A run is the inner axes that are contiguous in the output. The host guarantees at least two axes, that no vector
// touches two runs, and that every input but a strided one is contiguous or constant over a run.
//% from "common/entry" import for_each_item
//% include "common/prelude"

// Steps through the elements in order, and divides only when the second axis wraps.
struct Cursor {
    index: u32,
    at: Offsets,
    // The indices that remain on the first two axes.
    left: vec2<u32>,
}

fn cursor_at(index: u32) -> Cursor {
    let lens = vec2(params.axes[0].len, params.axes[1].len);
    let row = index / lens.x;
    return Cursor(index, offsets(index), lens - vec2(index - row * lens.x, row % lens.y));
}

fn advance(cursor: Cursor) -> Cursor {
    let inner = params.axes[0];
    let row_ends = cursor.left.x == 1u;
    if row_ends && cursor.left.y == 1u {
        return cursor_at(cursor.index + 1u);
    }
    let at = moved(moved(cursor.at, select(1u, 1u - inner.len, row_ends), inner.strides), u32(row_ends), params.axes[1].strides);
    let left = select(cursor.left - vec2(1u, 0u), vec2(inner.len, cursor.left.y - 1u), row_ends);
    return Cursor(cursor.index + 1u, at, left);
}

//% call for_each_item()
    var run = 0u;
    var misalignment = params.dst_origin % LANES;
    if item >= params.run_vectors {
        run = item / params.run_vectors;
        misalignment = (params.dst_origin + offsets(run * params.run_len){{ pick[0] }}) % LANES;
    }
    // The vector's elements from `begin` to `end` belong to the run.
    let start = (item - run * params.run_vectors) * LANES;
    if start >= misalignment + params.run_len {
        return;
    }
    let begin = max(start, misalignment) - start;
    let end = min(misalignment + params.run_len - start, LANES);

    let index = run * params.run_len + start + begin - misalignment;
    let strides = params.axes[0].strides;
//% set strided = formula.inputs | selectattr("fetch", "eq", "strided") | list
//% if strided
    var cursor = cursor_at(index);
    let at = moved(cursor.at, 0u - begin, strides);
    var lane_at: array<Offsets, LANES>;
//% if SHORT_ROWS
    let row_len = params.axes[0].len;
    if begin == 0u && cursor.left.x + (cursor.left.y - 1u) * row_len >= LANES {
        // Only the first axis wraps. `row_reciprocal` is 2^16 / `short_len`, so a multiply and a shift count the wraps.
        let short_len = min(row_len, LANES);
        let done = (short_len - min(cursor.left.x, short_len)) * params.row_reciprocal;
        let wrap = moved(params.axes[1].strides, 0u - row_len, strides);
//% for i in range(LANES)
        lane_at[{{ i }}] = moved(moved(at, {{ i }}u, strides), (done + {{ i }}u * params.row_reciprocal) >> 16u, wrap);
//% endfor
//% else
    if begin == 0u && cursor.left.x >= LANES {
//% for i in range(LANES)
        lane_at[{{ i }}] = moved(at, {{ i }}u, strides);
//% endfor
//% endif
    } else {
        lane_at[0] = cursor.at;
//% for i in range(1, LANES)
        if {{ i }}u > begin {
            cursor = advance(cursor);
        }
        lane_at[{{ i }}] = cursor.at;
//% endfor
    }
//% else
    let at = moved(offsets(index), 0u - begin, strides);
//% endif
//% for o in formula.inputs if o.invariant
    // This input is constant along a row, and a vector touches at most two rows, so two loads serve.
    let {{ o.name }}_ends = array({{ o.name }}_load(lane_at[0]{{ o.pick }}), {{ o.name }}_load(lane_at[LANES - 1u]{{ o.pick }}));
//% endfor
//% if formula.checks
    live_lanes = lanes_below(end) & ~lanes_below(begin);
//% endif
    var words = dst_words(formula_of_vectors(
//% for o in formula.inputs
//% if o.invariant
        array({% for i in range(LANES) %}select({{ o.name }}_ends[1], {{ o.name }}_ends[0], lane_at[{{ i }}]{{ o.pick }} == lane_at[0]{{ o.pick }}), {% endfor %}),
//% elif o in strided
        array({% for i in range(LANES) %}{{ o.name }}_load(lane_at[{{ i }}]{{ o.pick }}), {% endfor %}),
//% else
        {{ o.name }}_vector(at{{ o.pick }}, 1u),
//% endif
//% endfor
    ));
    if end - begin < LANES {
        let old = dst_fetch(at{{ pick[0] }}, 1u);
//% for w in range(dst.words)
        let mask{{ w }} = bytes_below(end * {{ dst.size }}u, {{ w }}u) & ~bytes_below(begin * {{ dst.size }}u, {{ w }}u);
        words[{{ w }}] = (words[{{ w }}] & mask{{ w }}) | (old[{{ w }}] & ~mask{{ w }});
//% endfor
    }
    dst_store_words(at{{ pick[0] }}, words);
//% endcall
