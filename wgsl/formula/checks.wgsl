// The bounds checks of a formula's indices. A kernel also computes lanes that lie outside its work, from whatever
// memory is there, so it says which ones count before each vector.

// A bit for each lane that exists.
var<private> live_lanes: u32;
// The last index that failed, or zeros. A branch at each check would keep the lookups from overlapping.
var<private> failed_check: vec4<u32>;

fn is_live_lane(lane: u32) -> bool { return (live_lanes & (1u << lane)) != 0u; }

// The bits of the lanes below `count`.
fn lanes_below(count: u32) -> u32 { return select((1u << (count & 31u)) - 1u, ~0u, count >= 32u); }

fn check_u64(is_inside: u32, index: vec2<u32>, len: vec2<u32>, is_signed: bool, is_live: bool) -> u32 {
    failed_check = select(failed_check, bad_index(index, len, is_signed), is_live & (is_inside == 0u));
    return is_inside;
}

fn check_u32(is_inside: u32, index: u32, len: u32, is_signed: bool, is_live: bool) -> u32 {
    let high = select(0u, bitcast<u32>(bitcast<i32>(index) >> 31u), is_signed);
    return check_u64(is_inside, vec2(index, high), vec2(len, 0u), is_signed, is_live);
}

fn report_failed_check() {
    if failed_check.w != 0u {
        report_bad_index(failed_check);
    }
}
