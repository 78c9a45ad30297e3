// The running total between tiles.
// The first axis is the line's own, and the rest count lines. A line is cut into `params.chunks` of
// `params.chunk_len`. The operand `totals` has a state for each chunk, and follows the inputs in `Offsets`.
//% include "scan/part"

//% set has_start = HAS_TOTALS and DOWNSWEEP
//% if MONOTONE
//% include "scan/sum_carry"
//% else
alias Carry = Total;
alias StepTotal = Total;

fn carry_from(words: Words) -> Carry { return stored_total(words); }
fn noted(step: StepTotal, total: Part) -> StepTotal { return total_of(total); }
fn take_in(carry: Carry, number: u32, step: StepTotal) -> Carry { return settled_total(then(carry, step)); }
fn chunk_total(carry: Carry) -> Words { return total_words(carry); }
//% endif

fn line_strides() -> Offsets { return params.axes[0].strides; }
fn line_origin(line: u32) -> Offsets { return offsets_along(Offsets(), line, 1u, params.rank); }

struct Chunk {
    // Where it begins in the output and the inputs, and where its total lies.
    at: Offsets,
    total_at: u32,
    len: u32,
}

// The pass that scans goes from the last chunk, which the totals' pass has just left in the cache.
fn chunk_number(turn: u32) -> u32 { return {{ "params.chunks - 1u - turn" if DOWNSWEEP else "turn" }}; }

fn chunk_len(turn: u32) -> u32 { return min(params.chunk_len, params.len - chunk_number(turn) * params.chunk_len); }

fn chunk_of(line: u32, turn: u32) -> Chunk {
    let chunk = chunk_number(turn);
    let at = line_origin(line);
    let total_at = {{ "moved(at, chunk, line_strides())" ~ pick[INPUTS + 1] if HAS_TOTALS else "0u" }};
    return Chunk(moved(at, chunk * params.chunk_len, line_strides()), total_at, chunk_len(turn));
}

fn first_carry(total_at: u32) -> Carry {
    return {{ "carry_from(totals_vector(total_at, 1u))" if has_start else "carry_from(Words())" if MONOTONE else "NOTHING" }};
}

//% if not DOWNSWEEP
fn write_total(total_at: u32, carry: Carry) { totals_store_vector(total_at, 1u, chunk_total(carry)); }
//% endif
