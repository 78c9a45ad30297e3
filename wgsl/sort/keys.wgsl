// Maps an element's bits to an unsigned key that sorts in ascending order. `params.bias` is the sign bit of a signed
// dtype, and `params.flip` has all of a key's bits set for a descending sort.
//% if accumulator == "u64"
fn key_of(bits: Acc) -> Acc { return vec2(bits.x, bits.y + params.bias) ^ vec2(params.flip); }
fn is_before(a: Acc, b: Acc) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }

fn byte_of(key: Acc, shift: u32) -> u32 { return (select(key.x, key.y, shift >= 32u) >> (shift % 32u)) & 255u; }
fn low_word(key: Acc) -> u32 { return key.x; }
//% else
fn key_of(bits: Acc) -> Acc {
    return ((sort_order_u32(bits, params.sign_bit, params.ceiling) + params.bias) & params.mask) ^ params.flip;
}
fn is_before(a: Acc, b: Acc) -> bool { return a < b; }

fn byte_of(key: Acc, shift: u32) -> u32 { return (key >> shift) & 255u; }
fn low_word(key: Acc) -> u32 { return key; }
//% endif
