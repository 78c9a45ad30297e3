// Scans lines that run across memory. Each of 256 threads walks one chunk of LANES neighbouring lines,
// ITEMS elements at a time. With PREFETCH it reads them a turn early. With no dst, it writes only each chunk's total.
// The host guarantees that LANES divides the innermost axis.
//% from "common/entry" import for_each_item
//% from "monoid/attempts" import own_attempts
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
    let total_at{{ r }} = chunk.total_at{{ " + " ~ r ~ "u * apart" ~ pick[INPUTS + 1] if HAS_TOTALS }};
    var carry{{ r }} = first_carry(total_at{{ r }});
//% endfor
//% if PREFETCH
    var next = fetch_items(chunk, 0u);
//% endif
    for (var start = 0u; start < chunk.len; start += ITEMS) {
//% if PREFETCH
        let fetched = next;
        if start + ITEMS < chunk.len {
            next = fetch_items(chunk, start + ITEMS);
        }
//% else
        let fetched = fetch_items(chunk, start);
//% endif
//% for r in range(LANES)
        var step{{ r }} = StepTotal();
//% endfor
//% call own_attempts()
//% for r in range(LANES)
        var total{{ r }} = {{ "NOTHING" if MONOTONE else "carry" ~ r }};
//% endfor
//% for i in range(ITEMS)
        let elements{{ i }} = parts_in(fetched[{{ i }}]);
        let exists{{ i }} = start + {{ i }}u < chunk.len;
//% if DOWNSWEEP
        let at{{ i }} = element_at(chunk, start + {{ i }}u){{ pick[0] }};
//% if not MONOTONE
        let results{{ i }} = results_of(array({% for r in range(LANES) %}counted(total{{ r }}, elements{{ i }}[{{ r }}]), {% endfor %}));
//% elif MERGES
        let results{{ i }} = chunk_start(carried(carry0, total0, true), elements{{ i }}[0], carried(carry0, passed(total0, elements{{ i }}[0]), true), at{{ i }});
//% else
        var results{{ i }} = array({% for r in range(LANES) %}carried(carry{{ r }}, counted(total{{ r }}, elements{{ i }}[{{ r }}]), true), {% endfor %});
        watch_all(results{{ i }});
        if is_retry {
            results{{ i }} = retried(dst_vector(at{{ i }}, 1u), results{{ i }});
        }
//% endif
        if exists{{ i }} {
            dst_store_vector(at{{ i }}, 1u, results{{ i }});
        }
//% endif
//% for r in range(LANES)
        total{{ r }} = either_part(total{{ r }}, passed(total{{ r }}, elements{{ i }}[{{ r }}]), {{ "true" if DOWNSWEEP else "exists" ~ i }});
//% endfor
//% endfor
//% for r in range(LANES)
        step{{ r }} = noted(step{{ r }}, total{{ r }});
//% endfor
//% endcall
//% for r in range(LANES)
        carry{{ r }} = {{ "take_in(carry" ~ r ~ ", start / ITEMS, " if MONOTONE else "settled_total(" }}step{{ r }});
//% endfor
    }
//% for r in range(LANES) if not DOWNSWEEP
    write_total(total_at{{ r }}, carry{{ r }});
//% endfor
//% endcall
