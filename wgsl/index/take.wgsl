// Each of 256 threads writes UNROLL vectors of `dst`, with one index for a vector or one for each lane.
// The host guarantees that those are whole aligned vectors along the innermost axis, and gives each lane
// an index only where the piece has all of the source's axis and `params.clears` is set.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "index/indices"

// What an index that lies elsewhere reads is the piece's first element, and is dropped.
fn source(at: Offsets, index: vec2<u32>) -> u32 {
    let place = place_of(index);
    return at[1] + select(0u, place, place < params.piece_len) * params.indexed_stride;
}

fn finish(at: Offsets, own: indices_Values, found: dst_Values) {
    var values = found;
//% for i in range(indices.lanes)
    if place_of(own[{{ i }}]) >= params.piece_len {
        if params.clears == 0u || !is_outside(own[{{ i }}]) {
            return;
        }
        check(own[{{ i }}]);
        {{ "values = dst_Values()" if indices.lanes == 1 else "values[" ~ i ~ "] = dst_Value()" }};
    }
//% endfor
    dst_store_vector(at[0], params.axes[0].strides[0], values);
}

//% call for_each_group()
    let strides = params.axes[0].strides;
//% for u in range(UNROLL)
    let item{{ u }} = (group * UNROLL + {{ u }}u) * 256u + thread;
    let at{{ u }} = offsets(min(item{{ u }}, params.items - 1u) * {{ dst.lanes }}u);
    let own{{ u }} = indices_vector(at{{ u }}[2], strides[2]);
//% endfor
//% for u in range(UNROLL)
//% if indices.lanes == 1
    let found{{ u }} = src_vector(source(at{{ u }}, own{{ u }}[0]), strides[1]);
//% else
    let found{{ u }} = array(
//% for i in range(dst.lanes)
        src_load(source(at{{ u }}, own{{ u }}[{{ i }}]) + {{ i }}u * strides[1]),
//% endfor
    );
//% endif
//% endfor
//% for u in range(UNROLL)
    if item{{ u }} < params.items {
        finish(at{{ u }}, own{{ u }}, found{{ u }});
    }
//% endfor
//% endcall
