// The functions of floats that are exact or nearly so. They are written for fast math: special values
// are told by their bits, and `opaque` stands wherever the order of operations matters.

const ONE_BITS = 0x3f800000u;
const EXPONENT_BITS = 0x7f800000u;
const FRACTION_BITS = 0x7fffffu;
// From 2^23, every float is whole.
const WHOLE_BITS = 0x4b000000u;

fn sign_bit_of(x: f32) -> u32 { return bits_of(x) & SIGN_BIT; }
fn with_sign_of(x: f32, other: f32) -> f32 { return from_bits(magnitude_bits(x) | sign_bit_of(other)); }
fn has_nan_bits(x: f32) -> bool { return 2u * bits_of(x) > 2u * infinity_bits(); }
// Whether `low <= bits < high`.
fn is_between(bits: u32, low: u32, high: u32) -> bool { return bits - low < high - low; }
// `x`, or else the float with these `bits`. A compiler must not see a select of floats here: it could take that
// to hold no NaN, or turn a choice of x or x + y into a sum, which flushes a subnormal x.
fn replaced(x: f32, is_special: bool, bits: u32) -> f32 { return from_bits(select(bits_of(x), opaque_bits(bits), is_special)); }

// A finite magnitude other than zero, as `fraction` in [1, 2) times 2^`exponent`.
struct Parts {
    fraction: f32,
    exponent: i32,
}

// The parts of the positive, normal float with these `bits`, whose exponent is stored with `bias` added.
fn normal_parts(bits: u32, bias: i32) -> Parts { return Parts(from_bits((bits & FRACTION_BITS) | ONE_BITS), i32(bits >> 23u) - bias); }

fn parts_of(x: f32) -> Parts {
    let magnitude = magnitude_bits(x);
    let is_subnormal = magnitude <= FRACTION_BITS;
    return normal_parts(select(magnitude, bits_of(f32(magnitude)), is_subnormal), select(127, 127 + 149, is_subnormal));
}

// The 24-bit significand of a normal float, as an integer. With one constant in a register, this is one instruction.
fn digits_of(bits: u32) -> u32 { return (bits & FRACTION_BITS) | opaque_bits(0x800000u); }
fn power_of_two(exponent: i32) -> f32 { return from_bits(u32(exponent + 127) << 23u); }

// x·2^exponent, for an x from 1/2 to 2 and an exponent from -250 to 250.
fn scaled(x: f32, exponent: i32) -> f32 {
    let first = exponent >> 1u;
    return from_bits(bits_of(x) + (u32(first) << 23u)) * power_of_two(exponent - first);
}

// The magic number for rounding: a sum with it has no fraction, and its low bits are the nearest integer to the addend.
const ROUNDER = 0x1.8p23f;

// The whole number nearest to a·b, which is under 2^22.
fn nearest_to_product(a: f32, b: f32) -> i32 { return bitcast<i32>(fma(a, b, ROUNDER)) - bitcast<i32>(ROUNDER); }

fn affine_f32(x: f32, factor: f32, term: f32) -> f32 { return fma(x, factor, term); }

// A norm works on 2^-8 of each value, at which neither their differences nor a block's sum of those can
// overflow, and one over their deviation stays normal. The second argument is on that scale already.
const NORM_SCALE = 0x1p-8f;

fn norm_difference_f32(x: f32, mean: f32) -> f32 { return fma(x, opaque(NORM_SCALE), -mean); }
fn norm_product_f32(x: f32, factor: f32) -> f32 { return mul_f32(mul_f32(x, NORM_SCALE), factor); }

fn neg_f32(x: f32) -> f32 { return from_bits(bits_of(x) ^ opaque_sign_bit()); }
fn abs_f32(x: f32) -> f32 { return from_bits(bits_of(x) & opaque_bits(~SIGN_BIT)); }

fn sign_f32(x: f32) -> f32 {
    return replaced(replaced(with_sign_of(1f, x), magnitude_bits(x) == 0u, 0u), has_nan_bits(x), bits_of(x));
}

// From here the way between the ends of a lerp could overflow where the result does not. It is 2^100.
const HUGE_BITS = 0x71800000u;

