// GEMV by block weights, for ROWS rows of a at a time. A workgroup of THREADS computes ROWS x (LANES * COLS) results.
// LANES threads lie side by side across the weights' rows, as those do in memory, and form a team. The teams take turns
// along K, UNROLL groups of 32 at a time, and add their sums at the end.
//
// Each step of a is staged in workgroup memory as f32, where a team reads it as a broadcast. The weights go straight to
// registers. The host guarantees that K and its slices are whole blocks.
//% from "common/entry" import for_each_group
//% from "matmul/sides" import a, b
//% include "common/prelude"
//% include "matmul/parts"
//% set quads = ROWS * THREADS // LANES * UNROLL * 8
//% set reads = (quads + THREADS - 1) // THREADS

const TEAMS = THREADS / LANES;
// A team's share of one step, in quads.
const SHARE = UNROLL * 8u;
const STEP = TEAMS * SHARE * 4u;
// One quad of padding keeps the teams of a subgroup on different banks.
const PITCH = SHARE + 1u;

var<workgroup> staged: array<Quad, ROWS * TEAMS * PITCH>;
var<workgroup> partial: array<f32, COLS * THREADS>;

alias Sums = array<array<f32, COLS>, ROWS>;
alias a_Reads = array<a_Fetched, {{ reads }}>;
alias b_Reads = array<array<b_Fetched, COLS>, UNROLL>;

fn a_prefetch(corner: a_Cursor, thread: u32) -> a_Reads {
    return array(
//% for i in range(reads)
        a_fetch(a_moved(corner, (thread + {{ i }}u * THREADS) / (STEP / 4u), (thread + {{ i }}u * THREADS) % (STEP / 4u) * 4u), 1u),
//% endfor
    );
}

fn a_stage(reads: a_Reads, thread: u32) {
//% for i in range(reads)
    if {{ "true" if (i + 1) * THREADS <= quads else "thread < " ~ (quads - i * THREADS) ~ "u" }} {
        let index = thread + {{ i }}u * THREADS;
        let values = a_decode(reads[{{ i }}]);
        staged[index / SHARE * PITCH + index % SHARE] = Quad(values[0], values[1], values[2], values[3]);
    }
//% endfor
}

fn b_prefetch(cursor: b_Cursor) -> b_Reads {
    return array(
//% for u in range(UNROLL)
        array({% for n in range(COLS) %}fetch_group(b_moved(cursor, {{ n }}u * LANES, 0u), {{ u }}u), {% endfor %}),
//% endfor
    );
}

fn add_half(sum: f32, terms: array<Quad, 4>, group: Group, half: u32) -> f32 {
    var own = select(sum, 0f, group.has_scales);
//% for i in range(16)
    own = fma(terms[{{ i // 4 }}][{{ i % 4 }}], select(group.values[{{ i }}], group.values[{{ 16 + i }}], half == 1u), own);
//% endfor
    return select(own, fma(own, group.scales[half], sum), group.has_scales);
}

// Adds one team's share of a step. It starts at this `column` of the weights, and its first `terms` exist.
fn add_share(sums: ptr<function, Sums>, reads: b_Reads, team: u32, column: u32, terms: u32) {
//% for u in range(UNROLL)
//% if u % BLOCK_GROUPS == 0
    if terms <= {{ 32 * u }}u {
        return;
    }
//% endif
//% for n in range(COLS)
    var packed{{ u }}_{{ n }} = reads[{{ u }}][{{ n }}];
//% if BLOCK_GROUPS > 1
    // This changes nothing, but it lets a compiler unpack the header once, and with shifts that it knows.
    packed{{ u }}_{{ n }}.header = reads[0][{{ n }}].header;
    packed{{ u }}_{{ n }}.shift = reads[0][{{ n }}].shift;
    packed{{ u }}_{{ n }}.group = ((column / 32u) & (BLOCK_GROUPS - UNROLL)) | {{ u }}u;
//% endif
    let b{{ u }}_{{ n }} = decode_group(packed{{ u }}_{{ n }});
//% endfor
//% for half in range(2)
//% for m in range(ROWS)
    {
        let first = ({{ m }}u * TEAMS + team) * PITCH + {{ 8 * u + 4 * half }}u;
        let terms = array(staged[first], staged[first + 1u], staged[first + 2u], staged[first + 3u]);
//% for n in range(COLS)
        (*sums)[{{ m }}][{{ n }}] = add_half((*sums)[{{ m }}][{{ n }}], terms, b{{ u }}_{{ n }}, {{ half }}u);
//% endfor
    }
//% endfor
//% endfor
//% endfor
}

// With PREFETCHES a step's reads are issued before the last one is multiplied, which takes twice the registers. Otherwise they
// are issued right after that. At the start of their own step, NVIDIA's compiler would move them past its barrier.
//% macro fetch_next()
            b_next = b_prefetch(b_moved(b_corner, 0u, k + STEP));
            a_next = a_prefetch(a_moved(a_corner, 0u, k + STEP), thread);
//% endmacro

//% call for_each_group(THREADS)
    let block = gemv_block_of(group, 8u);
    let team = thread / LANES;
    let first_col = block.col * LANES * COLS;
    let a_corner = a_moved(a_start(block), block.row * ROWS, 0u);
    let b_corner = b_moved(b_start(block), first_col + thread % LANES, team * SHARE * 4u);

    var b_next = b_prefetch(b_corner);
    var a_next = a_prefetch(a_corner, thread);
    fill_code_table(thread);
    var sums = Sums();
    for (var k = 0u; ; k += STEP) {
        a_stage(a_next, thread);
        workgroupBarrier();
        let b_step = b_next;
        let is_last = k + STEP >= block.depth;
//% if PREFETCHES
        if !is_last {
{{ fetch_next() }}        }
//% endif
        let own = min(k + team * SHARE * 4u, block.depth);
        add_share(&sums, b_step, team, b_corner.y + k, block.depth - own);
        if is_last {
            break;
        }
//% if not PREFETCHES
{{ fetch_next() }}
//% endif
        workgroupBarrier();
    }

//% for m in range(ROWS)
//% if m > 0
    workgroupBarrier();
//% endif
//% for n in range(COLS)
    partial[(team * COLS + {{ n }}u) * LANES + thread % LANES] = sums[{{ m }}][{{ n }}];
//% endfor
    workgroupBarrier();
    if thread < LANES * COLS {
        let total = partial[thread]{% for t in range(1, THREADS // LANES) %} + partial[thread + {{ t * LANES * COLS }}u]{% endfor %};
        store_results(block, block.row * ROWS + {{ m }}u, first_col + thread, 1u, array(total));
    }
//% endfor
//% endcall
