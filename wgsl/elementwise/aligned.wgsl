// A vectorised elementwise map. Each of 256 threads takes UNROLL vectors of LANES elements along the innermost axis.
// The host guarantees that LANES divides that axis, and that the output's vectors are aligned. With a LANES of 1
// this serves any layout. A formula's results after its first go to `dst1` and on, which follow the inputs in `Offsets`.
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
    // All loads come before any store, since the compiler cannot move one above a store that might alias it. Where
    // they also come before all the arithmetic, NVIDIA's compiler makes GELU in f16 9% slower.
//% for u in range(UNROLL)
    let fetched{{ u }} = formula_fetch(at{{ u }}, strides);
//% if formula.checks
    live_lanes = select(0u, ~0u, item{{ u }} < params.items);
//% endif
//% if formula.loops
    // A thread without work must not run a loop on whatever it read.
    if item{{ u }} >= params.items {
        return;
    }
//% endif
    let results{{ u }} = formula_values(fetched{{ u }});
//% endfor
//% for u in range(UNROLL)
    if item{{ u }} < params.items {
//% for r in range(formula.results | length)
//% set own = pick[formula.inputs | length + r if r else 0]
        dst{{ r or "" }}_store_vector(at{{ u }}{{ own }}, strides{{ own }}, results{{ u }}{{ ".r" ~ r if formula.results | length > 1 else "" }});
//% endfor
    }
//% endfor
//% endcall