fn weight_from_nearer_end(c: f32) -> f32 { return select(c - 1f, c, c < 0.5f); }
fn lerp_from_nearer_end(a: f32, b: f32, c: f32) -> f32 { return fma(weight_from_nearer_end(c), b - a, select(b, a, c < 0.5f)); }

// The branch spares most calls a dozen selects. It chooses between bits, for the reason given at `replaced`.
fn lerp_f32(a: f32, b: f32, c: f32) -> f32 {
    var between = bits_of(lerp_from_nearer_end(a, b, c));
    if (bits_of(abs(a) + abs(b)) >= opaque_bits(HUGE_BITS)) | (magnitude_bits(weight_from_nearer_end(c)) == 0u) {
        between = opaque_bits(bits_of(lerp_at_extremes(a, b, c)));
    }
    return from_bits(between);
}

// For a weight of 0 or 1, and ends that are huge or not finite.
fn lerp_at_extremes(a: f32, b: f32, c: f32) -> f32 {
    let larger = max(magnitude_bits(a), magnitude_bits(b));
    let is_huge = larger >= HUGE_BITS;
    let scale = select(1f, 0.5f, is_huge);
    // Fast math would otherwise be free to subtract first and halve afterwards.
    let scaled = lerp_from_nearer_end(opaque(a * scale), b * scale, c);
    let between = replaced(scaled * select(1f, 2f, is_huge), larger == infinity_bits(), bits_of(opaque(1f - c) * a + c * b));
    return replaced(replaced(between, bits_of(c) == ONE_BITS, bits_of(b)), magnitude_bits(c) == 0u, bits_of(a));
}

// Floats are compared as ordered integers, so that subnormals are not flushed. Both zeros give 0.
fn ordered_bits(x: f32) -> i32 {
    let magnitude = i32(magnitude_bits(x));
    return select(magnitude, -magnitude, is_negative(x));
}

fn are_numbers(a: f32, b: f32) -> bool { return max(magnitude_bits(a), magnitude_bits(b)) <= infinity_bits(); }
fn eq_f32(a: f32, b: f32) -> u32 { return u32(are_numbers(a, b) & (ordered_bits(a) == ordered_bits(b))); }
fn ne_f32(a: f32, b: f32) -> u32 { return eq_f32(a, b) ^ 1u; }
fn lt_f32(a: f32, b: f32) -> u32 { return u32(are_numbers(a, b) & (ordered_bits(a) < ordered_bits(b))); }
fn le_f32(a: f32, b: f32) -> u32 { return u32(are_numbers(a, b) & (ordered_bits(a) <= ordered_bits(b))); }
fn gt_f32(a: f32, b: f32) -> u32 { return lt_f32(b, a); }
fn ge_f32(a: f32, b: f32) -> u32 { return le_f32(b, a); }
fn is_nan_f32(x: f32) -> u32 { return u32(has_nan_bits(x)); }
fn is_finite_f32(x: f32) -> u32 { return u32(magnitude_bits(x) < infinity_bits()); }

fn if_else_f32(mask: u32, yes: f32, no: f32) -> f32 { return replaced(no, mask != 0u, bits_of(yes)); }
// As `ordered_bits`, but here -0 is below 0.
fn totally_ordered_bits(x: f32) -> i32 { return bitcast<i32>(x) ^ ((bitcast<i32>(x) >> 31u) & 0x7fffffff); }
fn precedes(a: f32, b: f32) -> bool { return totally_ordered_bits(a) < totally_ordered_bits(b); }
fn minimum_f32(a: f32, b: f32) -> f32 { return replaced(a, has_nan_bits(b) | (precedes(b, a) & !has_nan_bits(a)), bits_of(b)); }
fn maximum_f32(a: f32, b: f32) -> f32 { return replaced(a, has_nan_bits(b) | (precedes(a, b) & !has_nan_bits(a)), bits_of(b)); }
fn clamp_f32(x: f32, low: f32, high: f32) -> f32 { return minimum_f32(maximum_f32(x, low), high); }

