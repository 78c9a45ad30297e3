// GEMV by block weights, for ROWS rows of a at a time. A workgroup of THREADS computes ROWS x (LANES * COLS) results.
// LANES threads lie side by side across the weights' rows, as those do in memory, and form a team. The teams take turns
// along K, UNROLL groups of 32 at a time, and add their sums at the end.
//
// Each step of a is staged in workgroup memory as f32, where a team reads it as a broadcast. The weights go straight to
// registers. Both are prefetched one step early. The host guarantees that K and its slices start at whole steps.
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
    // The share is aligned already. Shown that, a compiler reads just once what its groups have in common.
    let share = vec2(cursor.x, cursor.y / (32u * UNROLL) * (32u * UNROLL));
    return array(
//% for u in range(UNROLL)
        array({% for n in range(COLS) %}b_fetch(b_moved(share, {{ n }}u * LANES, {{ 32 * u }}u), 1u), {% endfor %}),
//% endfor
    );
}

// Adds one team's share of a step, of which the first `terms` exist. That is at least one group.
fn add_share(sums: ptr<function, Sums>, reads: b_Reads, team: u32, terms: u32) {
//% for u in range(UNROLL)
//% if u > 0
    if terms <= {{ 32 * u }}u {
        return;
    }
//% endif
//% for n in range(COLS)
    let b{{ u }}_{{ n }} = b_decode(reads[{{ u }}][{{ n }}]);
//% endfor
//% for q in range(8)
//% for m in range(ROWS)
    let a{{ u }}_{{ q }}_{{ m }} = staged[({{ m }}u * TEAMS + team) * PITCH + {{ 8 * u + q }}u];
//% for n in range(COLS)
    {% for j in range(4) %}(*sums)[{{ m }}][{{ n }}] = fma(a{{ u }}_{{ q }}_{{ m }}[{{ j }}], b{{ u }}_{{ n }}[{{ 4 * q + j }}], (*sums)[{{ m }}][{{ n }}]); {% endfor %}
//% endfor
//% endfor
//% endfor
//% endfor
}

//% call for_each_group(THREADS)
    let block = block_of(group, 8u);
    let team = thread / LANES;
    let first_col = block.col * LANES * COLS;
    let a_corner = a_moved(a_start(block), block.row * ROWS, 0u);
    let b_corner = b_moved(b_start(block), first_col + thread % LANES, team * SHARE * 4u);

    var b_next = b_prefetch(b_corner);
    var a_next = a_prefetch(a_corner, thread);
    fill_code_table(thread);
    var sums = Sums();
    for (var k = 0u; k < block.depth; k += STEP) {
        let b_step = b_next;
        workgroupBarrier();
        a_stage(a_next, thread);
        workgroupBarrier();
        if k + STEP < block.depth {
            b_next = b_prefetch(b_moved(b_corner, 0u, k + STEP));
            a_next = a_prefetch(a_moved(a_corner, 0u, k + STEP), thread);
        }
        let own = k + team * SHARE * 4u;
        if own < block.depth {
            add_share(&sums, b_step, team, block.depth - own);
        }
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
