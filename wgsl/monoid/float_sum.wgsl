// Sums of floats. For the RULE "mean" the result is divided by `params.divisor`.
//
// A parallel sum regroups its terms, so some group may overflow where no partial sum in order would. With
// MAY_OVERFLOW a kernel that comes to a result which is not finite therefore tries again, on 2^-64 times each
// term. That cannot overflow, but loses the smallest terms, so the first attempt's finite results are kept.
// `monoid/attempts` has the loop.
//% from "monoid/words" import padded
alias State = f32;
const IDENTITY = 0f;
const SHRINK = 0x1p-64f;

// `add_f32` keeps fast math from changing the order of the additions.
fn combine(a: State, b: State) -> State { return add_f32(a, b); }

//% if MAY_OVERFLOW
var<private> is_retry: bool;
var<private> term_scale: f32;
// The sum of this attempt's results, which is not finite if one of them is not.
var<private> watched: f32;
// Whether any thread of the workgroup has such a sum.
var<workgroup> overflow_flag: u32;

fn watch(result: f32) { watched = add_f32(result, watched); }

fn begin_attempt(attempt: u32) {
    is_retry = attempt == 1u;
    term_scale = select(1f, SHRINK, is_retry);
    watched = 0f;
}

fn lift(value: f32) -> State { return mul_f32(value, term_scale); }

// A sum that is past the largest float by less than its own error bound is taken to be that float.
fn unshrunk(shrunk: f32) -> f32 {
    let is_borderline = is_between(magnitude_bits(shrunk), bits_of(0x1p64f), bits_of(0x1.00008p64f));
    return replaced(mul_f32(shrunk, 0x1p64f), is_borderline, sign_bit_of(shrunk) | bits_of(0x1.fffffep127f));
}

// Scratch holds a sum both plain and times 2^-64. If only the retry could find it, the plain word is NaN.
fn unpack(words: Words) -> State { return from_bits(select(words[0], words[1], is_retry)); }

fn pack(state: State) -> Words {
    return {{ padded(["select(bits_of(state), nan_bits(), is_retry)", "bits_of(mul_f32(state, select(SHRINK, 1f, is_retry)))"]) }};
}
//% else
const is_retry = false;
const term_scale = 1f;

fn watch(result: f32) {}
fn lift(value: f32) -> State { return value; }
fn unshrunk(shrunk: f32) -> f32 { return shrunk; }
fn unpack(words: Words) -> State { return from_bits(words[0]); }
fn pack(state: State) -> Words { return {{ padded(["bits_of(state)"]) }}; }
//% endif

fn finish(state: State) -> f32 {
//% if RULE == "mean"
    return div_f32(state, from_bits(params.divisor) * term_scale);
//% else
    if is_retry {
        return {{ "boxed" if BOXES else "unshrunk" }}(state);
    }
    return state;
//% endif
}

// NaN boxing. A scatter sums an element's values before it adds the element, so their total may reach twice the largest
// float though every partial sum is in range. With BOXES such a total is a NaN whose payload holds its leading digits.
//% if BOXES
const PAYLOAD_BITS = 0x3fffffu;

fn boxed(shrunk: f32) -> f32 {
    let payload = (magnitude_bits(shrunk) - bits_of(0x1p64f)) / 4u + 1u;
    let total = replaced(mul_f32(shrunk, 0x1p64f), has_nan_bits(shrunk), nan_bits());
    return replaced(total, payload <= PAYLOAD_BITS, sign_bit_of(shrunk) | nan_bits() | payload);
}

fn plus_boxed(element: f32, total: f32) -> f32 {
    let payload = bits_of(total) & PAYLOAD_BITS;
    let is_boxed = has_nan_bits(total) & (payload != 0u);
    let unboxed = sign_bit_of(total) | (bits_of(0x1p64f) + (payload - 1u) * 4u);
    let shrunk = fma(element, opaque(SHRINK), replaced(mul_f32(total, SHRINK), is_boxed, unboxed));
    let sum = add_f32(element, total);
    return replaced(sum, is_finite_f32(sum) == 0u, bits_of(unshrunk(shrunk)));
}
//% endif
