// Integers of either sign, as a low and a high word. Arithmetic wraps.

fn u64_from_words(low: u32, high: u32) -> vec2<u32> { return vec2(low, high); }

fn add_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn mul_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x * b.x, high_product(a.x, b.x) + a.x * b.y + a.y * b.x);
}

//% for dtype in dtypes if not dtype.float
fn decode_{{ dtype.name }}_to_u64(raw: Raw) -> vec2<u32> { return widen_{{ dtype.name }}(raw); }
//% if dtype.name == "bool"
fn encode_u64_to_bool(value: vec2<u32>) -> Raw { return vec2(u32((value.x | value.y) != 0u), 0u); }
//% else
fn encode_u64_to_{{ dtype.name }}(value: vec2<u32>) -> Raw { return value; }
//% endif
//% endfor
