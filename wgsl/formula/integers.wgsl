// The functions of integers and bools. An 8- or 16-bit value arrives sign- or zero-extended to a word, and a result is
// wrapped to its dtype afterwards. These never divide by zero, or shift by the width or more.

//% if "bool" in classes or "u32" in classes or "i32" in classes
fn add_u32(a: u32, b: u32) -> u32 { return a + b; }
fn sub_u32(a: u32, b: u32) -> u32 { return a - b; }
fn mul_u32(a: u32, b: u32) -> u32 { return a * b; }
fn is_below_u32(a: u32, b: u32) -> bool { return a < b; }
fn is_zero_u32(a: u32) -> bool { return a == 0u; }
fn has_top_bit_u32(a: u32) -> bool { return a >= 0x80000000u; }
fn is_odd_u32(a: u32) -> bool { return (a & 1u) != 0u; }
fn shifted_up_u32(a: u32, count: u32) -> u32 { return select(0u, a << (count & 31u), count < 32u); }
fn shifted_down_u32(a: u32, count: u32) -> u32 { return select(0u, a >> (count & 31u), count < 32u); }
fn divided_u32(a: u32, b: u32) -> u32 { return a / b; }
//% endif

//% if "u64" in classes or "i64" in classes
fn sub_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }
fn is_below_u64(a: vec2<u32>, b: vec2<u32>) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }
fn is_zero_u64(a: vec2<u32>) -> bool { return (a.x | a.y) == 0u; }
fn has_top_bit_u64(a: vec2<u32>) -> bool { return a.y >= 0x80000000u; }
fn is_odd_u64(a: vec2<u32>) -> bool { return (a.x & 1u) != 0u; }

fn shifted_up_u64(a: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
    let by = count.x & 31u;
    let near = vec2(a.x << by, (a.y << by) | ((a.x >> 1u) >> (31u - by)));
    return select(vec2(0u), select(near, vec2(0u, near.x), count.x >= 32u), ((count.x >> 6u) | count.y) == 0u);
}

fn shifted_down_u64(a: vec2<u32>, count: vec2<u32>) -> vec2<u32> {
    let by = count.x & 31u;
    let near = vec2((a.x >> by) | ((a.y << 1u) << (31u - by)), a.y >> by);
    return select(vec2(0u), select(near, vec2(near.y, 0u), count.x >= 32u), ((count.x >> 6u) | count.y) == 0u);
}

fn divided_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    if (a.y | b.y) == 0u {
        return vec2(a.x / b.x, 0u);
    }
    // Long division, from where the two top bits are in line.
    let zeros = countLeadingZeros(vec4(a, b));
    let gap = i32(zeros.w + select(0u, zeros.z, b.y == 0u)) - i32(zeros.y + select(0u, zeros.x, a.y == 0u));
    var divisor = shifted_up_u64(b, vec2(u32(max(gap, 0)), 0u));
    var rest = a;
    var quotient = vec2(0u);
    for (var left = gap; left >= 0; left--) {
        let fits = !is_below_u64(rest, divisor);
        rest = select(rest, sub_u64(rest, divisor), fits);
        quotient = add_u64(quotient, quotient) | vec2(u32(fits), 0u);
        divisor = shifted_down_u64(divisor, vec2(1u, 0u));
    }
    return quotient;
}
//% endif

//% for c in classes if c != "f32"
//% set k = "u64" if c in ["u64", "i64"] else "u32"
//% set T = types[k]
//% set one = k ~ "_from_words(1u, 0u)"
//% if c in ["i32", "i64"]
fn is_minus_{{ c }}(a: {{ T }}) -> bool { return has_top_bit_{{ k }}(a); }
//% else
fn is_minus_{{ c }}(a: {{ T }}) -> bool { return false; }
//% endif
fn is_less_{{ c }}(a: {{ T }}, b: {{ T }}) -> bool { return is_below_{{ k }}(a, b) != (is_minus_{{ c }}(a) != is_minus_{{ c }}(b)); }

fn eq_{{ c }}(a: {{ T }}, b: {{ T }}) -> u32 { return u32(is_zero_{{ k }}(a ^ b)); }
fn ne_{{ c }}(a: {{ T }}, b: {{ T }}) -> u32 { return u32(!is_zero_{{ k }}(a ^ b)); }
fn lt_{{ c }}(a: {{ T }}, b: {{ T }}) -> u32 { return u32(is_less_{{ c }}(a, b)); }
fn le_{{ c }}(a: {{ T }}, b: {{ T }}) -> u32 { return u32(!is_less_{{ c }}(b, a)); }
fn gt_{{ c }}(a: {{ T }}, b: {{ T }}) -> u32 { return lt_{{ c }}(b, a); }
fn ge_{{ c }}(a: {{ T }}, b: {{ T }}) -> u32 { return le_{{ c }}(b, a); }
fn is_nan_{{ c }}(a: {{ T }}) -> u32 { return 0u; }
fn is_finite_{{ c }}(a: {{ T }}) -> u32 { return 1u; }

