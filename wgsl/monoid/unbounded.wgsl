// Floats whose exponent has no limit, as `fraction`·2^`power`. The fraction lies near 1 in magnitude, or else is zero,
// infinite or NaN, and the power then means nothing.
//% if MERGES
alias Exponent = vec2<u32>;

fn exponent_of(small: i32) -> Exponent { return bitcast<vec2<u32>>(vec2(small, small >> 31u)); }
fn exponent_sum(a: Exponent, b: Exponent) -> Exponent { return vec2(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }
fn exponent_gap(a: Exponent, b: Exponent) -> i32 { return saturated(exponent_sum(a, negate_64(b))); }
fn exponent_words(exponent: Exponent) -> vec2<u32> { return exponent; }
fn stored_exponent(words: vec2<u32>) -> Exponent { return words; }
//% else
alias Exponent = i32;

fn exponent_of(small: i32) -> Exponent { return small; }
fn exponent_sum(a: Exponent, b: Exponent) -> Exponent { return a + b; }
fn exponent_gap(a: Exponent, b: Exponent) -> i32 { return a - b; }
fn exponent_words(exponent: Exponent) -> vec2<u32> { return bitcast<vec2<u32>>(vec2(exponent, exponent >> 31u)); }
fn stored_exponent(words: vec2<u32>) -> Exponent { return saturated(words); }
//% endif

// 2^21 factors cannot bring a value back from an exponent of 2^29, so a larger one may stop there.
fn saturated(words: vec2<u32>) -> i32 {
    let halves = bitcast<vec2<i32>>(words);
    return clamp(select((halves.y >> 31u) ^ 0x7fffffff, halves.x, halves.y == halves.x >> 31u), -0x20000000, 0x20000000);
}

struct Unbounded {
    fraction: f32,
    power: Exponent,
}

const UNBOUNDED_ZERO = Unbounded(0f, Exponent());
const UNBOUNDED_ONE = Unbounded(1f, Exponent());

// Moves the exponent of a fraction under 2^127 into `power`. It multiplies, which keeps zero, infinity and NaN.
fn rescaled(x: Unbounded) -> Unbounded { return shifted_by(x, bits_of(x.fraction) & EXPONENT_BITS); }

fn shifted_by(x: Unbounded, field: u32) -> Unbounded {
    return Unbounded(mul_f32(x.fraction, abs(from_bits(0x7f000000u - field))), exponent_sum(x.power, exponent_of(i32(field >> 23u) - 127)));
}

// Its fraction lies from 2^-22, for a subnormal, to 4.
fn unbounded(x: f32) -> Unbounded { return shifted_by(Unbounded(x, Exponent()), min(bits_of(x) & EXPONENT_BITS, 0x7e800000u)); }

fn unbounded_product(a: Unbounded, b: Unbounded) -> Unbounded { return Unbounded(mul_f32(a.fraction, b.fraction), exponent_sum(a.power, b.power)); }

fn unbounded_sum(a: Unbounded, b: Unbounded) -> Unbounded {
    let gap = exponent_gap(a.power, b.power);
    let a_leads = (b.fraction == 0f) | ((gap >= 0) & (a.fraction != 0f));
    let fractions = select(vec2(b.fraction, a.fraction), vec2(a.fraction, b.fraction), a_leads);
    // From 2^-100 the smaller is lost in the rounding anyway.
    return Unbounded(fma(fractions.y, power_of_two(-min(abs(gap), 100)), fractions.x), select(b.power, a.power, a_leads));
}

// The nearest f32. Two factors reach past both ends of its range, and leave zero and infinity as they are.
fn bounded(x: Unbounded) -> f32 {
    let exponent = clamp(exponent_gap(x.power, Exponent()), -250, 250);
    return mul_f32(mul_f32(x.fraction, power_of_two(exponent >> 1u)), power_of_two(exponent - (exponent >> 1u)));
}

// Three words for scratch, which are all zero for the value `origin`.
fn unbounded_words(x: Unbounded, origin: f32) -> vec3<u32> { return vec3(bits_of(x.fraction) ^ bits_of(origin), exponent_words(x.power)); }
fn stored_unbounded(words: vec3<u32>, origin: f32) -> Unbounded { return Unbounded(from_bits(words.x ^ bits_of(origin)), stored_exponent(words.yz)); }
