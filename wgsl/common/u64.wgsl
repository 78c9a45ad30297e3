// Wrapping 64-bit arithmetic on a low and a high word, for integer results of either sign.
alias Acc = vec2<u32>;
alias Quad = array<Acc, 4>;
const ZERO = vec2(0u, 0u);
const ONE = vec2(1u, 0u);

fn from_words(low: u32, high: u32) -> Acc { return vec2(low, high); }

fn plus(a: Acc, b: Acc) -> Acc {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn times(a: Acc, b: Acc) -> Acc {
    // WGSL has no high multiply, so the low words' carry comes from their 16-bit halves.
    let x = vec2(a.x & 0xffffu, a.x >> 16u);
    let y = vec2(b.x & 0xffffu, b.x >> 16u);
    let first = x.y * y.x + ((x.x * y.x) >> 16u);
    let second = x.x * y.y + (first & 0xffffu);
    let carry = x.y * y.y + (first >> 16u) + (second >> 16u);
    return vec2(a.x * b.x, carry + a.x * b.y + a.y * b.x);
}

fn times_plus(a: Acc, b: Acc, c: Acc) -> Acc { return plus(times(a, b), c); }

fn quad_times_plus(a: Acc, b: Quad, c: Quad) -> Quad {
    return Quad({% for i in range(4) %}times_plus(a, b[{{ i }}], c[{{ i }}]), {% endfor %});
}

//% for dtype in dtypes
fn decode_{{ dtype.name }}(raw: Raw) -> Acc { return widen_{{ dtype.name }}(raw); }
//% if dtype.name == "bool"
fn encode_bool(value: Acc) -> Raw { return vec2(u32((value.x | value.y) != 0u), 0u); }
//% else
fn encode_{{ dtype.name }}(value: Acc) -> Raw { return value; }
//% endif
//% endfor
