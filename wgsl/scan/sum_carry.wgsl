// The carry of a MONOTONE prefix sum of floats: with terms of one sign the results never move against that sign, and a
// zero term repeats the result before it.
//
// A line is a tree of ranges: vectors, rakes, tiles and chunks. Each result is summed innermost first: its running sum
// within its vector, plus that vector's prefix within the next larger range, and so on up. A range's last result is
// then exactly what the next range starts from, and each addition is monotone because rounding is. The tree also keeps
// every chain of additions short, which bounds the drift.

// The prefix of one step of a chunk. Each sum is held both plain and times 2^-64, for the two attempts.
struct Carry {
    // Steps are added to `near`, which is flushed into `far` after every 16.
    near: vec2<f32>,
    far: vec2<f32>,
    before_chunk: vec2<f32>,
    flag: u32,
    // Two roundings of the chunk's end, as bits: its start plus its total, and the next chunk's start.
    ends: vec2<u32>,
}

struct StepTotal {
    sums: vec2<f32>,
    flag: u32,
}

fn unpack_carry(words: Words) -> Carry {
    return Carry(vec2(0f), vec2(0f), vec2(from_bits(words[0]), from_bits(words[1])), 0u, vec2(words[2], words[3]));
}

fn both_sums(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> { return vec2(combine(a.x, b.x), combine(a.y, b.y)); }
fn this_attempt(sums: vec2<f32>) -> f32 { return select(sums.x, sums.y, is_retry); }

// Records in `step` the `total` that this attempt has found.
fn with_attempt(step: StepTotal, total: Partial) -> StepTotal {
    let sum = state_of(total);
    watch(sum);
    return StepTotal(vec2(select(sum, step.sums.x, is_retry), select(mul_f32(sum, SHRINK), sum, is_retry)), flag_of(total));
}

fn advanced(carry: Carry, number: u32, step: StepTotal) -> Carry {
    let is_same_segment = step.flag == 0u;
    let near = both_sums(select(vec2(0f), carry.near, is_same_segment), step.sums);
    let far = select(vec2(0f), carry.far, is_same_segment);
    let is_full = number % 16u == 15u;
    let before_chunk = select(vec2(0f), carry.before_chunk, is_same_segment);
    return Carry(select(near, vec2(0f), is_full), select(far, both_sums(far, near), is_full), before_chunk, carry.flag | step.flag, carry.ends);
}

fn pack_carry(carry: Carry) -> Words {
    let sums = both_sums(carry.far, carry.near);
    return Words(bits_of(sums.x), bits_of(sums.y), 0u, carry.flag);
}

// With terms of one sign, a chunk's two ends differ by far fewer ulp than this. A wider gap comes from cancellation, NaN
// or an infinity, and closing it could take a result out of its error bound.
const MAX_GAP = 64u;

// The chunks' starts come from a scan of their totals, which rounds differently from a start plus a total. To stay
// monotone across chunks, a result that lies between those two ends is replaced by the next chunk's start.
fn is_between_ends(sum: f32, carry: Carry) -> bool {
    let lowest = min(carry.ends.x, carry.ends.y);
    let gap = max(carry.ends.x, carry.ends.y) - lowest;
    return bits_of(sum) - lowest < select(0u, gap + 1u, gap <= MAX_GAP);
}

// An element's result, from its running sum within the step. `near_end` is false if it cannot lie between the ends.
fn plus_carry(carry: Carry, partial: Partial, near_end: bool) -> f32 {
    var sum = combine(this_attempt(carry.far), combine(this_attempt(carry.near), state_of(partial)));
//% if has_carry_in
    // Leading zeros keep the chunk's start.
    let has_terms = sum != 0f;
    sum = combine(this_attempt(carry.before_chunk), sum);
    sum = replaced(sum, near_end & has_terms & is_between_ends(sum, carry), carry.ends.y);
//% endif
    return select_state(sum, state_of(partial), flag_of(partial) != 0u);
}

//% if DOWNSWEEP and MERGES
// What the scan of the chunks' totals stores for `unpack_carry`. A retry replaces only the scaled start.
fn chunk_start(start: f32, total: Partial, next: f32, at: u32) -> Words {
    watch(start);
    if is_retry {
        let first = dst_vector(at, 1u);
        return Words(first[0], bits_of(start), first[2], first[3]);
    }
    let end = select_state(combine(start, state_of(total)), state_of(total), flag_of(total) != 0u);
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