fn trunc_f32(x: f32) -> f32 {
    let magnitude = magnitude_bits(x);
    let fraction = FRACTION_BITS >> ((clamp(magnitude, ONE_BITS, WHOLE_BITS) - ONE_BITS) >> 23u);
    return from_bits(bits_of(x) & select(~fraction, SIGN_BIT, magnitude < ONE_BITS));
}

// Rounds to an integer: away from zero if `grows`, and otherwise towards it.
fn round_directed(x: f32, grows: bool) -> f32 {
    let near = trunc_f32(x);
    return replaced(near, grows & (bits_of(near) != bits_of(x)), bits_of(near + with_sign_of(1f, x)));
}

fn floor_f32(x: f32) -> f32 { return round_directed(x, is_negative(x)); }
fn ceil_f32(x: f32) -> f32 { return round_directed(x, !is_negative(x)); }

fn round_f32(x: f32) -> f32 {
    let magnitude = magnitude_bits(x);
    let nearest = opaque(from_bits(magnitude) + 0x1p23f) - 0x1p23f;
    return replaced(with_sign_of(nearest, x), magnitude >= WHOLE_BITS, bits_of(x));
}

// The correctly rounded quotient of two normal floats, where that is normal too. The device's own
// division gives an estimate, and what is left over is found exactly in integers.
fn normal_quotient(a: u32, b: u32) -> f32 {
    let divisor = digits_of(b);
    let dividend = digits_of(a) << ((digits_of(a) - divisor) >> 31u);
    // 2^20 over the divisor.
    let reciprocal = 1f / from_bits(divisor + 0x40800000u);
    let estimate = 8u * u32(nearest_to_product(f32(dividend), reciprocal));
    let left = (dividend << 23u) - estimate * divisor;
    // This leaves the estimate right, or one short.
    let step = u32(nearest_to_product(f32(i32(left)), reciprocal * 0x1p-19f) >> 1u);
    let digits = estimate + step + ((divisor - 2u * (left - step * divisor)) >> 31u);
    // The difference of the bits has the quotient's sign and exponent.
    return from_bits(((a - b + 0x3f000000u) & ~FRACTION_BITS) + digits);
}

// From 2^-62 to 2^62.
fn is_moderate(x: f32) -> bool { return is_between(2u * bits_of(x), 0x41000000u, 0xbd000000u); }

fn div_f32(a: f32, b: f32) -> f32 {
    if is_moderate(a) & is_moderate(b) {
        return normal_quotient(bits_of(a), bits_of(b));
    }
    let top = parts_of(a);
    let bottom = parts_of(b);
    let near = normal_quotient(bits_of(top.fraction), bits_of(bottom.fraction));
    let finite = bits_of(scaled(near, clamp(top.exponent - bottom.exponent, -250, 250)));
    let is_zero = (magnitude_bits(a) == 0u) | (magnitude_bits(b) == infinity_bits());
    let is_infinite = (magnitude_bits(a) == infinity_bits()) | (magnitude_bits(b) == 0u);
    let size = select(select(finite, 0u, is_zero), infinity_bits(), is_infinite);
    return from_bits(select(size, nan_bits(), (is_zero & is_infinite) | !are_numbers(a, b)) | (sign_bit_of(a) ^ sign_bit_of(b)));
}

// Correctly rounded, in the same way as a quotient.
fn sqrt_f32(x: f32) -> f32 {
    let parts = parts_of(x);
    let square = digits_of(bits_of(parts.fraction)) << u32(parts.exponent & 1);
    // 2^20 over the root's digits.
    let reciprocal = inverseSqrt(f32(square) * 0x1p-17f);
    let estimate = 8u * u32(nearest_to_product(f32(square), reciprocal));
    let near = estimate + u32(nearest_to_product(f32(i32((square << 23u) - estimate * estimate)), reciprocal * 0x1p-20f) >> 1u);
    let digits = near + ((near * near + near - (square << 23u)) >> 31u);
    let root = from_bits(digits + (u32(126 + (parts.exponent >> 1u)) << 23u));
    return replaced(root, !is_between(bits_of(x), 1u, infinity_bits()), select(bits_of(x), nan_bits(), bits_of(x) > SIGN_BIT));
}

