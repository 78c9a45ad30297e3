// The total of each chunk of lines that run along memory. 256 threads take one chunk, each with
// UNROLL runs in flight, and combine their totals in a fixed tree. Order does not matter to a total,
// so the host turns a reversed line round.
//% include "common/prelude"
//% include "scan/carry"
//% include "scan/part"

const RUN = {{ src.run }}u;
const TILE = 256u * RUN * UNROLL;

var<workgroup> partial: array<Acc, 256>;

// The total of the first `count` values.
fn run_total(values: src_Values, count: u32) -> Acc {
//% for i in range(src.run)
    var total{{ i }} = select(NO_PART, part(values[{{ i }}]), {{ i }}u < count);
//% endfor
//% for gap in [1, 2, 4, 8] if gap < src.run
//% for i in range(0, src.run, 2 * gap)
    total{{ i }} = join(total{{ i }}, total{{ i + gap }});
//% endfor
//% endfor
    return whole(total0);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
    let chunk = chunk_of(group % params.lines, group / params.lines);
    let is_reversed = bitcast<i32>(params.src_step) < 0;
    let stride = select(params.src_step, 0u - params.src_step, is_reversed);
    let lowest = chunk.at.y - select(0u, (chunk.len - 1u) * stride, is_reversed);

    var carry = first_carry(chunk);
    var start = thread * RUN;
    for (; start + (UNROLL - 1u) * 256u * RUN + RUN <= chunk.len; start += TILE) {
        var total = IDENTITY;
//% for u in range(UNROLL)
        total = combine(total, run_total(src_run(lowest + (start + {{ 256 * u }}u * RUN) * stride, stride), RUN));
//% endfor
        carry = take_in(carry, start / TILE, total);
    }
    for (; start < chunk.len; start += 256u * RUN) {
        carry = take_in(carry, 0u, run_total(src_run(lowest + start * stride, stride), chunk.len - start));
    }

    partial[thread] = carried(carry);
//% for keep in [64, 16, 4, 1]
    workgroupBarrier();
    if thread < {{ keep }}u {
        let low = combine(partial[thread], partial[thread + {{ keep }}u]);
        partial[thread] = combine(low, combine(partial[thread + {{ 2 * keep }}u], partial[thread + {{ 3 * keep }}u]));
    }
//% endfor
    if thread == 0u {
        totals_store(chunk.at.z, partial[0]);
    }
}
