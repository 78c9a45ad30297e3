// The arithmetic of the type that the kernel sums in. Integers wrap, which is the same for both signs.
alias Acc = {{ types[accumulator] }};
const ZERO = Acc(0);

fn from_words(low: u32, high: u32) -> Acc { return {{ accumulator }}_from_words(low, high); }

//% if accumulator == "u64"
alias Quad = array<Acc, 4>;
const ONE = vec2(1u, 0u);

fn plus(a: Acc, b: Acc) -> Acc { return add_u64(a, b); }
fn times(a: Acc, b: Acc) -> Acc { return mul_u64(a, b); }
fn times_plus(a: Acc, b: Acc, c: Acc) -> Acc { return plus(times(a, b), c); }

fn quad_times_plus(a: Acc, b: Quad, c: Quad) -> Quad {
    return Quad({% for i in range(4) %}times_plus(a, b[{{ i }}], c[{{ i }}]), {% endfor %});
}
//% else
alias Quad = vec4<Acc>;
const ONE = Acc(1);

fn plus(a: Acc, b: Acc) -> Acc { return a + b; }
fn times(a: Acc, b: Acc) -> Acc { return a * b; }
//% if accumulator == "f32"
fn times_plus(a: Acc, b: Acc, c: Acc) -> Acc { return fma(a, b, c); }
fn quad_times_plus(a: Acc, b: Quad, c: Quad) -> Quad { return fma(Quad(a), b, c); }
//% else
fn times_plus(a: Acc, b: Acc, c: Acc) -> Acc { return a * b + c; }
fn quad_times_plus(a: Acc, b: Quad, c: Quad) -> Quad { return a * b + c; }
//% endif
//% endif
