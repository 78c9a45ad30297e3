// Exponentials, logarithms and their kin, within 4 ulp. WGSL promises far less of its own, so each is a
// reduction to a short interval and a polynomial there, fitted for the least relative error.

const LOG2_E = 1.442695f;
// ln 2 in two parts. The first has 15 digits, so its product with an exponent is exact.
const LN2_HIGH = 0x1.62e4p-1f;
const LN2_LOW = 1.4286068e-6f;
// Below 2^-25, a function that starts as x is x.
const TINY_BITS = 0x33000000u;

// a / (1 + b) within an ulp or so, for values far from the ends of the range.
fn over_one_plus(a: f32, b: f32) -> f32 {
    let reciprocal = 1f / (b + 1f);
    let estimate = a * reciprocal;
    // With an opaque 1, what is left over is not taken for zero.
    return fma(fma(-estimate, b + opaque(1f), a), reciprocal, estimate);
}

// (e^(s·x) - 1) / s, for |s·x| up to 0.348. `s` is a constant power of two.
fn expm1_near_zero(x: f32, s: f32) -> f32 {
    var p = fma(0.0013870989f * (s * s * s * s * s), x, 0.008366477f * (s * s * s * s));
    p = fma(p, x, 0.041667435f * (s * s * s));
    p = fma(p, x, 0.16666545f * (s * s));
    p = fma(p, x, 0.49999997f * s);
    return fma(p, x * x, x);
}

// The whole number nearest to x·factor, in both types.
struct Twos {
    real: f32,
    whole: i32,
}

fn twos_in(x: f32, factor: f32) -> Twos {
    let whole = nearest_to_product(x, factor);
    return Twos(f32(whole), whole);
}

// x - twos·ln 2, but for the second part of ln 2. This is exact.
fn less_twos(x: f32, twos: Twos) -> f32 { return opaque(fma(twos.real, -LN2_HIGH, x)); }

// 2^boost·e^(high + low), for a sum within 120 of zero.
fn boosted_exp_of_sum(high: f32, low: f32, boost: i32) -> f32 {
    let twos = twos_in(high + low, LOG2_E);
    return scaled(1f + expm1_near_zero(less_twos(high, twos) + fma(twos.real, -LN2_LOW, low), 1f), twos.whole + boost);
}

fn exp_of_sum(high: f32, low: f32) -> f32 { return boosted_exp_of_sum(high, low, 0); }

fn exp_f32(x: f32) -> f32 { return replaced(exp_of_sum(clamp(x, -110f, 90f), 0f), has_nan_bits(x), bits_of(x)); }

// e^(x - peak), for a softmax. The device's own function will do, since its error grows only as the result fades.
fn falloff_f32(x: f32, peak: f32) -> f32 { return exp2(sub_f32(x, peak) * LOG2_E); }

fn expm1_f32(x: f32) -> f32 {
    let bounded = clamp(x, -20f, 90f);
    let twos = twos_in(bounded, LOG2_E);
    // So large a result has lost the 1, and gets the rest of its power of two afterwards.
    let first = min(twos.whole, 64);
    let near = expm1_near_zero(fma(twos.real, -LN2_LOW, less_twos(bounded, twos)), 1f);
    let result = opaque(fma(power_of_two(first), near, opaque(power_of_two(first) - 1f))) * power_of_two(twos.whole - first);
    return replaced(result, !is_between(magnitude_bits(x), TINY_BITS, infinity_bits() + 1u), bits_of(x));
}

fn tanh_f32(x: f32) -> f32 {
    // From 10 it is 1. The offset takes a NaN's bits round to a negative number, so that it passes the `min`.
    let size = bitcast<f32>(min(bitcast<i32>(magnitude_bits(x) + FRACTION_BITS), bitcast<i32>(10f) + 0x7fffff) - 0x7fffff);
    // One part of ln 2 will do, since the error fades as it grows.
    let twos = nearest_to_product(size, 2f * LOG2_E);
    // It is under 30, and a byte converts in one instruction.
    let rest = fma(f32(u32(twos) & 0xffu), -0.3465736f, size);
    let power = power_of_two(twos);
    // (e^2x - 1) / 2.
    let grown = fma(power, expm1_near_zero(rest, 2f), opaque(fma(power, 0.5f, -0.5f)));
    return from_bits(bits_of(over_one_plus(grown, grown)) | sign_bit_of(x));
}

fn sigmoid_f32(x: f32) -> f32 {
    let small = opaque(exp_of_sum(max(-abs(x), -110f), 0f));
    return replaced(over_one_plus(select(1f, small, is_negative(x)), small), has_nan_bits(x), bits_of(x));
}

