// Reduces each chunk of each line, by a team of the 256 threads. It writes the result, or the statistics that
// a normalisation needs, or with KEEPS_STATES the chunk's state. A line's several lie `params.slot_stride` apart.
// With ALONE each team is one thread, which then needs no barrier to try a float sum again.
//% from "common/entry" import for_each_group
//% from "monoid/attempts" import own_attempts, shared_attempts
//% include "common/prelude"
//% include "reduce/blocks"
//% set abreast = LANES if ACROSS else 1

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
//% set attempts = own_attempts if ALONE else shared_attempts
//% call attempts()
//% if MAY_OVERFLOW and not ALONE
    workgroupBarrier();
//% endif
//% for r in range(ROWS)
    let line{{ r }} = line_of(group, {{ r }}u, thread);
    var own{{ r }} = array({% for line in range(abreast) %}IDENTITY, {% endfor %});
//% endfor
    // The host keeps this loop short, which bounds the drift of a float sum.
    for (var done = 0u; {% for r in range(ROWS) %}{{ " || " if r > 0 }}line{{ r }}.first + done < line{{ r }}.end{% endfor %}; done += ITEMS * params.team_size) {
//% for r in range(ROWS)
        let reads{{ r }} = read_block(line{{ r }}, line{{ r }}.first + done);
//% endfor
//% for r in range(ROWS)
        let found{{ r }} = block_totals(reads{{ r }});
        own{{ r }} = array({% for line in range(abreast) %}settled(combine(own{{ r }}[{{ line }}], found{{ r }}[{{ line }}])), {% endfor %});
//% endfor
    }
//% for r in range(ROWS)
    let totals{{ r }} = {{ "own" ~ r if ALONE else "team_totals(own" ~ r ~ ", thread)" }};
    if line{{ r }}.exists && seat_of(thread).member == 0u {
//% for line in range(abreast)
        write_total(moved(line{{ r }}.origin, {{ line }}u, lane_strides()){{ pick[0] }} + line{{ r }}.chunk * params.slot_stride, totals{{ r }}[{{ line }}]);
//% endfor
    }
//% endfor
//% endcall
//% endcall
