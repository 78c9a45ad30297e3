// Sums of integers. The rules "any" and "all" count true values.
//% from "monoid/words" import words_of
alias State = Acc;
const IDENTITY = ZERO;

fn lift(value: Acc) -> State { return value; }
fn combine(a: State, b: State) -> State { return plus(a, b); }
fn pack(state: State) -> Words { return {{ words_of("state") }}; }
fn unpack(words: Words) -> State { return from_words(words[0], words[min(1u, WORDS - 1u)]); }

fn finish(state: State) -> Acc {
//% if RULE == "any"
    return vec2(u32(any(state != ZERO)), 0u);
//% elif RULE == "all"
    return vec2(u32(all(state == vec2(params.count_low, params.count_high))), 0u);
//% else
    return state;
//% endif
}

// Sign-extends a 32-bit sum. Up to 2^15 integers of 8 or 16 bits are summed so, at half the arithmetic and memory.
fn widened(sum: u32) -> State { return from_words(sum, bitcast<u32>(bitcast<i32>(sum) >> 31u)); }

// The top bit of each byte that is not zero.
fn nonzero_bytes(word: u32) -> u32 { return (((word & 0x7f7f7f7fu) + 0x7f7f7f7fu) | word) & 0x80808080u; }
