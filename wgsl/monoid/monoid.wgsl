// The monoid that MONOID names. Each has a `State` with its IDENTITY and an associative `combine`, and
// `finish` gives its result. Elements enter by `lift`, or a block at a time by a `gather` of its own.
// A state must be `settled` again before it stands for more than 32 that were.
//
// Between kernels a state lies in scratch as `Words`, by `pack` and `unpack`. A kernel that takes in
// elements meets at most 2^21 of a line, and keeps exponents and indices in 32 bits. With MERGES it takes
// in states, which may stand for any number of elements, and keeps them in 64.
//% if accumulator == "f32" and not has_float_functions
//% include "formula/floats"
//% include "formula/transcendental"
//% endif

alias Words = array<u32, WORDS>;

//% include "monoid/" ~ MONOID

// `select` takes no struct.
fn either(no: State, yes: State, is_yes: bool) -> State {
    if is_yes {
        return yes;
    }
    return no;
}

//% if MONOID != "linear" and [MONOID, accumulator] != ["product", "f32"]
fn settled(state: State) -> State { return state; }
//% endif
