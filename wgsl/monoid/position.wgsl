// Argmax and argmin: the first index of the extreme value. NaN wins. Elements count from `params.first_index`.
//% from "common/tree" import tree
//% include "monoid/keys"

//% if MERGES
alias Index = vec2<u32>;

fn is_earlier(a: Index, b: Index) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }
fn finish(state: State) -> vec2<u32> { return state.index; }
fn unpack(words: Words) -> State { return State(stored_key(words), vec2(words[2], words[3])); }
//% else
alias Index = u32;

fn is_earlier(a: Index, b: Index) -> bool { return a < b; }

fn finish(state: State) -> vec2<u32> {
    let low = params.first_index_low + state.index;
    return vec2(low, params.first_index_high + u32(low < state.index));
}

fn thread_reduce(elements: Fragment) -> State {
    let keys = array({% for i in range(FRAGMENT) %}select(Key(), tying_key(elements[{{ i }}].value), elements[{{ i }}].is_valid), {% endfor %});
    let highest = {{ tree("larger", "keys", FRAGMENT) }};
    let best = {{ "min(highest, 2u * EXPONENT_BITS + 1u)" if accumulator == "f32" else "highest" }};
    var index = IDENTITY.index;
//% for i in range(FRAGMENT)
    index = select(index, min(index, elements[{{ i }}].index), elements[{{ i }}].is_valid & !beats(best, keys[{{ i }}]));
//% endfor
    return State(best, index);
}

fn tying_key(value: Acc) -> Key {
//% if accumulator == "f32"
    // The two zeros tie. NaNs of both signs land above infinity, where `thread_reduce` makes them tie too.
    return EXPONENT_BITS + magnitude_bits(value) * ((bitcast<u32>(bitcast<i32>(value) >> 31u) ^ params.flip) | 1u);
//% else
    return key_of(value);
//% endif
}
//% endif

struct State {
    key: Key,
    index: Index,
}

const IDENTITY = State(Key(), ~Index());

fn combine(a: State, b: State) -> State {
    let takes_b = beats(b.key, a.key) | (!beats(a.key, b.key) & is_earlier(b.index, a.index));
    return State(select(a.key, b.key, takes_b), select(a.index, b.index, takes_b));
}

fn pack(state: State) -> Words {
    let index = finish(state);
    return Words({{ "state.key.x, state.key.y" if accumulator == "u64" else "state.key, 0u" }}, index.x, index.y);
}
