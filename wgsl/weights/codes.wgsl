// Turns a group's codes into its weights. Each is exactly ggml's: a code times a scale is exact, and an offset rounds once.

// Weight i is `values[i]`, times `scales[i / 16]` if the group `has_scales`. A GEMV applies those once, to a sum.
struct Group {
    values: array<f32, 32>,
    scales: vec2<f32>,
    has_scales: bool,
}

fn weights_of(group: Group) -> array<f32, 32> {
    let scales = select(vec2(1f), group.scales, group.has_scales);
    return array({% for i in range(32) %}group.values[{{ i }}] * scales[{{ i // 16 }}], {% endfor %});
}

// The codes of a group's two halves: one in each byte of an item, of `bits` from bit `at`.
struct Codes {
    items: array<vec4<u32>, 2>,
    at: vec2<u32>,
    bits: u32,
}

// An item of a plane of `bits`, shifted down to this group's part of each nibble.
fn own_bits(item: vec4<u32>, bits: u32, group: u32) -> vec4<u32> { return item >> vec4(group * bits % 4u); }

fn in_nibbles(item: vec4<u32>, bits: u32) -> Codes { return Codes(array(item, item), vec2(0u, 4u), bits); }
fn codes_of_one_plane(packed: Packed) -> Codes { return in_nibbles(own_bits(packed.low[0], LOW_BITS, packed.group), LOW_BITS); }

// The same with `bits` more above each, which start at the lowest bit of each nibble of `high`.
fn joined_codes(packed: Packed, high: vec4<u32>, bits: u32) -> Codes {
    let low = own_bits(packed.low[0], LOW_BITS, packed.group);
    if LOW_BITS < 4u {
        return in_nibbles((low & vec4(0x33333333u)) | ((high << vec4(2u)) & vec4(0xccccccccu)), LOW_BITS + bits);
    }
    let mask = vec4(0x0f0f0f0fu);
    let first = (low & mask) | ((high << vec4(4u)) & ~mask);
    return Codes(array(first, ((low >> vec4(4u)) & mask) | (high & ~mask)), vec2(0u), LOW_BITS + bits);
}

fn codes_of_two_planes(packed: Packed) -> Codes {
    return joined_codes(packed, own_bits(packed.high, HIGH_BITS, packed.group), HIGH_BITS);
}

// For codes whose fifth bits are those of one word in turn. A multiplication spreads four bits over four bytes.
fn codes_with_fifth_bits(packed: Packed, word: u32) -> Codes {
    let fours = vec4(word) >> vec4(0u, 4u, 8u, 12u);
    let first = ((fours & vec4(15u)) * 0x00204081u) & vec4(0x01010101u);
    let second = (((fours >> vec4(16u)) & vec4(15u)) * 0x02040810u) & vec4(0x10101010u);
    return joined_codes(packed, first | second, 1u);
}

// The field of `bits` at bit `at` of `word`, less `zero`, and divided by 2^`shrink`. Converting an integer is slow, so the
// field is left where it lies, as the low digits of a float that is a large power of two, and that power is taken off.
fn field_value(word: u32, at: u32, bits: u32, zero: f32, shrink: u32) -> f32 {
    let dropped = select(0u, 16u, at + bits > 23u);
    let place = at - dropped;
    let power = (150u - place - shrink) << 23u;
    // With the power in a register, the and and the or are one instruction.
    let digits = ((word >> dropped) & (((1u << bits) - 1u) << place)) | opaque_bits(power);
    return bitcast<f32>(digits) - (bitcast<f32>(power) + zero / f32(1u << shrink));
}

// Each of the four codes in a word is a byte further on.
fn code_quad(word: u32, at: u32, bits: u32, zero: f32, shrink: u32) -> vec4<f32> {
    return vec4({% for j in range(4) %}field_value(word, at + {{ 8 * j }}u, bits, zero, shrink), {% endfor %});
}

fn offset_quad(word: u32, at: u32, bits: u32, scale: f32, offset: f32) -> vec4<f32> {
//% if native_f16
    // Masked, each half of the word is a subnormal f16 that is exactly proportional to its code. That saves a subtraction.
    let mask = (((1u << bits) - 1u) << at) * 0x10001u;
    let even = unpack2x16float(word & mask);
    let odd = unpack2x16float((word >> 8u) & mask);
    return fma(vec4(even.x, odd.x, even.y, odd.y), vec4(scale * f32(1u << (24u - at))), vec4(offset));
//% else
    return fma(code_quad(word, at, bits, 0f, 0u), vec4(scale), vec4(offset));
//% endif
}

//% macro values_from_quads()
array({% for i in range(32) %}quad{{ i // 4 }}[{{ i % 4 }}], {% endfor %})
//% endmacro

// `(code - zero) * scale`, with a scale for each half of the group. The values are shrunk until 16 of them come to at most
// 1, so that their dot product with finite numbers cannot overflow.
fn with_scales(codes: Codes, zero: f32, scales: vec2<f32>) -> Group {
    let shrink = codes.bits + 3u;
//% for q in range(8)
    let quad{{ q }} = code_quad(codes.items[{{ q // 4 }}][{{ q % 4 }}], codes.at[{{ q // 4 }}], codes.bits, zero, shrink);
//% endfor
    return Group({{ values_from_quads() }}, scales * f32(1u << shrink), true);
}

// `code * scale + offset`, likewise.
fn with_offsets(codes: Codes, scales: vec2<f32>, offsets: vec2<f32>) -> Group {
//% for q in range(8)
    let quad{{ q }} = offset_quad(codes.items[{{ q // 4 }}][{{ q % 4 }}], codes.at[{{ q // 4 }}], codes.bits, scales[{{ q // 4 }}], offsets[{{ q // 4 }}]);
//% endfor
    return Group({{ values_from_quads() }}, vec2(1f), false);
}

// Some formats look their codes up. Workgroup memory is the quickest place for a table that each thread indexes.
var<workgroup> code_table: array<f32, 32>;

// The values of codes of 4 bits, from a `bank` of the table that starts at 0 or 16.
fn looked_up(packed: Packed, bank: u32) -> array<f32, 32> {
    // Four codes at a time become offsets in bytes, which saves scaling each index.
    let banks = vec4(bank * 0x04040404u);
    let offsets = array(((packed.low[0] << vec4(2u)) & vec4(0x3c3c3c3cu)) | banks, ((packed.low[0] >> vec4(2u)) & vec4(0x3c3c3c3cu)) | banks);
    return array(
//% for i in range(32)
        code_table[((offsets[{{ i // 16 }}][{{ i % 16 // 4 }}] >> {{ i % 4 * 8 }}u) & 255u) / 4u],
//% endfor
    );
}
