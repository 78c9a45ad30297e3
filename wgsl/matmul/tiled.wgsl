// The register-tiled kernel, which runs everywhere and takes any strides and dtypes.
// A workgroup takes TILE_M x TILE_N results, TILE_K terms a step. A thread takes SHARE_M x SHARE_N
// of them, as quads spread evenly over the tile. Operands are read in vectors of 4 along their side.
//% include "common/prelude"
//% include "matmul/block"

const THREADS_DOWN = TILE_M / SHARE_M;
const THREADS_ACROSS = TILE_N / SHARE_N;

//% for o, side in [(a, TILE_M), (b, TILE_N)]
//% set x = o.name
//% set quads = side // 4 * TILE_K
//% set reads = (quads + THREADS - 1) // THREADS
// A row for each k. Where threads run along K, one quad of padding spreads them over the banks.
const {{ x }}_PITCH = {{ side // 4 + o.lane_axis }}u;
var<workgroup> {{ x }}_tile: array<Quad, STAGES * TILE_K * {{ x }}_PITCH>;

// A quad's place along the side, and its k. Neighbouring threads follow the operand's memory.
fn {{ x }}_place(index: u32) -> vec2<u32> {
//% if o.lane_axis == 1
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
        {{ x }}_fetch(corner + dot({{ x }}_place(thread + {{ i * THREADS }}u), strides), params.{{ x }}_side),
//% endfor
    );
}

// Zeroes all but a step's first `terms`.
fn {{ x }}_first_terms(fetched: {{ x }}_Step, terms: u32, thread: u32) -> {{ x }}_Step {
    var kept = {{ x }}_Step();
//% for i in range(reads)
    if {{ x }}_place(thread + {{ i * THREADS }}u).y < terms {
        kept[{{ i }}] = fetched[{{ i }}];
    }
//% endfor
    return kept;
}

fn {{ x }}_stage(fetched: {{ x }}_Step, slot: u32, thread: u32) {
//% for i in range(reads)
    if {{ "true" if (i + 1) * THREADS <= quads else "thread < " ~ (quads - i * THREADS) ~ "u" }} {
        let place = {{ x }}_place(thread + {{ i * THREADS }}u);
        let values = {{ x }}_values(fetched[{{ i }}]);
        {{ x }}_tile[(slot * TILE_K + place.y) * {{ x }}_PITCH + place.x] = Quad(values[0], values[1], values[2], values[3]);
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
            let a_first = (slot * TILE_K + turn) * a_PITCH + down;
            let b_first = (slot * TILE_K + turn) * b_PITCH + across;
//% for u in range(UNROLL)
//% for m in range(SHARE_M // 4)
            let a{{ u }}_{{ m }} = a_tile[a_first + {{ u }}u * a_PITCH + {{ m }}u * THREADS_DOWN];
//% endfor
//% for n in range(SHARE_N // 4)
            let b{{ u }}_{{ n }} = b_tile[b_first + {{ u }}u * b_PITCH + {{ n }}u * THREADS_ACROSS];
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
