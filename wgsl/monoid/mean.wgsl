// The sum, and beside it the sum of 2^-64 times each value, which serves where the first has overflowed.
alias State = vec2<f32>;
const IDENTITY = vec2(0f);
const SHRINK = 0x1p-64f;

fn lift(value: f32) -> State { return vec2(value, mul_f32(value, SHRINK)); }
fn combine(a: State, b: State) -> State { return a + b; }
fn pack(state: State) -> Words { return Words(bits_of(state.x), bits_of(state.y)); }
fn unpack(words: Words) -> State { return vec2(from_bits(words[0]), from_bits(words[1])); }

fn finish(state: State) -> f32 {
    let overflowed = is_finite_f32(state.x) == 0u;
    return div_f32(replaced(state.x, overflowed, bits_of(state.y)), from_bits(params.divisor) * select(1f, SHRINK, overflowed));
}
