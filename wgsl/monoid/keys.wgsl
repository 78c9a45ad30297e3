// Order-preserving unsigned keys, as in a radix sort, of which the largest wins. `params.flip` is all ones for a
// minimum. Key 0 is the value that loses to every other, which for integers is `params.worst`.
//% if accumulator == "u64"
alias Key = vec2<u32>;

fn beats(a: Key, b: Key) -> bool { return select(a.y > b.y, a.x > b.x, a.y == b.y); }
fn larger(a: Key, b: Key) -> Key { return select(a, b, beats(b, a)); }
fn worst() -> Key { return vec2(params.worst_low, params.worst_high) ^ vec2(params.flip); }
fn key_of(value: Acc) -> Key { return add_u64(value ^ vec2(params.flip), negate_64(worst())); }
fn value_of(key: Key) -> Acc { return add_u64(key, worst()) ^ vec2(params.flip); }
//% else
alias Key = u32;

fn beats(a: Key, b: Key) -> bool { return a > b; }
fn larger(a: Key, b: Key) -> Key { return max(a, b); }
//% if accumulator == "f32"
// In the order of their bits, NaNs lie beyond both infinities. Those below wrap round to the top.
fn key_of(value: f32) -> Key {
    return (bits_of(value) ^ params.flip ^ (bitcast<u32>(bitcast<i32>(value) >> 31u) | SIGN_BIT)) - FRACTION_BITS;
}

fn value_of(key: Key) -> f32 {
    let ordered = (key + FRACTION_BITS) ^ params.flip;
    return from_bits(ordered ^ (~bitcast<u32>(bitcast<i32>(ordered) >> 31u) | SIGN_BIT));
}
//% else
fn key_of(value: u32) -> Key { return (value ^ params.flip) - (params.worst_low ^ params.flip); }
fn value_of(key: Key) -> u32 { return (key + (params.worst_low ^ params.flip)) ^ params.flip; }
//% endif
//% endif

fn stored_key(words: Words) -> Key { return {{ "vec2(words[0], words[1])" if accumulator == "u64" else "words[0]" }}; }
