// A line's chunks, and the carry from one step of a chunk to the next. The first axis is the line's own, and the rest
// count lines. A line is cut into `params.chunks` of `params.chunk_len`.
// HAS_TOTALS: the operand `totals` has a state for each chunk, and follows the inputs in `Offsets`.
// DOWNSWEEP: the kernel scans each chunk, from its entry in any `totals`. Otherwise it is the upsweep, which writes those.
//% include "scan/partial"

//% set has_carry_in = HAS_TOTALS and DOWNSWEEP
//% if MONOTONE
//% include "scan/sum_carry"
//% else
alias Carry = {{ "State" if SUMS_IN_U32 else "Partial" }};
alias StepTotal = Partial;

fn with_attempt(step: StepTotal, total: Partial) -> StepTotal { return total; }
//% if SUMS_IN_U32
fn advanced(carry: Carry, number: u32, step: StepTotal) -> Carry { return combine(carry, widened(step)); }
fn unpack_carry(words: Words) -> Carry { return unpack(words); }
fn pack_carry(carry: Carry) -> Words { return pack(carry); }
//% else
fn advanced(carry: Carry, number: u32, step: StepTotal) -> Carry { return renormalised_partial(scan_op(carry, step)); }
fn unpack_carry(words: Words) -> Carry { return unpack_partial(words); }
fn pack_carry(carry: Carry) -> Words { return pack_partial(carry); }
//% endif
//% endif

fn line_strides() -> Offsets { return params.axes[0].strides; }
fn line_origin(line: u32) -> Offsets { return offsets_along(Offsets(), line, 1u, params.rank); }

struct Chunk {
    // Where it begins in the output and the inputs, and where its total lies.
    at: Offsets,
    total_at: u32,
    len: u32,
}

// The `nth` chunk to be launched. The downsweep starts from the last, which the upsweep has just left in the cache.
fn chunk_number(nth: u32) -> u32 { return {{ "params.chunks - 1u - nth" if DOWNSWEEP else "nth" }}; }

fn chunk_len(nth: u32) -> u32 { return min(params.chunk_len, params.len - chunk_number(nth) * params.chunk_len); }

fn chunk_of(line: u32, nth: u32) -> Chunk {
    let chunk = chunk_number(nth);
    let at = line_origin(line);
    let total_at = {{ "moved(at, chunk, line_strides())" ~ pick[INPUTS + 1] if HAS_TOTALS else "0u" }};
    return Chunk(moved(at, chunk * params.chunk_len, line_strides()), total_at, chunk_len(nth));
}

fn carry_in(total_at: u32) -> Carry {
    return {{ "unpack_carry(totals_vector(total_at, 1u))" if has_carry_in else "unpack_carry(Words())" if MONOTONE else "IDENTITY" if SUMS_IN_U32 else "EMPTY" }};
}

//% if not DOWNSWEEP
fn write_total(total_at: u32, carry: Carry) { totals_store_vector(total_at, 1u, pack_carry(carry)); }
//% endif
