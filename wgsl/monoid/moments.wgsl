// Welford's count, mean and sum of squared deviations, merged by Chan's update. The RULE "rms" holds the mean at 0.
//
// The mean is the sum of two floats, which keeps it accurate however far from zero the values lie. Deviations are
// counted in `unit`, a power of two near the largest, so that their squares stay in range. Values are scaled by
// NORM_SCALE.
//% from "common/tree" import masked_tree
struct State {
    count: f32,
    mean: f32,
    mean_rest: f32,
    squares: f32,
    unit: f32,
}

const IDENTITY = State(0f, 0f, 0f, 0f, 0x1p-126f);

fn unit_for(distance: f32) -> f32 { return from_bits(clamp(bits_of(distance) & EXPONENT_BITS, 0x00800000u, 0x7e800000u)); }
fn in_units(distance: f32, unit: f32) -> f32 { return mul_f32(distance, from_bits(0x7f000000u - bits_of(unit))); }
fn squares_in(state: State, unit: f32) -> f32 { return mul_f32(state.squares, square_f32(in_units(state.unit, unit))); }

fn farther(a: f32, b: f32) -> f32 { return max(abs(a), abs(b)); }

// Two passes over registers. The first finds the mean as a shift from the fragment's first value.
fn thread_reduce(elements: Fragment) -> State {
    var count = 0f;
    var first = 0f;
//% for i in range(0, FRAGMENT, MASK_RUN) | reverse
    count += select(0f, f32(MASK_RUN), elements[{{ i }}].is_valid);
//% if RULE != "rms"
    first = select_float(first, elements[{{ i }}].value, elements[{{ i }}].is_valid);
//% endif
//% endfor
    first = mul_f32(first, NORM_SCALE);
    let deltas = array({% for i in range(FRAGMENT) %}norm_difference_f32(elements[{{ i }}].value, first), {% endfor %});
    let unit = unit_for({{ masked_tree("farther", "deltas", "select_float", "0f", FRAGMENT, MASK_RUN) }});
//% if RULE == "rms"
    let mean = 0f;
    let rest = 0f;
//% else
    let shift = {{ masked_tree("plus", "deltas", "select_float", "0f", FRAGMENT, MASK_RUN) }} / max(count, 1f);
    let mean = add_f32(shift, first);
    let rest = sub_f32(shift, sub_f32(mean, first));
//% endif
    // These start from the values again, so that `deltas` need not stay in registers.
    let distances = array(
//% for i in range(FRAGMENT)
        fma(norm_difference_f32(elements[{{ i }}].value, mean), in_units(1f, unit), in_units(-rest, unit)),
//% endfor
    );
    let squares = array({% for i in range(FRAGMENT) %}distances[{{ i }}] * distances[{{ i }}], {% endfor %});
    return State(count, mean, rest, {{ masked_tree("plus", "squares", "select_float", "0f", FRAGMENT, MASK_RUN) }}, unit);
}

fn combine(a: State, b: State) -> State {
    let count = a.count + b.count;
//% if RULE == "rms"
    let unit = max(a.unit, b.unit);
    return State(count, 0f, 0f, squares_in(a, unit) + squares_in(b, unit), unit);
//% else
    // The update starts from the side with the larger count, so the mean moves by less than a standard deviation.
    let major = select_state(b, a, a.count >= b.count);
    let minor = select_state(a, b, a.count >= b.count);
    let gap = replaced(add_f32(sub_f32(minor.mean, major.mean), minor.mean_rest - major.mean_rest), minor.count == 0f, 0u);
    let share = minor.count / max(count, 1f);
    let shift = fma(gap, share, major.mean_rest);
    let mean = add_f32(shift, major.mean);
    let unit = max(max(a.unit, b.unit), unit_for(gap));
    let squares = fma(square_f32(in_units(gap, unit)), major.count * share, squares_in(a, unit) + squares_in(b, unit));
    return State(count, mean, sub_f32(shift, sub_f32(mean, major.mean)), squares, unit);
//% endif
}

//% set fields = ["count", "mean", "mean_rest", "squares", "unit"]
fn pack(state: State) -> Words { return Words({% for field in fields %}bits_of(state.{{ field }}), {% endfor %}0u, 0u, 0u); }
fn unpack(words: Words) -> State { return State({% for field in fields %}from_bits(words[{{ loop.index0 }}]), {% endfor %}); }

//% if STATISTICS
// "rms" gives only the scale, 1 / sqrt(variance + eps). A layer norm gives the mean's high part, the scale, and the
// correction that the mean's low part adds to each result.
fn statistics(state: State) -> array<f32, STATISTICS> {
    let root_eps = mul_f32(from_bits(params.root_eps), NORM_SCALE);
    let unit = max(state.unit, unit_for(root_eps));
    let scale = in_units(inverseSqrt(squares_in(state, unit) / state.count + square_f32(in_units(root_eps, unit))), unit);
    return array({{ "scale" if RULE == "rms" else "state.mean, scale, mul_f32(-state.mean_rest, scale)" }});
}
//% else
fn finish(state: State) -> f32 {
    return mul_f32(mul_f32(div_f32(state.squares, from_bits(params.divisor) * NORM_SCALE * NORM_SCALE), state.unit), state.unit);
}
//% endif
