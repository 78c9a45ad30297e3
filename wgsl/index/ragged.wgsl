// A gather into a contiguous `dst` whose rows are not whole vectors. Each of 256 threads writes one vector. With ROWS
// each row has a single index, and a vector touches at most two rows. Otherwise each lane has its own index. With
// CHECKS, an out-of-range index is reported. The host guarantees that `dst` starts aligned, and is padded to a vector.
//% from "common/entry" import for_each_item
//% include "common/prelude"
//% include "index/source"

//% set lanes = range(dst.lanes)
//% set lookups = range(2 if ROWS else dst.lanes)

//% call for_each_item()
    let first = item * {{ dst.lanes }}u;
//% if ROWS
    let row_len = params.axes[0].len;
    let lookup = first / row_len;
    let col = first - lookup * row_len;
//% else
    let lookup = first;
//% endif
//% for p in lookups
    let at{{ p }} = offsets_along(Offsets(), min(lookup + {{ p }}u, params.lookups - 1u), ROWS, params.rank);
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

    if lookup + {{ lookups | length }}u > params.lookups{% for p in lookups %} || !is_in_piece(index{{ p }}){% endfor %} {
//% for p in lookups
        check(index{{ p }});
//% endfor
        // Lanes that are not this piece's keep their bits.
        var words = dst_fetch(first, 1u);
//% for i in lanes
        {
            let index = {{ "select(index0, index1, wraps" ~ i ~ ")" if ROWS else "index" ~ i }};
            if first + {{ i }}u < params.elements && is_written(index) {
                let raw = dst_encode(select(dst_Value(), value{{ i }}, is_in_piece(index))).x;
                words[{{ i * dst.size // 4 }}] = insertBits(words[{{ i * dst.size // 4 }}], raw, {{ i * dst.size % 4 * 8 }}u, {{ 8 * dst.size }}u);
            }
        }
//% endfor
        dst_store_words(first, words);
        return;
    }
    dst_store_vector(first, 1u, array({% for i in lanes %}value{{ i }}, {% endfor %}));
//% endcall
