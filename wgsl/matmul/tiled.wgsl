// The register-tiled kernel, which runs everywhere and takes any strides and dtypes.
// A workgroup takes TILE_M x TILE_N results, TILE_K terms a step. A thread takes SHARE_M x SHARE_N
// of them, as quads spread evenly over the tile. Operands are read in runs of 4 along their side.
//% include "common/prelude"
//% include "matmul/block"
//% if scales is defined
//% include "matmul/scales"
//% endif

const THREADS_DOWN = TILE_M / SHARE_M;
const THREADS_ACROSS = TILE_N / SHARE_N;

//% for o, side in [(a, TILE_M), (b, TILE_N)]
//% set x = o.name
//% set quads = side // 4 * TILE_K
//% set reads = (quads + THREADS - 1) // THREADS
// A row for each k. Where threads run along K, one quad of padding spreads them over the banks.
const {{ x }}_PITCH = {{ side // 4 + o.run_axis }}u;
var<workgroup> {{ x }}_tile: array<Quad, STAGES * TILE_K * {{ x }}_PITCH>;

// A quad's place along the side, and its k. Neighbouring threads follow the operand's memory.
fn {{ x }}_place(index: u32) -> vec2<u32> {
//% if o.run_axis == 1
    return vec2(index / TILE_K, index % TILE_K);
//% else
    return vec2(index % {{ side // 4 }}u, index / {{ side // 4 }}u);
//% endif
}

fn {{ x }}_step(corner: u32, thread: u32) -> array<{{ x }}_Fetched, {{ reads }}> {
    let strides = vec2(4u * params.{{ x }}_side, params.{{ x }}_depth);
    return array(
//% for i in range(reads)
        {{ x }}_fetch(corner + dot({{ x }}_place(thread + {{ i * THREADS }}u), strides), params.{{ x }}_side),
//% endfor
    );
}

fn {{ x }}_stage(fetched: array<{{ x }}_Fetched, {{ reads }}>, slot: u32, terms_left: u32, thread: u32) {
//% for i in range(reads)
    if {{ "true" if (i + 1) * THREADS <= quads else "thread < " ~ (quads - i * THREADS) ~ "u" }} {
        let place = {{ x }}_place(thread + {{ i * THREADS }}u);
        let values = {{ x }}_values(fetched[{{ i }}]);
        let is_term = place.y < terms_left;
        {{ x }}_tile[(slot * TILE_K + place.y) * {{ x }}_PITCH + place.x] =
            Quad({% for j in range(4) %}select(ZERO, values[{{ j }}], is_term), {% endfor %});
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
//% if scales is defined
    if fits_f16(first_row, first_col) {
        return;
    }
//% endif
    // 32 neighbouring threads form a patch of 4 x 8, which reads the fewest distinct quads.
    let down = thread / (4u * THREADS_ACROSS) * 4u + thread / 8u % 4u;
    let across = thread / 32u % (THREADS_ACROSS / 8u) * 8u + thread % 8u;

//% for m in range(SHARE_M)
    {% for n in range(SHARE_N) %}var sum{{ m }}_{{ n }} = ZERO; {% endfor %}
//% endfor
    let a_corner = block.at.y + first_row * params.a_side;
    let b_corner = block.at.z + first_col * params.b_side;
    var a_next = a_step(a_corner, thread);
    var b_next = b_step(b_corner, thread);
    for (var k = 0u; k < block.depth; k += TILE_K) {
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
//% for n in range(SHARE_N)
            sum{{ m }}_{{ n }} = times_plus(a{{ u }}_{{ m // 4 }}[{{ m % 4 }}], b{{ u }}_{{ n // 4 }}[{{ n % 4 }}], sum{{ m }}_{{ n }});
//% endfor
//% endfor
//% endfor
        }
    }

//% for m in range(SHARE_M)
//% for n in range(SHARE_N // 4)
    emit(
        block,
        first_row + 4u * (down + {{ m // 4 }}u * THREADS_DOWN) + {{ m % 4 }}u,
        first_col + 4u * (across + {{ n }}u * THREADS_ACROSS),
        1u,
        array({% for j in range(4) %}sum{{ m }}_{{ 4 * n + j }}, {% endfor %}),
    );
//% endfor
//% endfor
}
