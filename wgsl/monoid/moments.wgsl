// A count, a mean, and the sum of squared distances from it. For the RULE "rms" the mean is held at 0.
//
// The mean is the sum of two floats, which keeps it sharp however far from zero the values lie. Distances
// are counted in `unit`, a power of two near the largest, so that their squares stay in range. All are on NORM_SCALE.
//% from "common/tree" import real_tree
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

// The mean is found as a step from the block's first value.
fn gather(block: Block) -> State {
    var count = 0f;
    var first = 0f;
//% for i in range(0, BLOCK, RUN) | reverse
    count += select(0f, f32(RUN), block[{{ i }}].is_real);
//% if RULE != "rms"
    first = either_float(first, block[{{ i }}].value, block[{{ i }}].is_real);
//% endif
//% endfor
    first = mul_f32(first, NORM_SCALE);
    let steps = array({% for i in range(BLOCK) %}norm_difference_f32(block[{{ i }}].value, first), {% endfor %});
    let unit = unit_for({{ real_tree("farther", "steps", "either_float", "0f", BLOCK, RUN) }});
//% if RULE == "rms"
    let mean = 0f;
    let rest = 0f;
//% else
    let shift = {{ real_tree("plus", "steps", "either_float", "0f", BLOCK, RUN) }} / max(count, 1f);
    let mean = add_f32(shift, first);
    let rest = sub_f32(shift, sub_f32(mean, first));
//% endif
    // From the values again, so that the steps need no registers beside them.
    let distances = array(
//% for i in range(BLOCK)
        fma(norm_difference_f32(block[{{ i }}].value, mean), in_units(1f, unit), in_units(-rest, unit)),
//% endfor
    );
    let squares = array({% for i in range(BLOCK) %}distances[{{ i }}] * distances[{{ i }}], {% endfor %});
    return State(count, mean, rest, {{ real_tree("plus", "squares", "either_float", "0f", BLOCK, RUN) }}, unit);
}

fn combine(a: State, b: State) -> State {
    let count = a.count + b.count;
//% if RULE == "rms"
    let unit = max(a.unit, b.unit);
    return State(count, 0f, 0f, squares_in(a, unit) + squares_in(b, unit), unit);
//% else
    // The mean moves from the heavier side, and so by less than a deviation.
    let heavier = either(b, a, a.count >= b.count);
    let lighter = either(a, b, a.count >= b.count);
    let gap = replaced(add_f32(sub_f32(lighter.mean, heavier.mean), lighter.mean_rest - heavier.mean_rest), lighter.count == 0f, 0u);
    let share = lighter.count / max(count, 1f);
    let shift = fma(gap, share, heavier.mean_rest);
    let mean = add_f32(shift, heavier.mean);
    let unit = max(max(a.unit, b.unit), unit_for(gap));
    let squares = fma(square_f32(in_units(gap, unit)), heavier.count * share, squares_in(a, unit) + squares_in(b, unit));
    return State(count, mean, sub_f32(shift, sub_f32(mean, heavier.mean)), squares, unit);
//% endif
}

//% set fields = ["count", "mean", "mean_rest", "squares", "unit"]
fn pack(state: State) -> Words { return Words({% for field in fields %}bits_of(state.{{ field }}), {% endfor %}0u, 0u, 0u); }
fn unpack(words: Words) -> State { return State({% for field in fields %}from_bits(words[{{ loop.index0 }}]), {% endfor %}); }

//% if STATISTICS
// One over the root of the variance plus eps. Unless the mean is held at 0, its first part comes before
// that, and after it what the second part adds to a result.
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
