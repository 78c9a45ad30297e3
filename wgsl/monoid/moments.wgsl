// A count, a mean, and the sum of squared distances from it. With ABOUT_ZERO the mean is held at 0.
//
// The mean is the sum of two floats, which keeps it sharp however far from zero the values lie. Distances
// are counted in `unit`, a power of two near the largest, so that their squares stay in range.
//% from "common/tree" import tree
struct State {
    count: f32,
    mean: f32,
    mean_rest: f32,
    squares: f32,
    unit: f32,
}

const IDENTITY = State(0f, 0f, 0f, 0f, 0x1p-126f);

fn unit_for(distance: f32) -> f32 { return from_bits(clamp(bits_of(distance) & INFINITY_BITS, 0x00800000u, 0x7e800000u)); }
fn in_units(distance: f32, unit: f32) -> f32 { return mul_f32(distance, from_bits(0x7f000000u - bits_of(unit))); }
fn squares_in(state: State, unit: f32) -> f32 { return mul_f32(state.squares, square_f32(in_units(state.unit, unit))); }

fn gather(block: Block) -> State {
    let count = f32(0u{% for i in range(BLOCK) %} + u32(block[{{ i }}].is_real){% endfor %});
//% if ABOUT_ZERO
    let first = 0f;
    let rest = 0f;
//% else
    let first = replaced(block[0].value, !block[0].is_real, 0u);
    let steps = array(
//% for i in range(BLOCK)
        replaced(sub_f32(block[{{ i }}].value, first), !block[{{ i }}].is_real, 0u),
//% endfor
    );
    let rest = {{ tree("plus", "steps", BLOCK) }} / max(count, 1f);
//% endif
    let distances = array(
//% for i in range(BLOCK)
        abs(replaced({{ "block[" ~ i ~ "].value" if ABOUT_ZERO else "steps[" ~ i ~ "] - rest" }}, !block[{{ i }}].is_real, 0u)),
//% endfor
    );
    let unit = unit_for({{ tree("max", "distances", BLOCK) }});
    var squares = vec2(0f);
//% for i in range(BLOCK)
    let scaled{{ i }} = in_units(distances[{{ i }}], unit);
    squares[{{ i % 2 }}] = fma(scaled{{ i }}, scaled{{ i }}, squares[{{ i % 2 }}]);
//% endfor
    return State(count, first, rest, squares.x + squares.y, unit);
}

fn combine(a: State, b: State) -> State {
    let count = a.count + b.count;
//% if ABOUT_ZERO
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
// The two parts of the mean, unless it is held at 0, and then one over the root of the variance plus eps.
fn statistics(state: State) -> array<f32, STATISTICS> {
    let root_eps = from_bits(params.root_eps);
    let unit = max(state.unit, unit_for(root_eps));
    let scale = in_units(rsqrt_f32(squares_in(state, unit) / state.count + square_f32(in_units(root_eps, unit))), unit);
    return array({{ "state.mean, state.mean_rest, " if not ABOUT_ZERO }}scale);
}
//% else
fn finish(state: State) -> f32 { return mul_f32(mul_f32(div_f32(state.squares, from_bits(params.divisor)), state.unit), state.unit); }
//% endif
