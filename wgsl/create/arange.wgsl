// An iota: start + index·step, for whole numbers. Each of 256 threads writes one vector.
// The host guarantees that the piece starts at an aligned vector, and is padded to a whole one.
//% from "common/entry" import for_each_item
//% include "common/prelude"

// Values lie within 2^64 of zero, so they take three words, the lowest first.
fn value_at(index: u32) -> vec3<u32> {
    let low = add_u64(vec2(params.start_low, 0u), mul_u64(vec2(params.step_low, 0u), vec2(index, 0u)));
    let high = mul_u64(vec2(params.step_high, params.step_top), vec2(index, 0u));
    return vec3(low.x, add_u64(add_u64(vec2(params.start_high, params.start_top), high), vec2(low.y, 0u)));
}

//% if dst.kind == "u64"
fn element(index: u32) -> vec2<u32> { return value_at(index).xy; }
//% else
//% if dst.size == 2
// An f32 that rounds to 16 bits as the f64 nearest to `magnitude` would. It is rounded to odd, so that an inexact
// value is never taken for a tie.
fn to_float(magnitude: vec2<u32>) -> f32 {
    let is_short = magnitude.y == 0u;
    let words = select(magnitude, vec2(0u, magnitude.x), is_short);
    let zeros = min(countLeadingZeros(words.y), 31u);
    let digits = vec2(words.x << zeros, (words.y << zeros) | ((words.x >> 1u) >> (31u - zeros)));
    let rounded = add_u64(digits, vec2(0x3ffu + ((digits.x >> 11u) & 1u), 0u));
    let kept = select(rounded, digits, rounded.y < digits.y);
    let odd = (kept.y >> 8u) | u32(((kept.y & 0xffu) | (kept.x >> 11u)) != 0u);
    return f32(odd) * bitcast<f32>((select(167u, 135u, is_short) - zeros) << 23u);
}
//% else
fn to_float(magnitude: vec2<u32>) -> f32 { return u64_to_f32(magnitude); }
//% endif

fn element(index: u32) -> f32 {
    let value = value_at(index);
    let is_minus = bitcast<i32>(value.z) < 0;
    let magnitude = select(value.xy, negate_64(value.xy), is_minus);
    // Only 2^64 itself has a top word and nothing else, and one less rounds to the same.
    let is_largest = (value.z != 0u) & ((magnitude.x | magnitude.y) == 0u);
    return bitcast<f32>(bitcast<u32>(to_float(select(magnitude, ~magnitude, is_largest))) | (u32(is_minus) << 31u));
}
//% endif

//% call for_each_item()
    let first = item * {{ dst.lanes }}u;
    dst_store_vector(first, 1u, array({% for i in range(dst.lanes) %}element(first + {{ i }}u), {% endfor %}));
//% endcall
