// A serial scan in each thread, for lines that run across memory, so that neighbouring threads read coalesced. Each of
// 256 threads takes one chunk of LANES neighbouring lines, ITEMS elements a step, and with PREFETCH loads a step ahead.
// The host guarantees that LANES divides the innermost axis. `scan/carry` and `scan/partial` have the other options.
//% from "common/entry" import for_each_item
//% from "monoid/attempts" import thread_attempts
//% include "common/prelude"
//% include "scan/carry"

fn element_at(chunk: Chunk, index: u32) -> Offsets { return moved(chunk.at, min(index, chunk.len - 1u), line_strides()); }

fn fetch_items(chunk: Chunk, start: u32) -> array<Fetched, ITEMS> {
    return array({% for i in range(ITEMS) %}fetch(element_at(chunk, start + {{ i }}u), params.axes[1].strides), {% endfor %});
}

//% call for_each_item()
    let line_vectors = params.lines / LANES;
    let chunk = chunk_of(item % line_vectors * LANES, item / line_vectors);
    let lane_strides = params.axes[1].strides;
//% for r in range(LANES)
    let total_at{{ r }} = chunk.total_at{{ " + " ~ r ~ "u * lane_strides" ~ pick[INPUTS + 1] if HAS_TOTALS }};
    var carry{{ r }} = carry_in(total_at{{ r }});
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
//% call thread_attempts()
//% for r in range(LANES)
        var total{{ r }} = {{ "EMPTY" if MONOTONE else "carry" ~ r }};
//% endfor
//% for i in range(ITEMS)
        let elements{{ i }} = partials_of(fetched[{{ i }}]);
        let exists{{ i }} = start + {{ i }}u < chunk.len;
//% if DOWNSWEEP
        let at{{ i }} = element_at(chunk, start + {{ i }}u){{ pick[0] }};
//% if not MONOTONE
        let results{{ i }} = results_of(array({% for r in range(LANES) %}output_of(total{{ r }}, elements{{ i }}[{{ r }}]), {% endfor %}));
//% elif MERGES
        let results{{ i }} = chunk_start(plus_carry(carry0, total0, true), elements{{ i }}[0], plus_carry(carry0, accumulate(total0, elements{{ i }}[0]), true), at{{ i }});
//% else
        var results{{ i }} = array({% for r in range(LANES) %}plus_carry(carry{{ r }}, output_of(total{{ r }}, elements{{ i }}[{{ r }}]), true), {% endfor %});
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
        total{{ r }} = select_partial(total{{ r }}, accumulate(total{{ r }}, elements{{ i }}[{{ r }}]), {{ "true" if DOWNSWEEP else "exists" ~ i }});
//% endfor
//% endfor
//% for r in range(LANES)
        step{{ r }} = with_attempt(step{{ r }}, total{{ r }});
//% endfor
//% endcall
//% for r in range(LANES)
        carry{{ r }} = {{ "advanced(carry" ~ r ~ ", start / ITEMS, " if MONOTONE else "renormalised_partial(" }}step{{ r }});
//% endfor
    }
//% for r in range(LANES) if not DOWNSWEEP
    write_total(total_at{{ r }}, carry{{ r }});
//% endfor
//% endcall