// The sigmoid is built 2^32 too large below zero, since it may be subnormal where the product is not.
fn silu_f32(x: f32) -> f32 {
    let size = from_bits(min(magnitude_bits(x), bits_of(115f)));
    let boosted = opaque(boosted_exp_of_sum(-size, 0f, 32));
    let sigmoid = over_one_plus(select(1f, boosted, is_negative(x)), mul_f32(boosted, 0x1p-32f));
    let product = mul_f32(replaced(x, is_negative(x), bits_of(size)), sigmoid);
    return replaced(with_sign_of(mul_f32(product, select(1f, 0x1p-32f, is_negative(x))), x), has_nan_bits(x), bits_of(x));
}

// A finite magnitude other than zero as 2^twos·(1 + near), where ln(1 + near) is near + curve·near².
struct Logarithm {
    twos: f32,
    near: f32,
    curve: f32,
}

fn reduced_logarithm(parts: Parts) -> Logarithm {
    let is_high = parts.fraction > 1.4142135f;
    let twos = f32(parts.exponent + i32(is_high));
    let near = opaque(parts.fraction * select(1f, 0.5f, is_high) - 1f);
    var p = fma(0.067492716f, near, -0.11670099f);
    p = fma(p, near, 0.11883549f);
    p = fma(p, near, -0.12406234f);
    p = fma(p, near, 0.14220358f);
    p = fma(p, near, -0.16667989f);
    p = fma(p, near, 0.20002072f);
    p = fma(p, near, -0.2500001f);
    p = fma(p, near, 0.33333313f);
    return Logarithm(twos, near, fma(p, near, -0.5f));
}

// The natural logarithm as a sum. Its first two terms are exact.
fn log_terms(parts: Parts) -> vec3<f32> {
    let own = reduced_logarithm(parts);
    return vec3(opaque(own.twos * LN2_HIGH), own.near, opaque(fma(own.curve, own.near * own.near, own.twos * LN2_LOW)));
}

// `logarithm`, unless x is zero, negative, infinite or NaN.
fn with_log_specials(x: f32, logarithm: f32) -> f32 {
    let at_zero = select(nan_bits(), SIGN_BIT | infinity_bits(), magnitude_bits(x) == 0u);
    let special = select(at_zero, infinity_bits(), bits_of(x) == infinity_bits());
    return replaced(logarithm, !is_between(bits_of(x), 1u, infinity_bits()), special);
}

// ln x + extra, where `extra` is small.
fn log_plus(x: f32, extra: f32) -> f32 {
    let terms = log_terms(parts_of(x));
    return with_log_specials(x, terms.x + opaque(terms.y + (terms.z + extra)));
}

// The logarithm to another base, from those of 2 and of e in two parts each. The small terms are summed first, so a
// whole result comes out exactly.
fn log_to_base(x: f32, of_two: vec2<f32>, of_e: vec2<f32>) -> f32 {
    let own = reduced_logarithm(parts_of(x));
    let small = opaque(fma(own.curve * of_e.x, own.near * own.near, fma(own.near, of_e.y, own.twos * of_two.y)));
    return with_log_specials(x, opaque(own.twos * of_two.x) + opaque(fma(own.near, of_e.x, small)));
}

fn log2_f32(x: f32) -> f32 { return log_to_base(x, vec2(1f, 0f), vec2(LOG2_E, 1.925963e-8f)); }
fn log10_f32(x: f32) -> f32 { return log_to_base(x, vec2(0x1.344p-2f, 4.605039e-6f), vec2(0.4342945f, -1.010305e-8f)); }
fn log_f32(x: f32) -> f32 { return log_plus(x, 0f); }

fn log1p_f32(x: f32) -> f32 {
    let sum = opaque(1f + x);
    let lost = x - opaque(sum - 1f);
    return replaced(log_plus(sum, lost / clamp(sum, 0x1p-30f, 0x1p120f)), magnitude_bits(x) < TINY_BITS, bits_of(x));
}

// For |x| up to 1.
fn erf_near_zero(x: f32) -> f32 {
    let square = x * x;
    var p = fma(7.806903e-5f, square, -0.0007997853f);
    p = fma(p, square, 0.005187162f);
    p = fma(p, square, -0.026853347f);
    p = fma(p, square, 0.11283579f);
    p = fma(p, square, -0.37612626f);
    p = fma(p, square, 0.12837917f);
    return fma(p, x, x);
}

// For x from 1 to 10.5.
fn erfc(x: f32) -> f32 {
    let near = 1f / (x + 1f);
    var p = fma(0.054856803f, near, -1.1672052f);
    p = fma(p, near, 2.442123f);
    p = fma(p, near, -1.6751343f);
    p = fma(p, near, -0.082250856f);
    p = fma(p, near, 0.25863385f);
    p = fma(p, near, 0.5656527f);
    p = fma(p, near, 0.5641522f);
    return opaque(near * p) * opaque(exp_of_sum(-x * x, 0f));
}

fn erf_f32(x: f32) -> f32 {
    if magnitude_bits(x) < ONE_BITS {
        return with_sign_of(erf_near_zero(x), x);
    }
    return replaced(with_sign_of(1f - erfc(min(abs(x), 10.5f)), x), has_nan_bits(x), bits_of(x));
}

