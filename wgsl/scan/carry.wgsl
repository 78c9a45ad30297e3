// The running total between tiles.
// The first axis is the line's own, and the rest count lines. A line is cut into `params.chunks` of
// `params.chunk_len`. The operand `totals` has a state for each chunk, and follows the inputs in `Offsets`.
//% include "scan/part"

//% if DRIFTS
// A long chain of float additions drifts, and fast math rules out compensation. So tiles gather in
// `near`, which joins `far` once in 16, and what came before the chunk is added last.
struct Carry {
    near: Total,
    far: Total,
    before: Total,
}

fn carry_from(before: Total) -> Carry { return Carry(NOTHING, NOTHING, before); }
fn carried(carry: Carry) -> Total { return then(carry.before, then(carry.far, carry.near)); }

fn take_in(carry: Carry, tile: u32, total: Total) -> Carry {
    let near = then(carry.near, total);
    let is_full = tile % 16u == 15u;
    return Carry(either_total(near, NOTHING, is_full), either_total(carry.far, then(carry.far, near), is_full), carry.before);
}
//% else
alias Carry = Total;

fn carry_from(before: Total) -> Carry { return before; }
fn carried(carry: Carry) -> Total { return carry; }
fn take_in(carry: Carry, tile: u32, total: Total) -> Carry { return settled_total(then(carry, total)); }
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
fn chunk_number(turn: u32) -> u32 { return {{ "params.chunks - 1u - turn" if dst is defined else "turn" }}; }

fn chunk_len(turn: u32) -> u32 { return min(params.chunk_len, params.len - chunk_number(turn) * params.chunk_len); }

fn chunk_of(line: u32, turn: u32) -> Chunk {
    let chunk = chunk_number(turn);
    let at = line_origin(line);
    let total_at = {{ "moved(at, chunk, line_strides())" ~ pick[INPUTS + 1] if totals is defined else "0u" }};
    return Chunk(moved(at, chunk * params.chunk_len, line_strides()), total_at, chunk_len(turn));
}

fn first_carry(total_at: u32) -> Carry {
    return carry_from({{ "stored_total(totals_vector(total_at, 1u))" if totals is defined and dst is defined else "NOTHING" }});
}

//% if dst is not defined
fn write_total(total_at: u32, carry: Carry) { totals_store_vector(total_at, 1u, total_words(carried(carry))); }
//% endif
