// Scans lines that run across memory. Each of 256 threads walks one chunk of one line, ITEMS
// elements at a time, and neighbouring threads take neighbouring lines. With no dst, it writes only
// each chunk's total.
//% include "common/prelude"
//% include "scan/carry"

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    let item = group * 256u + thread;
    if group >= params.end_group || item >= params.lines * params.chunks {
        return;
    }
    let chunk = chunk_of(item % params.lines, item / params.lines);
    var carry = first_carry(chunk);
    for (var start = 0u; start < chunk.len; start += ITEMS) {
//% for i in range(ITEMS)
        let raw{{ i }} = src_raw(chunk.at.y + min(start + {{ i }}u, chunk.len - 1u) * params.src_step);
//% endfor
        let before = carried(carry);
        var total = IDENTITY;
//% for i in range(ITEMS)
        if start + {{ i }}u < chunk.len {
            let exclusive = total;
            total = combine(total, src_decode(raw{{ i }}));
//% if dst is defined
            let own = select(total, exclusive, params.exclusive != 0u);
            dst_store(chunk.at.x + (start + {{ i }}u) * params.dst_step, combine(before, own));
//% endif
        }
//% endfor
        carry = take_in(carry, start / ITEMS, total);
    }
//% if dst is not defined
    totals_store(chunk.at.z, carried(carry));
//% endif
}