fn rsqrt_f32(x: f32) -> f32 {
    let parts = parts_of(x);
    let square = parts.fraction * select(1f, 2f, (parts.exponent & 1) != 0);
    let estimate = opaque(inverseSqrt(square));
    let refined = fma(0.5f * estimate, opaque(1f - opaque(square * estimate) * estimate), estimate);
    let root = from_bits(bits_of(refined) - (u32(parts.exponent >> 1u) << 23u));
    // A zero gives an infinity, and infinity gives zero.
    let special = select(bits_of(x) ^ infinity_bits(), nan_bits(), (bits_of(x) > infinity_bits()) & (bits_of(x) != SIGN_BIT));
    return replaced(root, !is_between(bits_of(x), 1u, infinity_bits()), special);
}

fn has_remainder(a: f32, b: f32) -> bool {
    return (magnitude_bits(a) < infinity_bits()) & is_between(magnitude_bits(b), 1u, infinity_bits() + 1u);
}

// Where the divisor is under 2^-64, both arguments are scaled by 2^64, so that no step of a remainder is subnormal.
fn prescale_for(b: f32) -> i32 { return select(0, 64, magnitude_bits(b) < 0x1f800000u); }

fn prescaled(x: f32, prescale: i32) -> f32 {
    let parts = parts_of(x);
    let is_kept = (prescale == 0) | !is_between(magnitude_bits(x), 1u, infinity_bits());
    return replaced(with_sign_of(scaled(parts.fraction, parts.exponent + prescale), x), is_kept, bits_of(x));
}

// C's fmod of the scaled arguments, by long division of the significands, eight bits at a time.
fn truncated_remainder(a: f32, b: f32) -> f32 {
    if magnitude_bits(a) < magnitude_bits(b) {
        return prescaled(a, prescale_for(b));
    }
    let top = parts_of(a);
    let bottom = parts_of(b);
    let divisor = digits_of(bits_of(bottom.fraction));
    var left = digits_of(bits_of(top.fraction)) % divisor;
    for (var places = top.exponent - bottom.exponent; places > 0; places -= 8) {
        left = (left << u32(min(places, 8))) % divisor;
    }
    return with_sign_of(f32(left) * power_of_two(bottom.exponent + prescale_for(b) - 23), a);
}

fn has_opposite_sign(left: f32, b: f32) -> bool { return (magnitude_bits(left) != 0u) & (is_negative(left) != is_negative(b)); }

fn remainder_f32(a: f32, b: f32) -> f32 {
    if !has_remainder(a, b) {
        return from_bits(nan_bits());
    }
    let prescale = prescale_for(b);
    let left = truncated_remainder(a, b);
    let size = magnitude_bits(replaced(left, has_opposite_sign(left, b), bits_of(left + prescaled(b, prescale))));
    // A subnormal's bits are its value times 2^149.
    let is_subnormal = (prescale != 0) & (size < 0x20800000u);
    return from_bits(select(size - (u32(prescale) << 23u), u32(from_bits(size) * 0x1p85f), is_subnormal) | sign_bit_of(b));
}

fn floor_div_f32(a: f32, b: f32) -> f32 {
    var left = 0f;
    if has_remainder(a, b) {
        left = truncated_remainder(a, b);
    }
    let top = prescaled(a, prescale_for(b));
    let multiple = replaced(top - left, bits_of(left) == bits_of(top), 0u);
    // This is an integer, apart from rounding error.
    let quotient = div_f32(replaced(multiple, !has_remainder(a, b), bits_of(a)), prescaled(b, prescale_for(b)));
    let near = sub_f32(quotient, f32(has_opposite_sign(left, b)));
    let below = floor_f32(near);
    let nearest = replaced(below + f32(opaque(near - below) > 0.5f), magnitude_bits(near) >= WHOLE_BITS, bits_of(near));
    let signed_zero = replaced(nearest, magnitude_bits(nearest) == 0u, sign_bit_of(a) ^ sign_bit_of(b));
    return replaced(signed_zero, (magnitude_bits(a) == infinity_bits()) & (magnitude_bits(b) != 0u), nan_bits());
}
