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
    // From 2^100 the ends are halved, or the way between them could overflow where the result does not.
    let larger = max(magnitude_bits(a), magnitude_bits(b));
    let is_huge = larger >= 0x71800000u;
    let scale = select(1f, 0.5f, is_huge);
    // Fast math would otherwise be free to subtract first and halve afterwards.
    let start = opaque(a * scale);
    let end = b * scale;
    let is_nearer_start = c < 0.5f;
    let scaled = fma(select(c - 1f, c, is_nearer_start), end - start, select(end, start, is_nearer_start));
    let between = select(scaled * select(1f, 2f, is_huge), (1f - c) * a + c * b, larger == INFINITY_BITS);
    return select(select(between, b, bitcast<u32>(c) == 0x3f800000u), a, magnitude_bits(c) == 0u);
}
//% endif

alias Vector = array<Acc, LANES>;

fn apply_to_vector({% for name in ["a", "b", "c"][:INPUTS] %}{{ name }}: Vector, {% endfor %}) -> Vector {
    return array(
//% for i in range(LANES)
        apply({% for name in ["a", "b", "c"][:INPUTS] %}{{ name }}[{{ i }}], {% endfor %}),
//% endfor
    );
}
