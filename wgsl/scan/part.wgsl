// What a scan joins. A `Total` stands for any stretch of a line, and a `Part` for one within a tile.
//% include "monoid/monoid"
//% include "scan/inputs"

//% if SEGMENTS
// The state since the stretch's last break between segments, if it has one.
struct Total {
    state: State,
    breaks: u32,
}

const NOTHING = Total(IDENTITY, 0u);

fn then(a: Total, b: Total) -> Total { return Total(combine(either(a.state, IDENTITY, b.breaks != 0u), b.state), a.breaks | b.breaks); }
fn settled_total(total: Total) -> Total { return Total(settled(total.state), total.breaks); }
fn state_of(total: Total) -> State { return total.state; }
fn breaks_of(total: Total) -> u32 { return total.breaks; }
fn stored_total(words: Words) -> Total { return Total(unpack(words), words[WORDS - 1u]); }

fn either_total(no: Total, yes: Total, is_yes: bool) -> Total {
    return Total(either(no.state, yes.state, is_yes), select(no.breaks, yes.breaks, is_yes));
}

fn total_words(total: Total) -> Words {
    var words = pack(total.state);
    words[WORDS - 1u] = total.breaks;
    return words;
}
//% else
alias Total = State;
const NOTHING = IDENTITY;

fn then(a: Total, b: Total) -> Total { return combine(a, b); }
fn settled_total(total: Total) -> Total { return settled(total); }
fn state_of(total: Total) -> State { return total; }
fn breaks_of(total: Total) -> u32 { return 0u; }
fn stored_total(words: Words) -> Total { return unpack(words); }
fn either_total(no: Total, yes: Total, is_yes: bool) -> Total { return either(no, yes, is_yes); }
fn total_words(total: Total) -> Words { return pack(total); }
//% endif

//% if SUMS_IN_U32
alias Part = u32;
const NO_PART = 0u;

fn join(a: Part, b: Part) -> Part { return a + b; }
fn either_part(no: Part, yes: Part, is_yes: bool) -> Part { return select(no, yes, is_yes); }
fn settled_part(part: Part) -> Part { return part; }
fn total_of(part: Part) -> Total { return widened(part); }
//% else
alias Part = Total;
const NO_PART = NOTHING;

fn join(a: Part, b: Part) -> Part { return then(a, b); }
fn either_part(no: Part, yes: Part, is_yes: bool) -> Part { return either_total(no, yes, is_yes); }
fn settled_part(part: Part) -> Part { return settled_total(part); }
fn total_of(part: Part) -> Total { return part; }
//% endif

// Each element alone. With SEGMENTS the last input marks their starts.
fn parts_in(fetched: Fetched) -> array<Part, LANES> {
//% for i in range(INPUTS)
    let x{{ i }} = x{{ i }}_values(fetched.x{{ i }});
//% endfor
    return array(
//% for j in range(LANES)
//% set lifted = "lift(x0[" ~ j ~ "]" ~ (", x1[" ~ j ~ "])" if MONOID == "linear" else ")")
//% if MERGES
        stored_total(x0),
//% elif SEGMENTS
        Total({{ lifted }}, x{{ INPUTS - 1 }}[{{ j }}]),
//% else
        {{ lifted }}{{ ".x" if SUMS_IN_U32 }},
//% endif
//% endfor
    );
}

// `before` and then `element`, as later elements see them. A reverse scan meets a segment's start last, so
// with BREAKS_AFTER the break comes after the element.
fn passed(before: Part, element: Part) -> Part {
//% if BREAKS_AFTER
    return Total(either(combine(before.state, element.state), IDENTITY, element.breaks != 0u), before.breaks | element.breaks);
//% else
    return join(before, element);
//% endif
}

// The same, as the element's own result sees them.
fn counted(before: Part, element: Part) -> Part {
//% if BREAKS_AFTER
    return either_part(join(before, Total(element.state, 0u)), before, params.exclusive != 0u);
//% elif SEGMENTS and not MERGES
    let own_segment = Total(either(before.state, IDENTITY, element.breaks != 0u), before.breaks | element.breaks);
    return either_part(join(before, element), own_segment, params.exclusive != 0u);
//% else
    return either_part(join(before, element), before, params.exclusive != 0u);
//% endif
}

//% if DOWNSWEEP and not MONOTONE
fn results_of(totals: array<Total, LANES>) -> dst_Values {
//% if MERGES
    return total_words(totals[0]);
//% else
    return array({% for j in range(LANES) %}finish(state_of(totals[{{ j }}])), {% endfor %});
//% endif
}
//% endif
