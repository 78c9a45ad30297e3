// The scan's operation, and the running value between tiles.
// The axes count lines. A line is cut into `params.chunks` of `params.chunk_len`; the operand
// `totals` has a value for each chunk, at operand z.

const IDENTITY = {{ "ZERO" if formula == "sum" else "ONE" }};

fn combine(a: Acc, b: Acc) -> Acc { return {{ "plus" if formula == "sum" else "times" }}(a, b); }

// A long chain of float additions drifts, and fast math rules out compensation. So tiles gather in
// `near`, which joins `far` once in 16, and what came before the chunk is added last.
struct Carry {
    near: Acc,
    far: Acc,
    before: Acc,
}

fn carried(carry: Carry) -> Acc { return combine(carry.before, combine(carry.far, carry.near)); }

fn take_in(carry: Carry, tile: u32, total: Acc) -> Carry {
    let near = combine(carry.near, total);
    let is_full = tile % 16u == 15u;
    return Carry(select(near, IDENTITY, is_full), select(carry.far, combine(carry.far, near), is_full), carry.before);
}

struct Chunk {
    // Where it begins in dst and src, and where its total lies.
    at: vec4<u32>,
    len: u32,
}

// The pass that scans goes from the last chunk, which the totals' pass has just left in the cache.
fn chunk_number(turn: u32) -> u32 { return {{ "params.chunks - 1u - turn" if dst is defined else "turn" }}; }

fn chunk_len(turn: u32) -> u32 { return min(params.chunk_len, params.len - chunk_number(turn) * params.chunk_len); }

fn chunk_of(line: u32, turn: u32) -> Chunk {
    let chunk = chunk_number(turn);
    let start = chunk * params.chunk_len;
    let within = vec4(start * params.dst_step, start * params.src_step, chunk * params.totals_step, 0u);
    return Chunk(offsets(line) + within, chunk_len(turn));
}

fn first_carry(chunk: Chunk) -> Carry {
    return Carry(IDENTITY, IDENTITY, {{ "totals_load(chunk.at.z)" if totals is defined and dst is defined else "IDENTITY" }});
}
