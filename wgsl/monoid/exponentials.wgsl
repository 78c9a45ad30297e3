// The sum of e^x, as `weight`·e^`peak`. The peak is the largest x, held to the finite floats, so that no
// step takes infinity from infinity.
//% from "common/tree" import real_tree
struct State {
    peak: f32,
    weight: f32,
}

const LARGEST = 0x1.fffffep127f;
const IDENTITY = State(-LARGEST, 0f);

fn pack(state: State) -> Words { return Words(bits_of(state.peak), bits_of(state.weight)); }
fn unpack(words: Words) -> State { return State(from_bits(words[0]), from_bits(words[1])); }
fn finish(state: State) -> f32 { return add_f32(state.peak, log_f32(state.weight)); }

fn gather(block: Block) -> State {
    let values = array({% for i in range(BLOCK) %}block[{{ i }}].value, {% endfor %});
    let highest = {{ real_tree("max", "values", "either_float", "-LARGEST", BLOCK, RUN) }};
    let peak = replaced(highest, is_finite_f32(highest) == 0u, sign_bit_of(highest) | bits_of(LARGEST));
    let weights = array({% for i in range(BLOCK) %}falloff_f32(values[{{ i }}], peak), {% endfor %});
    return State(peak, {{ real_tree("plus", "weights", "either_float", "0f", BLOCK, RUN) }});
}

fn combine(a: State, b: State) -> State {
    let peak = max(a.peak, b.peak);
    let weights = select(vec2(b.weight, a.weight), vec2(a.weight, b.weight), a.peak >= b.peak);
    return State(peak, fma(weights.y, falloff_f32(min(a.peak, b.peak), peak), weights.x));
}

// The peak, and then what softmax multiplies by or log_softmax takes away.
//% if STATISTICS
fn statistics(state: State) -> array<f32, 2> {
    let has_no_shares = !is_between(bits_of(state.weight), 1u, infinity_bits());
    return array(state.peak, replaced({{ "log_f32(state.weight)" if RULE == "log_softmax" else "1f / state.weight" }}, has_no_shares, nan_bits()));
}
//% endif
