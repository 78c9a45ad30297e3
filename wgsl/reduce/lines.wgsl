// A batched tree reduction. Each team of the 256 threads reduces one chunk of a line, in the tiles of
// `reduce/fragments`. The host guarantees few steps in a chunk, which bounds the drift of a float sum. The kernel
// writes a result, or the STATISTICS of a normalisation, `params.slot_stride` apart.
// KEEPS_STATES: it writes each chunk's state instead, at that stride, for a later pass.
// THREAD_PER_LINE: each team is one thread, which can retry a float sum without a barrier.
// SUMS_IN_U32: a fragment of 8- or 16-bit integers is summed in 32 bits. PACKED_BYTES: bytes are summed in their words.
//% from "common/entry" import for_each_group
//% from "monoid/attempts" import thread_attempts, workgroup_attempts
//% include "common/prelude"
//% include "reduce/fragments"
//% set vector_lines = LANES if ACROSS else 1

fn write_total(at: u32, total: State) {
//% if MAY_OVERFLOW
    watch(total);
    if is_retry && is_finite_f32({{ "from_bits(dst_vector(at, 1u)[0])" if KEEPS_STATES else "dst_load(at)" }}) != 0u {
        return;
    }
//% endif
//% if KEEPS_STATES
    dst_store_vector(at, 1u, pack(total));
//% elif STATISTICS
    let values = statistics(total);
//% for i in range(STATISTICS)
    dst_store(at + {{ i }}u * params.slot_stride, values[{{ i }}]);
//% endfor
//% else
    dst_store(at, finish(total));
//% endif
}

//% call for_each_group()
//% set attempts = thread_attempts if THREAD_PER_LINE else workgroup_attempts
//% call attempts()
//% if MAY_OVERFLOW and not THREAD_PER_LINE
    workgroupBarrier();
//% endif
//% for r in range(ROWS)
    let line{{ r }} = line_of(group, {{ r }}u, thread);
    var own{{ r }} = array({% for line in range(vector_lines) %}IDENTITY, {% endfor %});
//% endfor
    for (var done = 0u; {% for r in range(ROWS) %}{{ " || " if r > 0 }}line{{ r }}.first + done < line{{ r }}.end{% endfor %}; done += ITEMS * params.team_size) {
//% for r in range(ROWS)
        let reads{{ r }} = read_fragment(line{{ r }}, line{{ r }}.first + done);
//% endfor
//% for r in range(ROWS)
        let found{{ r }} = fragment_totals(reads{{ r }});
        own{{ r }} = array({% for line in range(vector_lines) %}renormalised(combine(own{{ r }}[{{ line }}], found{{ r }}[{{ line }}])), {% endfor %});
//% endfor
    }
//% for r in range(ROWS)
    let totals{{ r }} = {{ "own" ~ r if THREAD_PER_LINE else "team_totals(own" ~ r ~ ", thread)" }};
    if line{{ r }}.exists && member_of(thread).rank == 0u {
//% for line in range(vector_lines)
        write_total(moved(line{{ r }}.origin, {{ line }}u, lane_strides()){{ pick[0] }} + line{{ r }}.chunk * params.slot_stride, totals{{ r }}[{{ line }}]);
//% endfor
    }
//% endfor
//% endcall
//% endcall
