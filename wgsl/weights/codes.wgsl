// Turns a group's packed codes into floats. A format's function pairs those with its scales.

// Weight i is `codes[i] * scales[i / 16] + offsets[i / 16]`. The product is exact, so the weight is ggml's to the bit.
struct Group {
    codes: array<f32, 32>,
    scales: vec2<f32>,
    offsets: vec2<f32>,
    has_offsets: bool,
}

fn scaled(codes: array<f32, 32>, scales: vec2<f32>) -> Group { return Group(codes, scales, vec2(0f), false); }
fn shifted(codes: array<f32, 32>, scales: vec2<f32>, offsets: vec2<f32>) -> Group { return Group(codes, scales, offsets, true); }

// Four weights of one half of the group.
fn weight_quad(codes: vec4<f32>, group: Group, half: u32) -> vec4<f32> {
    let scale = vec4(group.scales[half]);
    return select(codes * scale, fma(codes, scale, vec4(group.offsets[half])), group.has_offsets);
}

fn weights_of(group: Group) -> array<f32, 32> {
//% for q in range(8)
    let quad{{ q }} = weight_quad(vec4({% for i in range(4) %}group.codes[{{ 4 * q + i }}], {% endfor %}), group, {{ q // 4 }}u);
//% endfor
    return array({% for i in range(32) %}quad{{ i // 4 }}[{{ i % 4 }}], {% endfor %});
}

// The field of `bits` at bit `at` of `word`, less `zero`. Converting an integer is slow, so the field is left where it lies,
// as the low digits of a float that is a large power of two, and that power is taken off.
fn field(word: u32, at: u32, bits: u32, zero: f32) -> f32 {
    let dropped = select(0u, 16u, at + bits > 23u);
    let place = at - dropped;
    let power = (150u - place) << 23u;
    // With the power in a register, the and and the or are one instruction.
    return bitcast<f32>(((word >> dropped) & (((1u << bits) - 1u) << place)) | opaque_bits(power)) - (bitcast<f32>(power) + zero);
}

// The codes in the bytes of two items, from bit `at` of each.
fn codes_in_bytes(items: array<vec4<u32>, 2>, at: vec2<u32>, bits: u32, zero: f32) -> array<f32, 32> {
    return array(
//% for i in range(32)
        field(items[{{ i // 16 }}][{{ i % 16 // 4 }}], {{ i % 4 * 8 }}u + at[{{ i // 16 }}], bits, zero),
//% endfor
    );
}

// An item of a plane of `bits`, shifted down to this group's part of it.
fn own_bits(item: vec4<u32>, bits: u32, group: u32) -> vec4<u32> { return item >> vec4(group * 2u * bits % 8u); }

// The codes of a format that has one plane, less `zero`.
fn codes(packed: Packed, zero: f32) -> array<f32, 32> {
    let low = own_bits(packed.low[0], LOW_BITS, packed.group);
    return codes_in_bytes(array(low, low), vec2(0u, LOW_BITS), LOW_BITS, zero);
}

// The same with `bits` more above each, which start at the lowest bit of each byte of `high`.
fn joined_codes(packed: Packed, high: vec4<u32>, bits: u32, zero: f32) -> array<f32, 32> {
    let low = own_bits(packed.low[0], LOW_BITS, packed.group);
    let mask = vec4(0x01010101u * ((1u << LOW_BITS) - 1u));
    let first = (low & mask) | ((high << vec4(LOW_BITS)) & ~mask);
    let second = ((low >> vec4(LOW_BITS)) & mask) | ((high << vec4(LOW_BITS - bits)) & ~mask);
    return codes_in_bytes(array(first, second), vec2(0u), LOW_BITS + bits, zero);
}

fn codes_of_two_planes(packed: Packed, zero: f32) -> array<f32, 32> {
    return joined_codes(packed, own_bits(packed.high, HIGH_BITS, packed.group), HIGH_BITS, zero);
}

// For codes whose fifth bits are those of one word in turn. A multiplication spreads four bits over four bytes.
fn codes_with_fifth_bits(packed: Packed, word: u32, zero: f32) -> array<f32, 32> {
    let fours = vec4(word) >> vec4(0u, 4u, 8u, 12u);
    let first = ((fours & vec4(15u)) * 0x00204081u) & vec4(0x01010101u);
    let second = (((fours >> vec4(16u)) & vec4(15u)) * 0x00408102u) & vec4(0x02020202u);
    return joined_codes(packed, first | second, 1u, zero);
}

// Some formats look their codes up. Workgroup memory is the quickest place for a table that each thread indexes.
var<workgroup> code_table: array<f32, 32>;

// `bank` is 0 or 16.
fn looked_up_codes(packed: Packed, bank: u32) -> array<f32, 32> {
    return array(
//% for i in range(32)
        code_table[((packed.low[0][{{ i % 16 // 4 }}] >> {{ i % 4 * 8 + i // 16 * 4 }}u) & 15u) | bank],
//% endfor
    );
}
