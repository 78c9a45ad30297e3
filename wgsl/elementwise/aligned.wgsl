// A vectorised elementwise map. Each of 256 threads takes UNROLL vectors of LANES elements along the innermost axis.
// The host guarantees that LANES divides that axis, and that the output's vectors are aligned. With a LANES of 1
// this serves any layout.
//% from "common/entry" import for_each_group
//% include "common/prelude"

//% call for_each_group()
    let strides = params.axes[0].strides;
//% for u in range(UNROLL)
    let item{{ u }} = (group * UNROLL + {{ u }}u) * 256u + thread;
    var at{{ u }} = moved(Offsets(), item{{ u }} * LANES, strides);
//% endfor
    if params.rank > 1u {
//% for u in range(UNROLL)
        at{{ u }} = offsets(item{{ u }} * LANES);
//% endfor
    }
    // All loads come first, since the compiler cannot move one above a store that might alias it.
//% for u in range(UNROLL)
    let results{{ u }} = formula_values(formula_fetch(at{{ u }}, strides));
//% endfor
//% for u in range(UNROLL)
    if item{{ u }} < params.items {
        dst_store_vector(at{{ u }}{{ pick[0] }}, strides{{ pick[0] }}, results{{ u }});
    }
//% endfor
//% endcall
