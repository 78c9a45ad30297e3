// Each of 256 threads writes one vector of a dense `dst` that is not made of rows of whole vectors. With ROWS
// the innermost axis has one index, and a vector touches at most two such rows. Otherwise each lane has its
// own. The host guarantees that `dst` starts at an aligned vector, and has room for all of its last.
//% from "common/entry" import for_each_item
//% include "common/prelude"
//% include "index/source"

//% set lanes = range(dst.lanes)
//% set picks = range(2 if ROWS else dst.lanes)

//% call for_each_item()
    let first = item * {{ dst.lanes }}u;
//% if ROWS
    let row_len = params.axes[0].len;
    let pick = first / row_len;
    let col = first - pick * row_len;
//% else
    let pick = first;
//% endif
//% for p in picks
    let at{{ p }} = offsets_along(Offsets(), min(pick + {{ p }}u, params.picks - 1u), ROWS, params.rank);
    let index{{ p }} = indices_load(at{{ p }}[2]);
//% endfor
//% for i in lanes
//% if ROWS
    let wraps{{ i }} = col + {{ i }}u >= row_len;
    let start{{ i }} = select(source(at0, index0), source(at1, index1) - row_len * params.axes[0].strides[1], wraps{{ i }});
    let value{{ i }} = src_load(start{{ i }} + (col + {{ i }}u) * params.axes[0].strides[1]);
//% else
    let value{{ i }} = src_load(source(at{{ i }}, index{{ i }}));
//% endif
//% endfor

    if pick + {{ picks | length }}u > params.picks{% for p in picks %} || !is_here(index{{ p }}){% endfor %} {
//% for p in picks
        check(index{{ p }});
//% endfor
        // Lanes that are not this piece's keep their bits.
        var words = dst_fetch(first, 1u);
//% for i in lanes
        {
            let index = {{ "select(index0, index1, wraps" ~ i ~ ")" if ROWS else "index" ~ i }};
            if first + {{ i }}u < params.elements && is_written(index) {
                let raw = dst_encode(select(dst_Value(), value{{ i }}, is_here(index))).x;
                words[{{ i * dst.size // 4 }}] = insertBits(words[{{ i * dst.size // 4 }}], raw, {{ i * dst.size % 4 * 8 }}u, {{ 8 * dst.size }}u);
            }
        }
//% endfor
        dst_store_words(first, words);
        return;
    }
    dst_store_vector(first, 1u, array({% for i in lanes %}value{{ i }}, {% endfor %}));
//% endcall
