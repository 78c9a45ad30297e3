// Trigonometric functions and their inverses, built as those of `formula/transcendental` are.

// π/2 in two parts.
const HALF_PI = 1.5707964f;
const HALF_PI_LOW = -4.371139e-8f;

// An angle as whole quarter turns, of which only the lowest two bits count, and up to π/4 either way.
struct Angle {
    quarters: u32,
    rest: f32,
}

// `turn` is a fraction of a full turn in 64 bits, the low word first.
fn angle_of_turn(turn: vec2<u32>) -> Angle {
    let rest = fma(f32(turn.x), 0x1p-30f, f32(i32(turn.y << 2u)));
    return Angle((turn.y + 0x20000000u) >> 30u, opaque(rest * (1.5707963267948966 * 0x1p-32)));
}

// Payne and Hanek's way: only these 96 binary digits of 2/π bear on the fraction of a turn, for a finite magnitude of
// 2^-7 or more. The low word comes first.
fn two_over_pi_for(magnitude: u32) -> vec3<u32> {
    var words = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
    let first = (magnitude >> 23u) - 120u;
    let near = vec4(words[first / 32u + 3u], words[first / 32u + 2u], words[first / 32u + 1u], words[first / 32u]);
    return (near.yzw << vec3(first % 32u)) | ((near.xyz >> vec3(1u)) >> vec3(31u - first % 32u));
}

fn angle_of(magnitude: u32) -> Angle {
    // Under 4,096, the products with the first two parts of π/2 are exact.
    if magnitude < 0x45800000u {
        let quarters = round(from_bits(magnitude) * 0.63661975f);
        let rest = opaque(fma(quarters, -0x1.fb4p-12f, opaque(fma(quarters, -0x1.92p0f, from_bits(magnitude)))));
        return Angle(u32(quarters), fma(quarters, -7.54979e-8f, rest));
    }
    let window = two_over_pi_for(magnitude).yz;
    let digits = digits_of(magnitude);
    return angle_of_turn(vec2(digits * window.x, high_product(digits, window.x) + digits * window.y));
}

fn sine_of(angle: Angle) -> f32 {
    let square = angle.rest * angle.rest;
    let odd = fma(fma(fma(-0.00019507846f, square, 0.008332106f), square, -0.16666654f) * square, angle.rest, angle.rest);
    let even = fma(fma(fma(fma(2.4431201e-5f, square, -0.0013887304f), square, 0.041666646f), square, -0.5f), square, 1f);
    return from_bits(bits_of(select(odd, even, (angle.quarters & 1u) != 0u)) ^ ((angle.quarters & 2u) << 30u));
}

fn cosine_of(angle: Angle) -> f32 { return sine_of(Angle(angle.quarters + 1u, angle.rest)); }

fn sin_f32(x: f32) -> f32 {
    let magnitude = magnitude_bits(x);
    let size = replaced(sine_of(angle_of(magnitude)), magnitude < TINY_BITS, magnitude);
    return replaced(from_bits(bits_of(size) ^ sign_bit_of(x)), magnitude >= infinity_bits(), nan_bits());
}

fn cos_f32(x: f32) -> f32 {
    return replaced(cosine_of(angle_of(magnitude_bits(x))), magnitude_bits(x) >= infinity_bits(), nan_bits());
}

// tan(high + low), for `high` from 0 to π/4.
fn tangent_near_zero(high: f32, low: f32) -> f32 {
    let square = high * high;
    var p = fma(0.009395503f, square, 0.0031030565f);
    p = fma(p, square, 0.024440533f);
    p = fma(p, square, 0.053408395f);
    p = fma(p, square, 0.13338834f);
    p = fma(p, square, 0.33333156f);
    return high + opaque(fma(p * square, high, fma(low, square, low)));
}

