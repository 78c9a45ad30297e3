// f16 to and from f32. WGSL leaves the device's own rounding, subnormals and overflow open, so its
// instructions are used only after a self-test. They lose a NaN's payload, which a cast keeps.

fn decode_f16_to_f32(raw: Raw) -> f32 {
    let magnitude = raw.x & 0x7fffu;
    let sign_bit = (raw.x & 0x8000u) << 16u;
    let unbounded = (magnitude << 13u) | infinity_bits();
//% if native_f16 and nans == "KeepPayload"
    return select(unpack2x16float(raw.x).x, bitcast<f32>(sign_bit | unbounded), magnitude > 0x7c00u);
//% elif native_f16
    return unpack2x16float(raw.x).x;
//% else
    let subnormal = bitcast<u32>(f32(magnitude) * 0x1p-24f);
    let finite = select((magnitude << 13u) + 0x38000000u, subnormal, magnitude < 0x400u);
    return bitcast<f32>(sign_bit | select(finite, unbounded, magnitude >= 0x7c00u));
//% endif
}

fn encode_f32_to_f16(value: f32) -> Raw {
    let magnitude = magnitude_bits(value);
    let sign_bit = (bitcast<u32>(value) >> 16u) & 0x8000u;
    let not_a_number = sign_bit | 0x7e00u | ((magnitude >> 13u) & 0x3ffu);
//% if native_f16 and nans == "KeepPayload"
    return vec2(select(pack2x16float(vec2(value, 0f)), not_a_number, magnitude > infinity_bits()), 0u);
//% elif native_f16
    return vec2(pack2x16float(vec2(value, 0f)), 0u);
//% else
    // Both ranges drop `shift` bits, to nearest even. A carry runs on into the exponent.
    let is_subnormal = magnitude < 0x38800000u;
    let digits = select(magnitude - 0x38000000u, (magnitude & 0x7fffffu) | 0x800000u, is_subnormal);
    let shift = select(13u, min(126u - (magnitude >> 23u), 25u), is_subnormal);
    let rounded = (digits + (1u << (shift - 1u)) - 1u + ((digits >> shift) & 1u)) >> shift;
    return vec2(select(sign_bit | min(rounded, 0x7c00u), not_a_number, magnitude > infinity_bits()), 0u);
//% endif
}

// Two values as the halves of one word.
fn f16_pair(low: f32, high: f32) -> u32 {
//% if native_f16 and nans != "KeepPayload"
    return pack2x16float(vec2(low, high));
//% else
    return (encode_f32_to_f16(low).x & 0xffffu) | (encode_f32_to_f16(high).x << 16u);
//% endif
}
