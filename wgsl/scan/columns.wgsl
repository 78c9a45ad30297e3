// Scans lines that run across memory. Each of 256 threads walks one chunk of LANES neighbouring lines,
// ITEMS elements at a time. With no dst, it writes only each chunk's total.
// The host guarantees that LANES divides the innermost axis.
//% from "common/entry" import for_each_item
//% include "common/prelude"
//% include "scan/carry"

//% call for_each_item()
    let line_vectors = params.lines / LANES;
    let chunk = chunk_of(item % line_vectors * LANES, item / line_vectors);
    let apart = params.axes[0].strides;
//% for r in range(LANES)
    let total_at{{ r }} = chunk.total_at{{ " + " ~ r ~ "u * apart" ~ pick[INPUTS + 1] if totals is defined }};
    var carry{{ r }} = first_carry(total_at{{ r }});
//% endfor
    for (var start = 0u; start < chunk.len; start += ITEMS) {
//% for i in range(ITEMS)
        let at{{ i }} = moved(chunk.at, min(start + {{ i }}u, chunk.len - 1u), line_strides());
        let fetched{{ i }} = fetch(at{{ i }}, apart);
//% endfor
//% for r in range(LANES)
        let before{{ r }} = carried(carry{{ r }});
        var total{{ r }} = {{ "NOTHING" if DRIFTS else "before" ~ r }};
//% endfor
//% for i in range(ITEMS)
        if start + {{ i }}u < chunk.len {
            let elements = parts_in(fetched{{ i }});
//% if dst is defined
            dst_store_vector(at{{ i }}{{ pick[0] }}, 1u, results_of(array(
//% for r in range(LANES)
                {{ "then(before" ~ r ~ ", " if DRIFTS else "(" }}counted(total{{ r }}, elements[{{ r }}])),
//% endfor
            )));
//% endif
//% for r in range(LANES)
            total{{ r }} = passed(total{{ r }}, elements[{{ r }}]);
//% endfor
        }
//% endfor
//% for r in range(LANES)
        carry{{ r }} = {{ "take_in(carry" ~ r ~ ", start / ITEMS, " if DRIFTS else "(" }}total{{ r }});
//% endfor
    }
//% for r in range(LANES) if dst is not defined
    write_total(total_at{{ r }}, carry{{ r }});
//% endfor
//% endcall