// max(x, 0) - |x|·Q(|x|), where Q is the normal distribution's tail. That never cancels, as 1 + erf would. It has no
// branch, so that a thread's lanes can overlap: in a product's epilogue there are few threads to hide latency.
fn gelu_f32(x: f32) -> f32 {
    let size = min(abs(x), 14.5f);
    // Q is half a Gaussian times Mills' ratio, which starts from 1 here and is nearly a polynomial in `near`.
    let near = size * (1f / (size + 4f));
    var ratio = fma(0.18893244f, near, -0.6106904f);
    ratio = fma(ratio, near, 0.2903668f);
    ratio = fma(ratio, near, 1.7257624f);
    ratio = fma(ratio, near, -4.2109104f);
    ratio = fma(ratio, near, 4.8083392f);
    ratio = fma(ratio, near, -3.191536f);
    ratio = fma(ratio, near, 1f);
    // The Gaussian is 2^(whole + rest). It is built 2^64 too large, since it may be subnormal.
    let whole = fma(square_f32(size), -0.5f * LOG2_E, ROUNDER + 64f);
    let rest = fma(square_f32(size), -0.5f * LOG2_E, sub_f32(ROUNDER + 64f, whole));
    var power = fma(0.0013264742f, rest, 0.009671518f);
    power = fma(power, rest, 0.055507336f);
    power = fma(power, rest, 0.24022242f);
    power = fma(power, rest, 0.693147f);
    power = fma(power, rest, 1f);
    let half_gaussian = mul_f32(from_bits(bits_of(power) + (bits_of(whole) << 23u)), 0x1p-65f);
    // Negative values become zero. The offset wraps a negative NaN's bits round, so that it passes the `min`.
    let positive = from_bits(min(bits_of(x) + FRACTION_BITS, opaque_bits(SIGN_BIT + FRACTION_BITS)) - FRACTION_BITS);
    // Fast math may drop the sign of a zero.
    return with_sign_of(fma(mul_f32(size, ratio), -half_gaussian, positive), x);
}

// The first 12 digits. The product of two such is exact.
fn upper_half(x: f32) -> f32 { return from_bits(bits_of(x) & 0xfffff000u); }

// |x|^y, where both are finite and neither is zero.
fn power_of_magnitude(x: f32, y: f32, is_whole: bool) -> f32 {
    let parts = parts_of(x);
    // Where f32 may hold a whole power, multiplying it out rounds at most twice, and then only if not.
    let places = f32(23u - countTrailingZeros(digits_of(bits_of(parts.fraction))));
    if is_whole & (abs(y) <= 256f) & (places * y < 24f) & (places * y >= 0f) {
        var power = 1f;
        var squared = parts.fraction;
        for (var bit = 1u; bit < 32u; bit *= 2u) {
            power *= select(1f, squared, (u32(abs(y)) & bit) != 0u);
            squared *= squared;
        }
        let own = parts_of(power);
        return scaled(own.fraction, clamp(own.exponent + parts.exponent * i32(y), -250, 250));
    }
    // The exponential magnifies an error in y·ln x, so that is carried in two parts.
    let terms = log_terms(parts_of(x));
    let log_high = upper_half(terms.x + terms.y + terms.z);
    let log_low = opaque(opaque(opaque(terms.x - log_high) + terms.y) + terms.z);
    let bounded = clamp(y, -0x1p40f, 0x1p40f);
    let high = opaque(upper_half(bounded) * log_high);
    let low = opaque(fma(opaque(bounded - upper_half(bounded)), log_high, bounded * log_low));
    return exp_of_sum(clamp(high, -110f, 110f), clamp(low, -1f, 1f));
}

fn pow_f32(x: f32, y: f32) -> f32 {
    // The commonest powers are products, which round little enough and have the same special cases.
    if (bits_of(y) == bits_of(2f)) | (bits_of(y) == bits_of(3f)) {
        return mul_f32(square_f32(x), replaced(x, bits_of(y) == bits_of(2f), ONE_BITS));
    }
    let base = magnitude_bits(x);
    let exponent = magnitude_bits(y);
    let is_whole = bits_of(trunc_f32(y)) == bits_of(y);
    // From 2^24, every float is even.
    let is_odd = is_whole & ((u32(from_bits(min(exponent, 0x4b800000u))) & 1u) != 0u);
    var size = select(0u, infinity_bits(), (base > ONE_BITS) != is_negative(y));
    if is_between(base, 1u, infinity_bits()) & (exponent < infinity_bits()) {
        size = select(bits_of(power_of_magnitude(x, y, is_whole)), nan_bits(), is_negative(x) & !is_whole);
    }
    let power = replaced(from_bits(size | select(0u, sign_bit_of(x), is_odd)), !are_numbers(x, y), nan_bits());
    let is_one = (exponent == 0u) | (bits_of(x) == ONE_BITS) | ((base == ONE_BITS) & (exponent == infinity_bits()));
    return replaced(power, is_one, ONE_BITS);
}