fn if_else_{{ c }}(mask: u32, yes: {{ T }}, no: {{ T }}) -> {{ T }} { return select(no, yes, mask != 0u); }
fn minimum_{{ c }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return select(a, b, is_less_{{ c }}(b, a)); }
fn maximum_{{ c }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return select(a, b, is_less_{{ c }}(a, b)); }
fn clamp_{{ c }}(a: {{ T }}, low: {{ T }}, high: {{ T }}) -> {{ T }} { return minimum_{{ c }}(maximum_{{ c }}(a, low), high); }
//% for rounding in ["floor", "ceil", "round", "trunc"]
fn {{ rounding }}_{{ c }}(a: {{ T }}) -> {{ T }} { return a; }
//% endfor

fn not_{{ c }}(a: {{ T }}) -> {{ T }} { return {{ "a ^ 1u" if c == "bool" else "~a" }}; }
fn and_{{ c }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a & b; }
fn or_{{ c }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a | b; }
fn xor_{{ c }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a ^ b; }
// Read as unsigned, a negative count is past any width.
fn shl_{{ c }}(a: {{ T }}, count: {{ T }}) -> {{ T }} { return shifted_up_{{ k }}(a, count); }

fn shr_{{ c }}(a: {{ T }}, count: {{ T }}) -> {{ T }} {
    let fill = select({{ T }}(), ~{{ T }}(), is_minus_{{ c }}(a));
    return shifted_down_{{ k }}(a ^ fill, count) ^ fill;
}

// The position in an axis of `len`, where a negative index counts from the end.
fn from_start_{{ c }}(index: {{ T }}, len: {{ T }}) -> {{ T }} { return add_{{ k }}(index, select({{ T }}(), len, is_minus_{{ c }}(index))); }
fn count_ones_{{ c }}(a: {{ T }}) -> u32 { return {{ "dot(countOneBits(a), vec2(1u))" if k == "u64" else "countOneBits(a)" }}; }

fn add_scaled_{{ c }}(a: {{ T }}, b: {{ T }}, factor: {{ T }}) -> {{ T }} { return add_{{ k }}(a, mul_{{ k }}(b, factor)); }
fn neg_{{ c }}(a: {{ T }}) -> {{ T }} { return sub_{{ k }}({{ T }}(), a); }
fn abs_{{ c }}(a: {{ T }}) -> {{ T }} { return select(a, neg_{{ c }}(a), is_minus_{{ c }}(a)); }
fn square_{{ c }}(a: {{ T }}) -> {{ T }} { return mul_{{ k }}(a, a); }

//% if "f32" in kinds
// a - b, which may need one more bit than either has, rounded once.
fn difference_{{ c }}(a: {{ T }}, b: {{ T }}) -> f32 {
    let magnitude = {{ k }}_to_f32(sub_{{ k }}(maximum_{{ c }}(a, b), minimum_{{ c }}(a, b)));
    return select(magnitude, -magnitude, is_less_{{ c }}(a, b));
}
//% endif

fn sign_{{ c }}(a: {{ T }}) -> {{ T }} {
    return select({{ k }}_from_words(u32(!is_zero_{{ k }}(a)), 0u), ~{{ T }}(), is_minus_{{ c }}(a));
}

fn floor_div_{{ c }}(a: {{ T }}, b: {{ T }}) -> {{ T }} {
    if is_zero_{{ k }}(b) {
        return {{ T }}();
    }
    // Below zero, the floor of the quotient is the complement of (|a| - 1) / |b|.
    let is_minus = (is_minus_{{ c }}(a) != is_minus_{{ c }}(b)) & !is_zero_{{ k }}(a);
    let quotient = divided_{{ k }}(sub_{{ k }}(abs_{{ c }}(a), {{ k }}_from_words(u32(is_minus), 0u)), abs_{{ c }}(b));
    return select(quotient, ~quotient, is_minus);
}

fn remainder_{{ c }}(a: {{ T }}, b: {{ T }}) -> {{ T }} {
    return select(sub_{{ k }}(a, mul_{{ k }}(floor_div_{{ c }}(a, b), b)), b, is_zero_{{ k }}(b));
}

fn pow_{{ c }}(base: {{ T }}, exponent: {{ T }}) -> {{ T }} {
    var power = {{ one }};
    var squared = base;
    for (var left = exponent; !is_zero_{{ k }}(left); left = shifted_down_{{ k }}(left, {{ one }})) {
        power = select(power, mul_{{ k }}(power, squared), is_odd_{{ k }}(left));
        squared = mul_{{ k }}(squared, squared);
    }
    // A negative power truncates to 0, unless the base is 1 or -1.
    return select(power, {{ T }}(), is_minus_{{ c }}(exponent) & !is_zero_{{ k }}(abs_{{ c }}(base) ^ {{ one }}));
}
//% endfor
