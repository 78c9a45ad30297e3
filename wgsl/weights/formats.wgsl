// One function for each block format, with ggml's meaning. `header` has the block's bytes that are not in a plane of codes.
// A kernel calls `fill_code_table` and passes a barrier, and then gives `decode_group` what `fetch_group` read.
//% include "weights/fetch"
//% include "weights/codes"

// The two f16 of a word.
fn halves(word: u32) -> vec2<f32> {
    return vec2(decode_f16_to_f32(vec2(word, 0u)), decode_f16_to_f32(vec2(word >> 16u, 0u)));
}

// Bytes `2 * index` and `2 * index + 1` of a word, less `zero`.
fn byte_pair(word: u32, index: u32, bits: u32, zero: f32) -> vec2<f32> {
    let pair = word >> (index * 16u);
    return vec2(field(pair, 0u, bits, zero), field(pair, 8u, bits, zero));
}

// Of a header that starts with two bytes for each group, the word that has this group's.
fn own_word(packed: Packed) -> u32 {
    let pair = select(vec2(packed.header[0], packed.header[1]), vec2(packed.header[2], packed.header[3]), packed.group >= 4u);
    return select(pair.x, pair.y, (packed.group & 2u) != 0u);
}

// The scale and the offset of a group of Q4_K or Q5_K. Those of the first four groups are the low 6 bits of 8 bytes. The
// others have their low 4 bits in 4 more bytes, and their high 2 at the top of the first 8.
fn six_bit_factors(packed: Packed) -> vec2<f32> {
    let early = vec2(packed.header[1], packed.header[2]);
    let late = (vec2(packed.header[3], packed.header[3] >> 4u) & vec2(0x0f0f0f0fu)) | ((early >> vec2(2u)) & vec2(0xf0f0f0f0u));
    let own = select(early, late, packed.group >= 4u) >> vec2(packed.group % 4u * 8u);
    return halves(packed.header[0]) * vec2(field(own.x, 0u, 6u, 0f), -field(own.y, 0u, 6u, 0f));
}

fn decode_Q4_0(packed: Packed) -> Group { return scaled(codes(packed, 8f), halves(last_bytes(packed)).xx); }

fn decode_Q4_1(packed: Packed) -> Group {
    let factors = halves(packed.header[0]);
    return shifted(codes(packed, 0f), factors.xx, factors.yy);
}

fn decode_Q5_0(packed: Packed) -> Group {
    let fifth_bits = (packed.header[0] >> 16u) | (last_bytes(packed) << 16u);
    return scaled(codes_with_fifth_bits(packed, fifth_bits, 16f), halves(packed.header[0]).xx);
}

fn decode_Q5_1(packed: Packed) -> Group {
    let factors = halves(packed.header[0]);
    return shifted(codes_with_fifth_bits(packed, packed.header[1], 0f), factors.xx, factors.yy);
}

fn decode_Q8_0(packed: Packed) -> Group {
    let unsigned = array(packed.low[0] ^ vec4(0x80808080u), packed.low[1] ^ vec4(0x80808080u));
    return scaled(codes_in_bytes(unsigned, vec2(0u), 8u, 128f), halves(last_bytes(packed)).xx);
}

// Each half of a group has a byte: its scale in the low 4 bits, and its offset in the high 4.
fn decode_Q2_K(packed: Packed) -> Group {
    let factors = halves(packed.header[4]);
    let word = own_word(packed);
    let scales = factors.x * byte_pair(word, packed.group % 2u, 4u, 0f);
    return shifted(codes(packed, 0f), scales, -factors.y * byte_pair(word >> 4u, packed.group % 2u, 4u, 0f));
}

// The 16 scales have their low 4 bits in 8 bytes, and their high 2 in 4 more.
fn decode_Q3_K(packed: Packed) -> Group {
    let low = select(packed.header[0], packed.header[1], (packed.group & 2u) != 0u) >> (packed.group & 4u);
    let high = (packed.header[2] >> (packed.group & 6u)) << 4u;
    let scales = byte_pair((low & 0x0f0f0f0fu) | (high & 0xf0f0f0f0u), packed.group % 2u, 6u, 32f);
    return scaled(codes_of_two_planes(packed, 4f), halves(last_bytes(packed)).x * scales);
}

fn decode_Q4_K(packed: Packed) -> Group {
    let factors = six_bit_factors(packed);
    return shifted(codes(packed, 0f), factors.xx, factors.yy);
}

fn decode_Q5_K(packed: Packed) -> Group {
    let factors = six_bit_factors(packed);
    return shifted(codes_of_two_planes(packed, 0f), factors.xx, factors.yy);
}

fn decode_Q6_K(packed: Packed) -> Group {
    let scales = byte_pair(own_word(packed) ^ 0x80808080u, packed.group % 2u, 8u, 128f);
    return scaled(codes_of_two_planes(packed, 32f), halves(last_bytes(packed)).x * scales);
}

fn decode_IQ4_NL(packed: Packed) -> Group { return scaled(looked_up_codes(packed, 0u), halves(last_bytes(packed)).xx); }

// After the block's scale come the high 2 bits of each group's, and then the low 4.
fn decode_IQ4_XS(packed: Packed) -> Group {
    let own = ((packed.header[1] >> (4u * packed.group)) & 15u) | ((packed.header[0] >> (12u + 2u * packed.group)) & 48u);
    return scaled(looked_up_codes(packed, 0u), halves(packed.header[0]).xx * field(own, 0u, 6u, 32f));
}

// The table has twice each value, so the scale is 2^(exponent - 128). The two least would be subnormal, which a device may
// flush. They take a table of quarters instead.
fn decode_MXFP4(packed: Packed) -> Group {
    let exponent = last_bytes(packed) & 255u;
    let scale = bitcast<f32>(select(exponent - 1u, exponent + 1u, exponent < 2u) << 23u);
    return scaled(looked_up_codes(packed, select(0u, 16u, exponent < 2u)), vec2(scale));
}

fn decode_group(packed: Packed) -> Group { return decode_{{ FORMAT }}(packed); }

//% set uneven = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
//% set doubled = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12]
fn fill_code_table(thread: u32) {
//% if FORMAT in ["IQ4_NL", "IQ4_XS", "MXFP4"]
    if thread == 0u {
//% for value in doubled if FORMAT == "MXFP4"
        code_table[{{ loop.index0 }}] = {{ value }}f;
        code_table[{{ 16 + loop.index0 }}] = {{ value }}f / 4f;
//% else
//% for value in uneven
        code_table[{{ loop.index0 }}] = {{ value }}f;
//% endfor
//% endfor
    }
//% endif
}
