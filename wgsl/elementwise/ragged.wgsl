// For outputs whose rows are not whole aligned vectors. Each of 256 threads owns one aligned vector of
// the output's memory, wherever the rows begin and end in it.
//
// A stretch is as many inner axes as lie densely in the output. The host guarantees that no vector
// touches two stretches, and that every input but a strided one is dense or still over a stretch.
// There are at least two axes.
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
    var stretch = 0u;
    var lead = params.dst_origin % LANES;
    if item >= params.stretch_vectors {
        stretch = item / params.stretch_vectors;
        lead = (params.dst_origin + offsets(stretch * params.stretch_len){{ pick[0] }}) % LANES;
    }
    // The vector's elements from `begin` to `end` belong to the stretch.
    let start = (item - stretch * params.stretch_vectors) * LANES;
    if start >= lead + params.stretch_len {
        return;
    }
    let begin = max(start, lead) - start;
    let end = min(lead + params.stretch_len - start, LANES);

    let index = stretch * params.stretch_len + start + begin - lead;
    let strides = params.axes[0].strides;
//% set strided = formula.inputs | selectattr("fetch", "eq", "strided") | list
//% if strided
    var cursor = cursor_at(index);
    let at = moved(cursor.at, 0u - begin, strides);
    var each: array<Offsets, LANES>;
//% if WRAPS
    let row_len = params.axes[0].len;
    if begin == 0u && cursor.left.x + (cursor.left.y - 1u) * row_len >= LANES {
        // Only the first axis wraps. `per_row` is 2^16 over its length, which counts as LANES at most.
        let short_len = min(row_len, LANES);
        let done = (short_len - min(cursor.left.x, short_len)) * params.per_row;
        let wrap = moved(params.axes[1].strides, 0u - row_len, strides);
//% for i in range(LANES)
        each[{{ i }}] = moved(moved(at, {{ i }}u, strides), (done + {{ i }}u * params.per_row) >> 16u, wrap);
//% endfor
//% else
    if begin == 0u && cursor.left.x >= LANES {
//% for i in range(LANES)
        each[{{ i }}] = moved(at, {{ i }}u, strides);
//% endfor
//% endif
    } else {
        each[0] = cursor.at;
//% for i in range(1, LANES)
        if {{ i }}u > begin {
            cursor = advance(cursor);
        }
        each[{{ i }}] = cursor.at;
//% endfor
    }
//% else
    let at = moved(offsets(index), 0u - begin, strides);
//% endif
//% for o in formula.inputs if o.invariant
    // It has one value for each row, and a vector touches two rows at most.
    let {{ o.name }}_ends = array({{ o.name }}_load(each[0]{{ o.pick }}), {{ o.name }}_load(each[LANES - 1u]{{ o.pick }}));
//% endfor
    var words = dst_words(formula_of_vectors(
//% for o in formula.inputs
//% if o.invariant
        array({% for i in range(LANES) %}select({{ o.name }}_ends[1], {{ o.name }}_ends[0], each[{{ i }}]{{ o.pick }} == each[0]{{ o.pick }}), {% endfor %}),
//% elif o in strided
        array({% for i in range(LANES) %}{{ o.name }}_load(each[{{ i }}]{{ o.pick }}), {% endfor %}),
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
