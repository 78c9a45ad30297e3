// The monoid that `formula` names. Each has a `State` with its IDENTITY and an associative `combine`, and
// `finish` gives its result. Elements enter by `lift`, or a block at a time by a `gather` of its own.
// A state must be `settled` again before it stands for more than 32 that were.
//
// Between kernels a state lies in scratch as `Words`, by `pack` and `unpack`. A kernel that takes in
// elements meets at most 2^21 of a line, and keeps exponents and indices in 32 bits. With MERGES it takes
// in states, which may stand for any number of elements, and keeps them in 64.
//% if accumulator == "f32" and "f32" not in classes
//% include "formula/floats"
//% include "formula/transcendental"
//% endif

alias Words = array<u32, WORDS>;

//% if BLOCK is defined
struct Element {
    value: Acc,
    // Its place among the reduced axes.
    index: u32,
    // One that is not lies outside the line.
    is_real: bool,
}

alias Block = array<Element, BLOCK>;

fn either_float(no: f32, yes: f32, is_yes: bool) -> f32 { return bitcast<f32>(select(bitcast<u32>(no), bitcast<u32>(yes), is_yes)); }
//% endif

//% include "monoid/" ~ formula

// `select` takes no struct.
fn either(no: State, yes: State, is_yes: bool) -> State {
    if is_yes {
        return yes;
    }
    return no;
}

//% if formula != "linear" and [formula, accumulator] != ["product", "f32"]
fn settled(state: State) -> State { return state; }
//% endif
