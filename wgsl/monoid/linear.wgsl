// A first-order linear recurrence, as the composition of affine maps h -> factor·h + term. The result is the value at
// 0.
//% from "monoid/words" import padded
//% include "monoid/unbounded"

struct State {
    factor: Unbounded,
    term: Unbounded,
}

const IDENTITY = State(UNBOUNDED_ONE, UNBOUNDED_ZERO);

fn lift(factor: f32, term: f32) -> State { return State(unbounded(factor), unbounded(term)); }
fn renormalised(state: State) -> State { return State(rescaled(state.factor), rescaled(state.term)); }
fn finish(state: State) -> f32 { return bounded(state.term); }

fn combine(a: State, b: State) -> State {
    return State(unbounded_product(a.factor, b.factor), unbounded_sum(unbounded_product(a.term, b.factor), b.term));
}

fn pack(state: State) -> Words {
    let factor = unbounded_words(state.factor, 1f);
    let term = unbounded_words(state.term, 0f);
    return {{ padded(["factor.x", "factor.y", "factor.z", "term.x", "term.y", "term.z"]) }};
}

fn unpack(words: Words) -> State {
    return State(stored_unbounded(vec3(words[0], words[1], words[2]), 1f), stored_unbounded(vec3(words[3], words[4], words[5]), 0f));
}
