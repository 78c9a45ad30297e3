// The elements of a scan, and the `Partial` that stands for any run of them within a tile.
// INPUTS: how many operands follow the output in `Offsets`.
// SEGMENTS: it is a segmented scan, whose last input holds the head flags.
// HEADS_LAST: it is also reversed, and so meets each segment's head as that segment's last element.
// SUMS_IN_U32: a tile of 8- or 16-bit integers is summed in 32 bits, and only the carry has 64.
//% include "monoid/monoid"

//% if SEGMENTS
// `flag` is nonzero if the run has a head flag, and `state` then covers only the run's last segment.
struct Partial {
    state: State,
    flag: u32,
}

const EMPTY = Partial(IDENTITY, 0u);

fn scan_op(a: Partial, b: Partial) -> Partial { return Partial(combine(select_state(a.state, IDENTITY, b.flag != 0u), b.state), a.flag | b.flag); }
fn renormalised_partial(partial: Partial) -> Partial { return Partial(renormalised(partial.state), partial.flag); }
fn state_of(partial: Partial) -> State { return partial.state; }
fn flag_of(partial: Partial) -> u32 { return partial.flag; }
fn unpack_partial(words: Words) -> Partial { return Partial(unpack(words), words[WORDS - 1u]); }

fn select_partial(no: Partial, yes: Partial, is_yes: bool) -> Partial {
    return Partial(select_state(no.state, yes.state, is_yes), select(no.flag, yes.flag, is_yes));
}

fn pack_partial(partial: Partial) -> Words {
    var words = pack(partial.state);
    words[WORDS - 1u] = partial.flag;
    return words;
}
//% elif SUMS_IN_U32
alias Partial = u32;
const EMPTY = 0u;

fn scan_op(a: Partial, b: Partial) -> Partial { return a + b; }
fn renormalised_partial(partial: Partial) -> Partial { return partial; }
fn select_partial(no: Partial, yes: Partial, is_yes: bool) -> Partial { return select(no, yes, is_yes); }
//% else
alias Partial = State;
const EMPTY = IDENTITY;

fn scan_op(a: Partial, b: Partial) -> Partial { return combine(a, b); }
fn renormalised_partial(partial: Partial) -> Partial { return renormalised(partial); }
fn state_of(partial: Partial) -> State { return partial; }
fn flag_of(partial: Partial) -> u32 { return 0u; }
fn unpack_partial(words: Words) -> Partial { return unpack(words); }
fn select_partial(no: Partial, yes: Partial, is_yes: bool) -> Partial { return select_state(no, yes, is_yes); }
fn pack_partial(partial: Partial) -> Words { return pack(partial); }
//% endif

// One vector of each input.
struct Fetched {
//% for i in range(INPUTS)
    x{{ i }}: x{{ i }}_Fetched,
//% endfor
}

fn fetch(at: Offsets, strides: Offsets) -> Fetched {
    return Fetched({% for i in range(INPUTS) %}x{{ i }}_fetch(at{{ pick[i + 1] }}, strides{{ pick[i + 1] }}), {% endfor %});
}

fn partials_of(fetched: Fetched) -> array<Partial, LANES> {
//% for i in range(INPUTS)
    let x{{ i }} = x{{ i }}_values(fetched.x{{ i }});
//% endfor
    return array(
//% for j in range(LANES)
//% set lifted = "lift(x0[" ~ j ~ "]" ~ (", x1[" ~ j ~ "])" if MONOID == "linear" else ")")
//% if MERGES
        unpack_partial(x0),
//% elif SEGMENTS
        Partial({{ lifted }}, x{{ INPUTS - 1 }}[{{ j }}]),
//% else
        {{ lifted }}{{ ".x" if SUMS_IN_U32 }},
//% endif
//% endfor
    );
}

// The prefix of the next element, given this element's.
fn accumulate(prefix: Partial, element: Partial) -> Partial {
//% if HEADS_LAST
    return Partial(select_state(combine(prefix.state, element.state), IDENTITY, element.flag != 0u), prefix.flag | element.flag);
//% else
    return scan_op(prefix, element);
//% endif
}

// This element's own output, inclusive or exclusive, given its prefix.
fn output_of(prefix: Partial, element: Partial) -> Partial {
//% if HEADS_LAST
    return select_partial(scan_op(prefix, Partial(element.state, 0u)), prefix, params.exclusive != 0u);
//% elif SEGMENTS and not MERGES
    let own_segment = Partial(select_state(prefix.state, IDENTITY, element.flag != 0u), prefix.flag | element.flag);
    return select_partial(scan_op(prefix, element), own_segment, params.exclusive != 0u);
//% else
    return select_partial(scan_op(prefix, element), prefix, params.exclusive != 0u);
//% endif
}

//% if DOWNSWEEP and not (MONOTONE or SUMS_IN_U32)
fn results_of(outputs: array<Partial, LANES>) -> dst_Values {
//% if MERGES
    return pack_partial(outputs[0]);
//% else
    return array({% for j in range(LANES) %}finish(state_of(outputs[{{ j }}])), {% endfor %});
//% endif
}
//% endif
