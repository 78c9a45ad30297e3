// The monoid that `formula` names. Each has a `State` with its IDENTITY and an associative `combine`, and
// `finish` gives its result. Elements enter by `lift`, or a block at a time by a `gather` of its own.
//
// Between kernels a state lies in scratch as `Words`, by `pack` and `unpack`. A kernel that takes in
// elements meets at most 2^21 of a line, and keeps exponents and indices in 32 bits. With MERGES it takes
// in states, which may stand for any number of elements, and keeps them in 64.
//% if accumulator == "f32" and formula != "sum" and "f32" not in classes
//% include "elementwise/floats"
//% include "elementwise/transcendental"
//% endif

alias Words = array<u32, WORDS>;

//% if BLOCK is defined
struct Element {
    value: Acc,
    // Its place among the reduced axes.
    index: u32,
    // One that is not lies past the line's end, as do all after it.
    is_real: bool,
}

alias Block = array<Element, BLOCK>;
//% endif

//% include "monoid/" ~ formula

// `select` takes no struct.
fn either(no: State, yes: State, is_yes: bool) -> State {
    if is_yes {
        return yes;
    }
    return no;
}
