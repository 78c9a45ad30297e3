// The monoid that MONOID names, with the variation that RULE names. Each has a `State` with its IDENTITY and an
// associative `combine`, and `finish` gives its result. Elements enter by `lift`, or a fragment at a time by a
// `thread_reduce` of its own. After at most 32 states are combined, the result must be `renormalised` to stay in range.
//
// Between kernels a state lies in scratch as WORDS words, by `pack` and `unpack`. A kernel that takes in elements meets
// at most 2^21 of a line, and keeps exponents and indices in 32 bits. With MERGES it takes in states, which may stand
// for any number of elements, and keeps them in 64.
//% if accumulator == "f32" and not has_float_functions
//% include "formula/floats"
//% include "formula/transcendental"
//% endif

alias Words = array<u32, WORDS>;

//% include "monoid/" ~ MONOID

// `select` takes no struct.
fn select_state(no: State, yes: State, is_yes: bool) -> State {
    if is_yes {
        return yes;
    }
    return no;
}

//% if MONOID != "linear" and [MONOID, accumulator] != ["product", "f32"]
fn renormalised(state: State) -> State { return state; }
//% endif
