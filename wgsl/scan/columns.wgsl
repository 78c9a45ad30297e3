// Scans lines that run across memory. Each of 256 threads walks one chunk of LANES neighbouring lines,
// ITEMS elements at a time. With AHEAD it reads them a turn early. With no dst, it writes only each chunk's total.
// The host guarantees that LANES divides the innermost axis.
//% from "common/entry" import for_each_item
//% include "common/prelude"
//% include "scan/carry"

fn element_at(chunk: Chunk, index: u32) -> Offsets { return moved(chunk.at, min(index, chunk.len - 1u), line_strides()); }

fn fetch_items(chunk: Chunk, start: u32) -> array<Fetched, ITEMS> {
    return array({% for i in range(ITEMS) %}fetch(element_at(chunk, start + {{ i }}u), params.axes[1].strides), {% endfor %});
}

//% call for_each_item()
    let line_vectors = params.lines / LANES;
    let chunk = chunk_of(item % line_vectors * LANES, item / line_vectors);
    let apart = params.axes[1].strides;
//% for r in range(LANES)
    let total_at{{ r }} = chunk.total_at{{ " + " ~ r ~ "u * apart" ~ pick[INPUTS + 1] if totals is defined }};
    var carry{{ r }} = first_carry(total_at{{ r }});
//% endfor
//% if AHEAD
    var next = fetch_items(chunk, 0u);
//% endif
    for (var start = 0u; start < chunk.len; start += ITEMS) {
//% if AHEAD
        let fetched = next;
        if start + ITEMS < chunk.len {
            next = fetch_items(chunk, start + ITEMS);
        }
//% else
        let fetched = fetch_items(chunk, start);
//% endif
//% for r in range(LANES)
        let before{{ r }} = carried(carry{{ r }});
        var total{{ r }} = {{ "NOTHING" if DRIFTS else "before" ~ r }};
//% endfor
//% for i in range(ITEMS)
        let elements{{ i }} = parts_in(fetched[{{ i }}]);
        let exists{{ i }} = start + {{ i }}u < chunk.len;
//% if dst is defined
        let results{{ i }} = results_of(array(
//% for r in range(LANES)
            {{ "then(before" ~ r ~ ", " if DRIFTS else "(" }}counted(total{{ r }}, elements{{ i }}[{{ r }}])),
//% endfor
        ));
        if exists{{ i }} {
            dst_store_vector(element_at(chunk, start + {{ i }}u){{ pick[0] }}, 1u, results{{ i }});
        }
//% endif
//% for r in range(LANES)
        total{{ r }} = either_part(total{{ r }}, passed(total{{ r }}, elements{{ i }}[{{ r }}]), {{ "true" if dst is defined else "exists" ~ i }});
//% endfor
//% endfor
//% for r in range(LANES)
        carry{{ r }} = {{ "take_in(carry" ~ r ~ ", start / ITEMS, " if DRIFTS else "settled_total(" }}total{{ r }});
//% endfor
    }
//% for r in range(LANES) if dst is not defined
    write_total(total_at{{ r }}, carry{{ r }});
//% endfor
//% endcall
