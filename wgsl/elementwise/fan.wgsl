// For an input that a batch shares, and that is too large for the cache. Each of 256 threads reads
// one run of it once, and applies it to FAN batch items. Each item has bindings of its own, since a
// large batch spans many pages. The host guarantees that all runs are whole and aligned.
//% include "common/prelude"
//% include "elementwise/formulas"

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    let item = group * 256u + thread;
    if group >= params.end_group || item >= params.items {
        return;
    }
    let at = offsets(item * RUN);
    let for_all = whole_run(at.z, 1u);
//% for i in range(FAN)
//% for next in range(FAN) if i % AHEAD == 0 and next // AHEAD == i // AHEAD
    let fetched{{ next }} = own{{ next }}_fetch(at.y, 1u);
//% endfor
    let for_one{{ i }} = own{{ i }}_values(fetched{{ i }});
    dst{{ i }}_store_run(at.x, 1u, apply_to_run(
        {{ "for_all, for_one" ~ i if FIRST_IS_SHARED else "for_one" ~ i ~ ", for_all" }},
        {{ "c_run(0u, 0u)" if INPUTS == 3 else "" }}
    ));
//% endfor
}
