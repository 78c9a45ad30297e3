// Conversions between f32 and every dtype.
//
// Metal compiles with fast math, under which a float is taken never to be NaN or infinite. A compiler that can
// tell that some bits are such a float drops the code that makes them, or that tests for them. So special
// values are made and recognised only as bits, and those bits are never constants that it can see.

// The same bits, of which a compiler knows none. The rank is at most 33, so this adds zero. An or would leave
// every set bit known, and an exclusive or would cancel when it is applied twice.
fn opaque_bits(bits: u32) -> u32 { return bits + (params.rank >> 8u) * params.rank; }
fn opaque(value: f32) -> f32 { return bitcast<f32>(opaque_bits(bitcast<u32>(value))); }
fn infinity_bits() -> u32 { return opaque_bits(0x7f800000u); }
fn nan_bits() -> u32 { return opaque_bits(0x7fc00000u); }
// With a mask that it could see, a compiler would compare these bits as a float, and so lose subnormals too.
fn magnitude_bits(value: f32) -> u32 { return bitcast<u32>(value) & opaque_bits(0x7fffffffu); }

fn f32_from_words(low: u32, high: u32) -> f32 { return bitcast<f32>(low); }
fn is_negative(value: f32) -> bool { return bitcast<i32>(value) < 0; }

// Where the processor converts only signed words, as under SwiftShader, `f32` rounds a word of 2^31 or more twice.
// So such a word is halved first, and its lowest bit says whether one was dropped.
fn u32_to_f32(value: u32) -> f32 {
    let halvings = value >> 31u;
    let rounded = f32(bitcast<i32>((value >> halvings) | (value & halvings)));
    return bitcast<f32>(bitcast<u32>(rounded) + (halvings << 23u));
}

fn u64_to_f32(value: vec2<u32>) -> f32 {
    if value.y == 0u {
        return u32_to_f32(value.x);
    }
    // The top 32 bits round as the whole does, if the lowest says whether any were dropped.
    let zeros = countLeadingZeros(value.y);
    let top = (value.y << zeros) | ((value.x >> 1u) >> (31u - zeros)) | u32((value.x << zeros) != 0u);
    return u32_to_f32(top) * bitcast<f32>((159u - zeros) << 23u);
}

// The whole part of a magnitude, saturating, and 0 for NaN.
fn truncate_32(magnitude: u32) -> u32 {
    let whole = u32(bitcast<f32>(min(magnitude, 0x4f7fffffu)));
    return select(whole, select(0xffffffffu, 0u, magnitude > infinity_bits()), magnitude >= 0x4f800000u);
}

fn truncate_64(magnitude: u32) -> vec2<u32> {
    if magnitude < 0x4f800000u {
        return vec2(truncate_32(magnitude), 0u);
    }
    if magnitude >= 0x5f800000u {
        return vec2(truncate_32(magnitude));
    }
    let digits = (magnitude << 8u) | 0x80000000u;
    let shift = (magnitude >> 23u) - 159u;
    return vec2((digits << 1u) << shift, digits >> (31u - shift));
}

//% for dtype in dtypes
//% if dtype.name == "f32"
fn decode_f32_to_f32(raw: Raw) -> f32 { return bitcast<f32>(raw.x); }
fn encode_f32_to_f32(value: f32) -> Raw { return vec2(bitcast<u32>(value), 0u); }
//% elif dtype.name == "bf16"
fn decode_bf16_to_f32(raw: Raw) -> f32 { return bitcast<f32>(raw.x << 16u); }

fn encode_f32_to_bf16(value: f32) -> Raw {
//% if nans == "AllQuiet" and "bf16" not in casts
    // A NaN is quiet already, so it is enough to stop its rounding from carrying into the sign.
    let bits = min(bitcast<u32>(min(bitcast<i32>(value), bitcast<i32>(opaque_bits(0x7fff0000u)))), opaque_bits(0xffff0000u));
    return vec2((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, 0u);
//% else
    let bits = bitcast<u32>(value);
    let rounded = bits + 0x7fffu + ((bits >> 16u) & 1u);
    return vec2(select(rounded, bits | 0x400000u, magnitude_bits(value) > infinity_bits()) >> 16u, 0u);
//% endif
}
//% elif dtype.name == "f16"
//% include "common/f16"
//% elif dtype.name == "bool"
// A compiler that sees a factor of 0 or 1 turns the product into a select, which loses NaN times 0.
fn decode_bool_to_f32(raw: Raw) -> f32 { return opaque(bitcast<f32>(widen_bool(raw).x * 0x3f800000u)); }
fn encode_f32_to_bool(value: f32) -> Raw { return vec2(u32(magnitude_bits(value) != 0u), 0u); }
//% elif dtype.name == "u64"
fn decode_u64_to_f32(raw: Raw) -> f32 { return u64_to_f32(raw); }
fn encode_f32_to_u64(value: f32) -> Raw { return select(truncate_64(magnitude_bits(value)), vec2(0u), is_negative(value)); }
//% elif dtype.name == "i64"
fn decode_i64_to_f32(raw: Raw) -> f32 {
    let negative = bitcast<i32>(raw.y) < 0;
    let magnitude = u64_to_f32(select(raw, negate_64(raw), negative));
    return select(magnitude, -magnitude, negative);
}

fn encode_f32_to_i64(value: f32) -> Raw {
    let whole = truncate_64(magnitude_bits(value));
    let limit = select(vec2(0xffffffffu, 0x7fffffffu), vec2(0u, 0x80000000u), is_negative(value));
    return select(select(whole, negate_64(whole), is_negative(value)), limit, whole.y >= 0x80000000u);
}
//% elif dtype.signed
fn decode_{{ dtype.name }}_to_f32(raw: Raw) -> f32 { return f32(bitcast<i32>(widen_{{ dtype.name }}(raw).x)); }

fn encode_f32_to_{{ dtype.name }}(value: f32) -> Raw {
    let whole = min(truncate_32(magnitude_bits(value)), {{ 256 ** dtype.size // 2 - 1 }}u + u32(is_negative(value)));
    return vec2(select(whole, 0u - whole, is_negative(value)), 0u);
}
//% else
fn decode_{{ dtype.name }}_to_f32(raw: Raw) -> f32 { return {{ "u32_to_f32" if dtype.size == 4 else "f32" }}(widen_{{ dtype.name }}(raw).x); }

fn encode_f32_to_{{ dtype.name }}(value: f32) -> Raw {
    // With its sign bit, a negative value passes for a NaN, and so gives 0.
    return vec2(min(truncate_32(bitcast<u32>(value)), {{ 256 ** dtype.size - 1 }}u), 0u);
}
//% endif
//% endfor
