// Scans lines that run across memory. Each of 256 threads walks one chunk of LANES neighbouring lines,
// ITEMS elements at a time. With no dst, it writes only each chunk's total.
// The host guarantees that LANES divides the innermost axis.
//% include "common/prelude"
//% include "scan/carry"

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    let item = group * 256u + thread;
    let line_vectors = params.lines / LANES;
    if group >= params.end_group || item >= line_vectors * params.chunks {
        return;
    }
    let chunk = chunk_of(item % line_vectors * LANES, item / line_vectors);
    let apart = params.axes[0].strides;
//% for r in range(LANES)
    var carry{{ r }} = first_carry(Chunk(chunk.at + {{ r }}u * apart, chunk.len));
//% endfor
    for (var start = 0u; start < chunk.len; start += ITEMS) {
//% for i in range(ITEMS)
        let fetched{{ i }} = src_fetch(chunk.at.y + min(start + {{ i }}u, chunk.len - 1u) * params.src_step, apart.y);
//% endfor
//% for r in range(LANES)
        let before{{ r }} = carried(carry{{ r }});
        var total{{ r }} = IDENTITY;
//% endfor
//% for i in range(ITEMS)
        if start + {{ i }}u < chunk.len {
            let values = src_values(fetched{{ i }});
//% for r in range(LANES)
            let exclusive{{ r }} = total{{ r }};
            total{{ r }} = combine(total{{ r }}, values[{{ r }}]);
//% endfor
//% if dst is defined
            dst_store_vector(chunk.at.x + (start + {{ i }}u) * params.dst_step, 1u, array(
//% for r in range(LANES)
                combine(before{{ r }}, select(total{{ r }}, exclusive{{ r }}, params.exclusive != 0u)),
//% endfor
            ));
//% endif
        }
//% endfor
//% for r in range(LANES)
        carry{{ r }} = take_in(carry{{ r }}, start / ITEMS, total{{ r }});
//% endfor
    }
//% if dst is not defined
//% for r in range(LANES)
    totals_store(chunk.at.z + {{ r }}u * apart.z, carried(carry{{ r }}));
//% endfor
//% endif
}