// A tangent magnifies the error of its angle, so that is reduced in integers, to 30 digits even beside a pole.
fn tan_f32(x: f32) -> f32 {
    let magnitude = magnitude_bits(x);
    if magnitude <= bits_of(0.5f * HALF_PI) {
        return replaced(with_sign_of(tangent_near_zero(from_bits(magnitude), 0f), x), magnitude < TINY_BITS, bits_of(x));
    }
    let window = two_over_pi_for(magnitude);
    let digits = digits_of(magnitude);
    let low = digits * window.y + high_product(digits, window.x);
    let high = digits * window.z + high_product(digits, window.y) + u32(low < digits * window.y);
    // What is left beside the nearest whole quarter turn, as a signed fraction of one.
    let left = vec2(low << 2u, (high << 2u) | (low >> 30u));
    let distance = select(left, negate_64(left), left.y >= SIGN_BIT);
    let zeros = min(countLeadingZeros(distance.y), 31u);
    let radians = high_product((distance.y << zeros) | ((distance.x >> 1u) >> (31u - zeros)), 0xc90fdaa2u);
    let unit = power_of_two(-31 - i32(zeros));
    let near = bits_of(tangent_near_zero(f32(radians >> 8u) * 256f * unit, f32(radians & 0xffu) * unit));
    let is_odd = ((high + 0x20000000u) & 0x40000000u) != 0u;
    let size = select(near, bits_of(normal_quotient(ONE_BITS, near)) | SIGN_BIT, is_odd);
    return replaced(from_bits(size ^ (left.y & SIGN_BIT) ^ sign_bit_of(x)), magnitude >= infinity_bits(), nan_bits());
}

// quarters·π/2 + rest, for 0, 1 or 2 quarters.
fn quarter_turns_plus(quarters: f32, rest: f32) -> f32 { return opaque(quarters * HALF_PI) + opaque(fma(quarters, HALF_PI_LOW, rest)); }

// The inverse sine of a `magnitude` up to 1/2, and above that its inverse cosine, which is 2·asin(√((1 - x) / 2)).
fn nearer_arc(magnitude: u32) -> f32 {
    let size = from_bits(min(magnitude, ONE_BITS));
    let is_large = size > 0.5f;
    let square = select(size * size, opaque(0.5f - 0.5f * size), is_large);
    let sine = select(size, sqrt_f32(square), is_large);
    var p = fma(0.042158306f, square, 0.024184778f);
    p = fma(p, square, 0.04546915f);
    p = fma(p, square, 0.074953094f);
    p = fma(p, square, 0.16666752f);
    return opaque(sine + opaque(p * square * sine)) * select(1f, 2f, is_large);
}

fn asin_f32(x: f32) -> f32 {
    let magnitude = magnitude_bits(x);
    let arc = nearer_arc(magnitude);
    let size = replaced(select(arc, quarter_turns_plus(1f, -arc), magnitude > bits_of(0.5f)), magnitude < TINY_BITS, magnitude);
    return replaced(with_sign_of(size, x), magnitude > ONE_BITS, nan_bits());
}

fn acos_f32(x: f32) -> f32 {
    let magnitude = magnitude_bits(x);
    let arc = with_sign_of(nearer_arc(magnitude), x);
    let is_large = magnitude > bits_of(0.5f);
    let angle = quarter_turns_plus(select(1f, select(0f, 2f, is_negative(x)), is_large), select(-arc, arc, is_large));
    return replaced(abs_f32(angle), magnitude > ONE_BITS, nan_bits());
}

// The angle of a point above the x axis. `slope` is the smaller of its two magnitudes over the larger.
fn angle_of_slope(slope: f32, is_steep: bool, is_leftward: bool) -> f32 {
    let square = slope * slope;
    var p = fma(0.0029203598f, square, -0.01636652f);
    p = fma(p, square, 0.043209426f);
    p = fma(p, square, -0.075519934f);
    p = fma(p, square, 0.10665893f);
    p = fma(p, square, -0.14211024f);
    p = fma(p, square, 0.19993769f);
    p = fma(p, square, -0.33333153f);
    let near = opaque(slope + opaque(p * square * slope));
    let angle = quarter_turns_plus(select(select(0f, 2f, is_leftward), 1f, is_steep), select(near, -near, is_steep != is_leftward));
    return replaced(angle, !is_steep & !is_leftward & (bits_of(slope) < TINY_BITS), bits_of(slope));
}

fn atan_f32(x: f32) -> f32 {
    let magnitude = magnitude_bits(x);
    let inverse = normal_quotient(ONE_BITS, clamp(magnitude, ONE_BITS, bits_of(0x1p60f)));
    let angle = angle_of_slope(replaced(inverse, magnitude <= ONE_BITS, magnitude), magnitude > ONE_BITS, false);
    return replaced(with_sign_of(angle, x), has_nan_bits(x), bits_of(x));
}

fn atan2_f32(y: f32, x: f32) -> f32 {
    let rise = magnitude_bits(y);
    let run = magnitude_bits(x);
    // Two zeros have a slope of 0, and two infinities have a slope of 1.
    let slope = replaced(div_f32(from_bits(min(rise, run)), from_bits(max(rise, run))), rise == run, select(ONE_BITS, 0u, run == 0u));
    return replaced(with_sign_of(angle_of_slope(slope, rise > run, is_negative(x)), y), !are_numbers(x, y), nan_bits());
}
