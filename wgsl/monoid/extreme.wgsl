// The largest or the smallest value. NaN wins, and -0 is below 0.
//% from "monoid/words" import words_of
//% include "monoid/keys"
alias State = Key;
const IDENTITY = Key();

fn lift(value: Acc) -> State { return key_of(value); }
fn combine(a: State, b: State) -> State { return larger(a, b); }
fn finish(state: State) -> Acc { return value_of(state); }
fn pack(state: State) -> Words { return {{ words_of("state") }}; }
fn unpack(words: Words) -> State { return stored_key(words); }
