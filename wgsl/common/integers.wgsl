// `Raw` is an element as loaded: its bits at the low end of two words, with arbitrary bits above them.
// 64-bit integers are two words too, since plain WebGPU has no i64.
alias Raw = vec2<u32>;

//% for dtype in dtypes if not dtype.float
fn widen_{{ dtype.name }}(raw: Raw) -> vec2<u32> {
//% if dtype.name == "bool"
    return vec2(u32((raw.x & 0xffu) != 0u), 0u);
//% elif dtype.size == 8
    return raw;
//% elif dtype.signed
    let value = bitcast<i32>(raw.x << {{ 32 - 8 * dtype.size }}u) >> {{ 32 - 8 * dtype.size }}u;
    return bitcast<vec2<u32>>(vec2(value, value >> 31u));
//% else
    return vec2(raw.x & {{ 256 ** dtype.size - 1 }}u, 0u);
//% endif
}
//% endfor

fn negate_64(value: vec2<u32>) -> vec2<u32> { return vec2(0u - value.x, ~value.y + u32(value.x == 0u)); }

// The upper word of a times b. WGSL has no high multiply, so it comes from their 16-bit halves.
fn high_product(a: u32, b: u32) -> u32 {
    let x = vec2(a & 0xffffu, a >> 16u);
    let y = vec2(b & 0xffffu, b >> 16u);
    let first = x.y * y.x + ((x.x * y.x) >> 16u);
    let second = x.x * y.y + (first & 0xffffu);
    return x.y * y.y + (first >> 16u) + (second >> 16u);
}

// A mask of the bytes of word number `word` of a vector that lie below byte `limit` of that vector.
fn bytes_below(limit: u32, word: u32) -> u32 {
    let count = max(limit, 4u * word) - 4u * word;
    return select((1u << (8u * min(count, 3u))) - 1u, 0xffffffffu, count >= 4u);
}

// A signed integer that sorts as the float with these bits does. Both zeros give 0, and every NaN gives `ceiling`,
// the magnitude just above infinity's. For an integer `sign_bit` is 0, and the bits are only clamped to `ceiling`.
fn sort_order_u32(bits: u32, sign_bit: u32, ceiling: u32) -> u32 {
    let magnitude = min(bits & ~sign_bit, ceiling);
    return select(magnitude, 0u - magnitude, (bits & sign_bit) != 0u && magnitude != ceiling);
}
