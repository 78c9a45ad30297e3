// Wrapping 32-bit arithmetic, for integer results of up to 32 bits and of either sign.
alias Acc = u32;
alias Quad = vec4<u32>;
const ZERO = 0u;
const ONE = 1u;

fn from_words(low: u32, high: u32) -> Acc { return low; }
fn plus(a: Acc, b: Acc) -> Acc { return a + b; }
fn times(a: Acc, b: Acc) -> Acc { return a * b; }
fn times_plus(a: Acc, b: Acc, c: Acc) -> Acc { return a * b + c; }
fn quad_times_plus(a: Acc, b: Quad, c: Quad) -> Quad { return a * b + c; }

//% for dtype in dtypes
fn decode_{{ dtype.name }}(raw: Raw) -> Acc { return widen_{{ dtype.name }}(raw).x; }
//% if dtype.name == "bool"
fn encode_bool(value: Acc) -> Raw { return vec2(u32(value != 0u), 0u); }
//% else
fn encode_{{ dtype.name }}(value: Acc) -> Raw { return vec2(value, 0u); }
//% endif
//% endfor
