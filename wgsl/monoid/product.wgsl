// Products. Integers wrap. Floats carry a separate exponent, so only the final result can overflow or underflow.
//% from "monoid/words" import padded, words_of
//% if accumulator == "f32"
//% include "monoid/unbounded"
alias State = Unbounded;
const IDENTITY = UNBOUNDED_ONE;

fn lift(value: f32) -> State { return unbounded(value); }
fn combine(a: State, b: State) -> State { return unbounded_product(a, b); }
fn renormalised(state: State) -> State { return rescaled(state); }
fn finish(state: State) -> f32 { return bounded(state); }
fn unpack(words: Words) -> State { return stored_unbounded(vec3(words[0], words[1], words[2]), 1f); }

fn pack(state: State) -> Words {
    let words = unbounded_words(state, 1f);
    return {{ padded(["words.x", "words.y", "words.z"]) }};
}
//% else
alias State = Acc;
const IDENTITY = ONE;

fn lift(value: Acc) -> State { return value; }
fn combine(a: State, b: State) -> State { return times(a, b); }
fn finish(state: State) -> Acc { return state; }
fn pack(state: State) -> Words { return {{ words_of("(state ^ ONE)") }}; }
fn unpack(words: Words) -> State { return from_words(words[0], words[min(1u, WORDS - 1u)]) ^ ONE; }
//% endif
