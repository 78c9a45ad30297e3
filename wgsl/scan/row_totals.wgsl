// The total of each chunk. 256 threads form TEAMS, each with one chunk and UNROLL vectors a thread in
// flight, and combine their totals in a fixed tree. Several teams take neighbouring lines that run
// across memory, so their threads alternate. Order does not matter to a total, so a reversed line
// is read from its lowest element.
//% include "common/prelude"
//% include "scan/carry"
//% include "scan/part"

const LANES = {{ src.lanes }}u;
const TEAM = 256u / TEAMS;
const TILE = TEAM * LANES * UNROLL;

var<workgroup> partial: array<Acc, 256>;

// The total of the first `count` values.
fn vector_total(values: src_Values, count: u32) -> Acc {
//% for i in range(src.lanes)
    var total{{ i }} = select(NO_PART, part(values[{{ i }}]), {{ i }}u < count);
//% endfor
//% for gap in [1, 2, 4, 8] if gap < src.lanes
//% for i in range(0, src.lanes, 2 * gap)
    total{{ i }} = join(total{{ i }}, total{{ i + gap }});
//% endfor
//% endfor
    return whole(total0);
}

// The total of a whole vector.
fn full_total(fetched: src_Fetched) -> Acc {
//% if NARROW and src.size == 1 and src.fetch in ["aligned", "shifted"]
    // Four at a time, or the arithmetic would take longer than the reads.
    var total = 0u;
//% for w in range(src.words)
//% if src.dtype == "bool"
    total += countOneBits((((fetched[{{ w }}] & 0x7f7f7f7fu) + 0x7f7f7f7fu) | fetched[{{ w }}]) & 0x80808080u);
//% else
    total += u32(dot4{{ src.dtype | upper }}Packed(fetched[{{ w }}], 0x01010101u));
//% endif
//% endfor
    return whole(total);
//% else
    return vector_total(src_values(fetched), LANES);
//% endif
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
    let team = thread % TEAMS;
    let member = thread / TEAMS;
    let count = params.lines * params.chunks;
    let item = min(group * TEAMS + team, count - 1u);
    let chunk = chunk_of(item % params.lines, item / params.lines);
    let is_reversed = bitcast<i32>(params.src_step) < 0;
    let stride = select(params.src_step, 0u - params.src_step, is_reversed);
    let lowest = chunk.at.y - select(0u, (chunk.len - 1u) * stride, is_reversed);

    var carry = first_carry(chunk);
    var start = member * LANES;
    for (; start + (UNROLL - 1u) * TEAM * LANES + LANES <= chunk.len; start += TILE) {
        var total = IDENTITY;
//% for u in range(UNROLL)
        total = combine(total, full_total(src_fetch(lowest + (start + {{ u }}u * TEAM * LANES) * stride, stride)));
//% endfor
        carry = take_in(carry, start / TILE, total);
    }
    for (; start < chunk.len; start += TEAM * LANES) {
        carry = take_in(carry, 0u, vector_total(src_vector(lowest + start * stride, stride), chunk.len - start));
    }

    partial[thread] = carried(carry);
//% for keep in [64, 16, 4, 1] if keep >= TEAMS
    workgroupBarrier();
    if thread < {{ keep }}u {
        let low = combine(partial[thread], partial[thread + {{ keep }}u]);
        partial[thread] = combine(low, combine(partial[thread + {{ 2 * keep }}u], partial[thread + {{ 3 * keep }}u]));
    }
//% endfor
    workgroupBarrier();
    if member == 0u && group * TEAMS + team < count {
        totals_store(chunk.at.z, {{ "combine(partial[team], partial[team + TEAMS])" if TEAMS in [2, 8, 32, 128] else "partial[team]" }});
    }
}
