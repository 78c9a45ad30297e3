// A vectorised gather. Each of 256 threads writes UNROLL vectors of `dst`, each by a single index. The host guarantees
// that those are whole aligned vectors along the innermost axis. With one lane this serves any layout. With CHECKS, an
// out-of-range index is reported.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "index/source"

//% call for_each_group()
    let strides = params.axes[0].strides;
//% for u in range(UNROLL)
    let item{{ u }} = (group * UNROLL + {{ u }}u) * 256u + thread;
    let at{{ u }} = offsets(min(item{{ u }}, params.items - 1u) * {{ dst.lanes }}u);
    let index{{ u }} = indices_load(at{{ u }}[2]);
//% endfor
//% for u in range(UNROLL)
    var values{{ u }} = src_vector(source(at{{ u }}, index{{ u }}), strides[1]);
//% endfor
//% for u in range(UNROLL)
    if item{{ u }} < params.items && is_written(index{{ u }}) {
        if !is_in_piece(index{{ u }}) {
            check(index{{ u }});
            values{{ u }} = dst_Values();
        }
        dst_store_vector(at{{ u }}[0], strides[0], values{{ u }});
    }
//% endfor
//% endcall
