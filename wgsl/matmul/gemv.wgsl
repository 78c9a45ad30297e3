// GEMV, for up to 8 rows times a matrix, which is read once at the speed of memory. It also adds up split-K's slices.
// 256 threads form teams of `params.team`, a power of two. A team computes ROWS x COLS results: its members take turns
// along K, UNROLL reads at a time, and then add their sums in a fixed tree. b is read in vectors along whichever
// axis is contiguous: along K, as a then is too, or across COLS columns.
//% from "common/entry" import for_each_group
//% from "matmul/sides" import a, b
//% include "common/prelude"
//% include "matmul/parts"

// The terms that one read covers.
const TERMS = {{ a.lanes }}u;

alias Sums = array<array<Acc, COLS>, ROWS>;

var<workgroup> partial: array<Acc, COLS * 256u>;

// Adds the first `terms` of one read, from term `k`. `lines` has the rows and the columns that remain from the corner.
fn add_terms(sums: ptr<function, Sums>, lines: vec2<u32>, a_corner: a_Cursor, b_corner: b_Cursor, k: u32, terms: u32) {
//% for n in range(COLS if b.along_k else 1)
//% if b.formula.checks
    live_lanes = {{ "select(0u, lanes_below(terms), " ~ n ~ "u < lines.y)" if b.along_k else "lanes_below(lines.y)" }};
//% endif
    let b{{ n }} = b_decode(b_fetch(b_moved(b_corner, {{ n }}u, k), 1u));
//% endfor
//% for m in range(ROWS)
//% if a.formula.checks
    live_lanes = select(0u, lanes_below(terms), {{ m }}u < lines.x);
//% endif
    let a{{ m }} = a_decode(a_fetch(a_moved(a_corner, {{ m }}u, k), 1u));
//% for j in range(a.lanes)
    if {{ j }}u < terms {
//% for n in range(COLS)
        (*sums)[{{ m }}][{{ n }}] = times_plus(a{{ m }}[{{ j }}], b{{ n if b.along_k else 0 }}[{{ j if b.along_k else n }}], (*sums)[{{ m }}][{{ n }}]);
//% endfor
    }
//% endfor
//% endfor
}

//% call for_each_group()
    let teams = 256u / params.team;
//% if b.along_k
    let item = group * teams + thread / params.team;
    let member = thread % params.team;
    let member_step = 1u;
//% else
    let item = group * teams + thread % teams;
    let member = thread / teams;
    let member_step = teams;
//% endif
    let block = gemv_block_of(item, 1u);
    let depth = select(0u, block.depth, item < params.items);
    let a_corner = a_moved(a_start(block), block.row * ROWS, 0u);
    let b_corner = b_moved(b_start(block), block.col * COLS, 0u);
    let lines = vec2(params.rows - block.row * ROWS, params.cols - block.col * COLS);

    var sums = Sums();
    let step = params.team * TERMS;
    var k = member * TERMS;
//% if UNROLL * a.lanes > 1
    for (; k + (UNROLL - 1u) * step + TERMS <= depth; k += UNROLL * step) {
//% for u in range(UNROLL)
        add_terms(&sums, lines, a_corner, b_corner, k + {{ u }}u * step, TERMS);
//% endfor
    }
//% endif
    for (; k < depth; k += step) {
        add_terms(&sums, lines, a_corner, b_corner, k, {{ "depth - k" if a.lanes > 1 else "1u" }});
    }

//% for m in range(ROWS)
    workgroupBarrier();
//% for n in range(COLS)
    partial[{{ 256 * n }}u + thread] = sums[{{ m }}][{{ n }}];
//% endfor
    for (var keep = params.team / 2u; keep > 0u; keep /= 2u) {
        workgroupBarrier();
        if member < keep {
//% for n in range(COLS)
            partial[{{ 256 * n }}u + thread] = plus(partial[{{ 256 * n }}u + thread], partial[{{ 256 * n }}u + thread + keep * member_step]);
//% endfor
        }
    }
    let totals{{ m }} = array({% for n in range(COLS) %}partial[{{ 256 * n }}u + thread], {% endfor %});
//% endfor
    if member == 0u && item < params.items {
//% for m in range(ROWS)
        store_results(block, block.row * ROWS + {{ m }}u, block.col * COLS, 1u, totals{{ m }});
//% endfor
    }
//% endcall
