// The carry of a running sum of floats, which is MONOTONE: with terms of one sign it never moves against that sign,
// and a zero leaves it as it was.
//
// A line is a tree of stretches. Each result is summed from the inside out: the running sum of its smallest stretch,
// plus what comes before that in the next larger one, and so on up to the chunk. A stretch's last result is then
// exactly what the next one starts from, and each step is monotone because rounding is. The tree also keeps every
// chain of additions short, which bounds the drift.

// What comes before a step of a chunk. Each sum is held plain and shrunk, for the two attempts.
struct Carry {
    // Steps gather in `near`, which joins `far` once in 16.
    near: vec2<f32>,
    far: vec2<f32>,
    before_chunk: vec2<f32>,
    breaks: u32,
    // The chunk's start plus its total, and the next chunk's start, as bits.
    ends: vec2<u32>,
}

struct StepTotal {
    sums: vec2<f32>,
    breaks: u32,
}

fn carry_from(words: Words) -> Carry {
    return Carry(vec2(0f), vec2(0f), vec2(from_bits(words[0]), from_bits(words[1])), 0u, vec2(words[2], words[3]));
}

fn both_sums(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> { return vec2(combine(a.x, b.x), combine(a.y, b.y)); }
fn this_attempt(sums: vec2<f32>) -> f32 { return select(sums.x, sums.y, is_retry); }

// `step`, with what this attempt has found for its `total`.
fn noted(step: StepTotal, total: Part) -> StepTotal {
    let sum = state_of(total);
    watch(sum);
    return StepTotal(vec2(select(sum, step.sums.x, is_retry), select(mul_f32(sum, SHRINK), sum, is_retry)), breaks_of(total));
}

fn take_in(carry: Carry, number: u32, step: StepTotal) -> Carry {
    let goes_on = step.breaks == 0u;
    let near = both_sums(select(vec2(0f), carry.near, goes_on), step.sums);
    let far = select(vec2(0f), carry.far, goes_on);
    let is_full = number % 16u == 15u;
    let before_chunk = select(vec2(0f), carry.before_chunk, goes_on);
    return Carry(select(near, vec2(0f), is_full), select(far, both_sums(far, near), is_full), before_chunk, carry.breaks | step.breaks, carry.ends);
}

fn chunk_total(carry: Carry) -> Words {
    let sums = both_sums(carry.far, carry.near);
    return Words(bits_of(sums.x), bits_of(sums.y), 0u, carry.breaks);
}

// With terms of one sign, a chunk's two ends differ by far fewer ulp than this. A wider gap comes from cancellation, NaN
// or an infinity, and closing it could take a result out of its error bound.
const MAX_GAP = 64u;

// The chunks' starts come from a scan of their totals, in which a chunk's end is not its start plus its total. So a
// result that lies between those two is given the next chunk's start.
fn is_between_ends(sum: f32, carry: Carry) -> bool {
    let lowest = min(carry.ends.x, carry.ends.y);
    let gap = max(carry.ends.x, carry.ends.y) - lowest;
    return bits_of(sum) - lowest < select(0u, gap + 1u, gap <= MAX_GAP);
}

// The line's running sum, from `part`, which is that of the step. A caller may know that it is not `near_end`.
fn carried(carry: Carry, part: Part, near_end: bool) -> f32 {
    var sum = combine(this_attempt(carry.far), combine(this_attempt(carry.near), state_of(part)));
//% if has_start
    // Leading zeros keep the chunk's start.
    let has_terms = sum != 0f;
    sum = combine(this_attempt(carry.before_chunk), sum);
    sum = replaced(sum, near_end & has_terms & is_between_ends(sum, carry), carry.ends.y);
//% endif
    return either(sum, state_of(part), breaks_of(part) != 0u);
}

//% if DOWNSWEEP and MERGES
// The scan of the chunks' totals leaves each one what `carry_from` reads. `first` is what the first attempt stored.
fn chunk_start(start: f32, total: Part, next: f32, at: u32) -> Words {
    watch(start);
    if is_retry {
        let first = dst_vector(at, 1u);
        return Words(first[0], bits_of(start), first[2], first[3]);
    }
    let end = either(combine(start, state_of(total)), state_of(total), breaks_of(total) != 0u);
    return Words(bits_of(start), bits_of(mul_f32(start, SHRINK)), bits_of(end), bits_of(next));
}
//% elif DOWNSWEEP
// What a retry stores, given what the first attempt did.
fn retried(first: dst_Values, sums: dst_Values) -> dst_Values {
    return array({% for j in range(LANES) %}replaced(first[{{ j }}], is_finite_f32(first[{{ j }}]) == 0u, bits_of(finish(sums[{{ j }}]))), {% endfor %});
}

fn watch_all(sums: dst_Values) {
//% for j in range(LANES)
    watch(sums[{{ j }}]);
//% endfor
}
//% endif
