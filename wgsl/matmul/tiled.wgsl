// The register-tiled kernel, which runs everywhere and takes any strides and dtypes.
// A workgroup takes TILE_M x TILE_N results, TILE_K terms a step. A thread takes SHARE_M x SHARE_N
// of them, as quads spread evenly over the tile. Operands are read in vectors of 4 along their side.
// Those that are aligned along K are read along it instead, in blocks of 4 x 4 that a thread transposes. The host
// then guarantees elements of 4 bytes, and a whole number of blocks for each thread.
//% include "common/prelude"
//% include "matmul/block"

const THREADS_DOWN = TILE_M / SHARE_M;
const THREADS_ACROSS = TILE_N / SHARE_N;

//% for o, side in [(a, TILE_M), (b, TILE_N)]
//% set x = o.name
//% set quads = side // 4 * TILE_K
//% set reads = (quads + THREADS - 1) // THREADS
//% set transposes = o.lane_axis == 1 and o.fetch == "aligned"
// A row for each k. Where threads run along K, one quad of padding spreads them over the banks.
const {{ x }}_PITCH = {{ side // 4 + o.lane_axis }}u;
var<workgroup> {{ x }}_tile: array<Quad, STAGES * TILE_K * {{ x }}_PITCH>;

// Where term k begins in a stage. Terms that are stored at once are neighbours, and so share no bank.
fn {{ x }}_row(k: u32) -> u32 { return {{ "(k % 4u * (TILE_K / 4u) + k / 4u)" if transposes else "k" }} * {{ x }}_PITCH; }

// The place along the side, and the k, of a thread's quad. Neighbouring threads follow the operand's memory.
fn {{ x }}_place(thread: u32, quad: u32) -> vec2<u32> {
    let index = thread + {{ "quad / 4u" if transposes else "quad" }} * THREADS;
//% if transposes
    return vec2(index / (TILE_K / 4u), index % (TILE_K / 4u) * 4u + quad % 4u);
//% elif o.lane_axis == 1
    return vec2(index / TILE_K, index % TILE_K);
//% else
    return vec2(index % {{ side // 4 }}u, index / {{ side // 4 }}u);
//% endif
}

alias {{ x }}_Step = array<{{ x }}_Fetched, {{ reads }}>;

fn {{ x }}_step(corner: u32, thread: u32) -> {{ x }}_Step {
    let strides = vec2(4u * params.{{ x }}_side, params.{{ x }}_depth);
    return array(
//% for i in range(reads)
//% if transposes
        {{ x }}_fetch(corner + dot({{ x }}_place(thread, {{ i // 4 * 4 }}u), strides) + {{ i % 4 }}u * params.{{ x }}_side, 1u),
//% else
        {{ x }}_fetch(corner + dot({{ x }}_place(thread, {{ i }}u), strides), params.{{ x }}_side),
//% endif
//% endfor
    );
}

// Zeroes all but a step's first `terms`.
fn {{ x }}_first_terms(fetched: {{ x }}_Step, terms: u32, thread: u32) -> {{ x }}_Step {
    var kept = {{ x }}_Step();
//% for i in range(reads)
    if {{ x }}_place(thread, {{ i }}u).y < terms {
//% if transposes
        {% for line in range(i // 4 * 4, i // 4 * 4 + 4) %}kept[{{ line }}][{{ i % 4 }}] = fetched[{{ line }}][{{ i % 4 }}]; {% endfor %}
//% else
        kept[{{ i }}] = fetched[{{ i }}];
//% endif
    }
//% endfor
    return kept;
}

fn {{ x }}_stage(fetched: {{ x }}_Step, slot: u32, thread: u32) {
//% for i in range(reads)
    if {{ "true" if (i + 1) * THREADS <= quads else "thread < " ~ (quads - i * THREADS) ~ "u" }} {
        let place = {{ x }}_place(thread, {{ i }}u);
//% if transposes
        let values = {{ x }}_values(array({% for line in range(i // 4 * 4, i // 4 * 4 + 4) %}fetched[{{ line }}][{{ i % 4 }}], {% endfor %}));
//% else
        let values = {{ x }}_values(fetched[{{ i }}]);
//% endif
        {{ x }}_tile[slot * TILE_K * {{ x }}_PITCH + {{ x }}_row(place.y) + place.x] = Quad(values[0], values[1], values[2], values[3]);
    }
//% endfor
}
//% endfor

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
    let block = block_of(group, 8u);
    let first_row = block.row * TILE_M;
    let first_col = block.col * TILE_N;
//% if misfits is defined
    if misfits_word(params.misfits_origin + group) == 0u {
        return;
    }
//% endif
    // 32 neighbouring threads form a patch of 4 x 8, which reads the fewest distinct quads.
    let down = thread / (4u * THREADS_ACROSS) * 4u + thread / 8u % 4u;
    let across = thread / 32u % (THREADS_ACROSS / 8u) * 8u + thread % 8u;

//% for m in range(SHARE_M)
    {% for n in range(SHARE_N // 4) %}var sums{{ m }}_{{ n }} = Quad(); {% endfor %}
//% endfor
//% include "matmul/first_steps"
    for (var first = 0u; first < block.depth; first += AHEAD * TILE_K) {
//% for ahead in range(AHEAD)
    {
//% include "matmul/steps"
        for (var turn = 0u; turn < TILE_K; turn += UNROLL) {
            let a_first = slot * TILE_K * a_PITCH + down;
            let b_first = slot * TILE_K * b_PITCH + across;
//% for u in range(UNROLL)
//% for m in range(SHARE_M // 4)
            let a{{ u }}_{{ m }} = a_tile[a_first + a_row(turn + {{ u }}u) + {{ m }}u * THREADS_DOWN];
//% endfor
//% for n in range(SHARE_N // 4)
            let b{{ u }}_{{ n }} = b_tile[b_first + b_row(turn + {{ u }}u) + {{ n }}u * THREADS_ACROSS];
//% endfor
//% for m in range(SHARE_M)
//% for n in range(SHARE_N // 4)
            sums{{ m }}_{{ n }} = quad_times_plus(a{{ u }}_{{ m // 4 }}[{{ m % 4 }}], b{{ u }}_{{ n }}, sums{{ m }}_{{ n }});
//% endfor
//% endfor
//% endfor
        }
    }
//% endfor
    }

//% for m in range(SHARE_M)
//% for n in range(SHARE_N // 4)
    emit(
        block,
        first_row + 4u * (down + {{ m // 4 }}u * THREADS_DOWN) + {{ m % 4 }}u,
        first_col + 4u * (across + {{ n }}u * THREADS_ACROSS),
        1u,
        array({% for j in range(4) %}sums{{ m }}_{{ n }}[{{ j }}], {% endfor %}),
    );
//% endfor
//% endfor
}
