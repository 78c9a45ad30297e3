// One function for each block format, with ggml's meaning. `header` has the block's bytes that are not in a plane of codes.
// A kernel calls `fill_code_table` and passes a barrier, and then gives `decode_group` what `fetch_group` read.
//% include "weights/fetch"
//% include "weights/codes"

// The two f16 of a word.
fn f16_halves(word: u32) -> vec2<f32> {
    return vec2(decode_f16_to_f32(vec2(word, 0u)), decode_f16_to_f32(vec2(word >> 16u, 0u)));
}

// Bytes `2 * index` and `2 * index + 1` of a word.
fn byte_pair(word: u32, index: u32) -> vec2<f32> { return vec2<f32>((vec2(word) >> (vec2(index * 16u) + vec2(0u, 8u))) & vec2(255u)); }

// Of a header that starts with two bytes for each group, the word that has this group's.
fn own_word(packed: Packed) -> u32 {
    let pair = select(vec2(packed.header[0], packed.header[1]), vec2(packed.header[2], packed.header[3]), (packed.group & 4u) != 0u);
    return select(pair.x, pair.y, (packed.group & 2u) != 0u);
}

// The scale and the offset of a group of Q4_K or Q5_K. Those of the first four groups are the low 6 bits of 8 bytes. The
// others have their low 4 bits in 4 more bytes, and their high 2 at the top of the first 8.
fn six_bit_factors(packed: Packed) -> vec2<f32> {
    let early = vec2(packed.header[1], packed.header[2]);
    let late = (vec2(packed.header[3], packed.header[3] >> 4u) & vec2(0x0f0f0f0fu)) | ((early >> vec2(2u)) & vec2(0xf0f0f0f0u));
    // The opaque zero keeps a compiler from repeating these steps for each group's byte.
    let four = (select(early, late, (packed.group & 4u) != 0u) & vec2(0x3f3f3f3fu)) + vec2(opaque_bits(0u));
    return f16_halves(packed.header[0]) * vec2(1f, -1f) * vec2<f32>((four >> vec2(packed.group % 4u * 8u)) & vec2(255u));
}

fn decode_Q4_0(packed: Packed) -> Group { return with_scales(codes_of_one_plane(packed), 8f, f16_halves(last_bytes(packed)).xx); }

fn decode_Q4_1(packed: Packed) -> Group {
    let factors = f16_halves(packed.header[0]);
    return with_offsets(codes_of_one_plane(packed), factors.xx, factors.yy);
}

fn decode_Q5_0(packed: Packed) -> Group {
    let fifth_bits = (packed.header[0] >> 16u) | (last_bytes(packed) << 16u);
    return with_scales(codes_with_fifth_bits(packed, fifth_bits), 16f, f16_halves(packed.header[0]).xx);
}

fn decode_Q5_1(packed: Packed) -> Group {
    let factors = f16_halves(packed.header[0]);
    return with_offsets(codes_with_fifth_bits(packed, packed.header[1]), factors.xx, factors.yy);
}

fn decode_Q8_0(packed: Packed) -> Group {
    let unsigned = array(packed.low[0] ^ vec4(0x80808080u), packed.low[1] ^ vec4(0x80808080u));
    return with_scales(Codes(unsigned, vec2(0u), 8u), 128f, f16_halves(last_bytes(packed)).xx);
}

// Each half of a group has a byte: its scale in the low 4 bits, and its offset in the high 4.
fn decode_Q2_K(packed: Packed) -> Group {
    let factors = f16_halves(packed.header[4]);
    let word = own_word(packed);
    let scales = factors.x * byte_pair(word & 0x0f0f0f0fu, packed.group % 2u);
    return with_offsets(codes_of_one_plane(packed), scales, -factors.y * byte_pair((word >> 4u) & 0x0f0f0f0fu, packed.group % 2u));
}

// The 16 scales have their low 4 bits in 8 bytes, and their high 2 in 4 more.
fn decode_Q3_K(packed: Packed) -> Group {
    let low = select(packed.header[0], packed.header[1], (packed.group & 2u) != 0u) >> (packed.group & 4u);
    let high = (packed.header[2] >> (packed.group & 6u)) << 4u;
    let scales = byte_pair((low & 0x0f0f0f0fu) | (high & 0x30303030u), packed.group % 2u) - 32f;
    return with_scales(codes_of_two_planes(packed), 4f, f16_halves(last_bytes(packed)).x * scales);
}

fn decode_Q4_K(packed: Packed) -> Group {
    let factors = six_bit_factors(packed);
    return with_offsets(codes_of_one_plane(packed), factors.xx, factors.yy);
}

fn decode_Q5_K(packed: Packed) -> Group {
    let factors = six_bit_factors(packed);
    return with_offsets(codes_of_two_planes(packed), factors.xx, factors.yy);
}

fn decode_Q6_K(packed: Packed) -> Group {
    let scales = byte_pair(own_word(packed) ^ 0x80808080u, packed.group % 2u) - 128f;
    return with_scales(codes_of_two_planes(packed), 32f, f16_halves(last_bytes(packed)).x * scales);
}

// The table is shrunk for the reason that `with_scales` gives.
const UNEVEN_SHRINK = 2048f;

fn with_uneven_table(packed: Packed, scale: f32) -> Group { return Group(looked_up(packed, 0u), vec2(scale * UNEVEN_SHRINK), true); }

fn decode_IQ4_NL(packed: Packed) -> Group { return with_uneven_table(packed, f16_halves(last_bytes(packed)).x); }

// After the block's scale come the high 2 bits of each group's, and then the low 4.
fn decode_IQ4_XS(packed: Packed) -> Group {
    let own = ((packed.header[1] >> (4u * packed.group)) & 15u) | ((packed.header[0] >> (12u + 2u * packed.group)) & 48u);
    return with_uneven_table(packed, f16_halves(packed.header[0]).x * (f32(own) - 32f));
}

// The table has twice each value, so the scale is 2^(exponent - 128). The two least would be subnormal, which a device may
// flush. They take a table of quarters instead.
fn decode_MXFP4(packed: Packed) -> Group {
    let exponent = last_bytes(packed) & 255u;
    let scale = bitcast<f32>(select(exponent - 1u, exponent + 1u, exponent < 2u) << 23u);
    // A scale may be too large to stand for a shrunk table, so it is applied at once.
    return Group(weights_of(Group(looked_up(packed, select(0u, 16u, exponent < 2u)), vec2(scale), true)), vec2(1f), false);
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
        code_table[{{ loop.index0 }}] = {{ value }}f / UNEVEN_SHRINK;
//% endfor
//% endfor
    }
//% endif
}
