// Online softmax: the sum of e^x is `weight`·e^`peak`. The peak is the running maximum, clamped to the finite floats so
// that no step subtracts infinity from infinity.
//% from "common/tree" import masked_tree
struct State {
    peak: f32,
    weight: f32,
}

const LARGEST = 0x1.fffffep127f;
const IDENTITY = State(-LARGEST, 0f);

fn pack(state: State) -> Words { return Words(bits_of(state.peak), bits_of(state.weight)); }
fn unpack(words: Words) -> State { return State(from_bits(words[0]), from_bits(words[1])); }
fn finish(state: State) -> f32 { return add_f32(state.peak, log_f32(state.weight)); }

fn thread_reduce(elements: Fragment) -> State {
    let values = array({% for i in range(FRAGMENT) %}elements[{{ i }}].value, {% endfor %});
    let highest = {{ masked_tree("max", "values", "select_float", "-LARGEST", FRAGMENT, MASK_RUN) }};
    let peak = replaced(highest, is_finite_f32(highest) == 0u, sign_bit_of(highest) | bits_of(LARGEST));
    let weights = array({% for i in range(FRAGMENT) %}falloff_f32(values[{{ i }}], peak), {% endfor %});
    return State(peak, {{ masked_tree("plus", "weights", "select_float", "0f", FRAGMENT, MASK_RUN) }});
}

fn combine(a: State, b: State) -> State {
    let peak = max(a.peak, b.peak);
    let weights = select(vec2(b.weight, a.weight), vec2(a.weight, b.weight), a.peak >= b.peak);
    return State(peak, fma(weights.y, falloff_f32(min(a.peak, b.peak), peak), weights.x));
}

// The peak, and then the factor of a softmax or the subtrahend of a log_softmax.
//% if STATISTICS
fn statistics(state: State) -> array<f32, 2> {
    let is_undefined = !is_between(bits_of(state.weight), 1u, infinity_bits());
    return array(state.peak, replaced({{ "log_f32(state.weight)" if RULE == "log_softmax" else "1f / state.weight" }}, is_undefined, nan_bits()));
}
//% endif
