// One result from its inputs, which are named a, b and c.

//% if formula == "copy"
fn apply(a: Acc) -> Acc { return a; }
//% elif formula == "add"
fn apply(a: Acc, b: Acc) -> Acc {
    let alpha = from_words(params.alpha_low, params.alpha_high);
    let beta = from_words(params.beta_low, params.beta_high);
    return times_plus(beta, b, times(alpha, a));
}
//% elif formula == "mul"
fn apply(a: Acc, b: Acc) -> Acc { return times(a, b); }
//% elif formula == "lerp"
fn apply(a: Acc, b: Acc, c: Acc) -> Acc {
    let from_nearer_end = select(b - (b - a) * (1f - c), a + c * (b - a), c < 0.5f);
    let has_infinite_end = magnitude_bits(a) == INFINITY_BITS || magnitude_bits(b) == INFINITY_BITS;
    let between = select(from_nearer_end, (1f - c) * a + c * b, has_infinite_end);
    return select(select(between, b, bitcast<u32>(c) == 0x3f800000u), a, magnitude_bits(c) == 0u);
}
//% endif

alias Run = array<Acc, RUN>;

fn apply_to_run({% for name in ["a", "b", "c"][:INPUTS] %}{{ name }}: Run, {% endfor %}) -> Run {
    return array(
//% for i in range(RUN)
        apply({% for name in ["a", "b", "c"][:INPUTS] %}{{ name }}[{{ i }}], {% endfor %}),
//% endfor
    );
}
