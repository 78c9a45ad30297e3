// For a few rows times a large matrix, which is read once, at the speed of memory.
// 256 threads form teams of `params.team`, a power of two. A team takes ROWS x COLS results, shares
// out K, and adds its sums in a fixed tree. b is read in vectors along whichever axis is contiguous:
// along K, as a then is too, or across COLS columns.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "matmul/block"
//% set along = b.lane_axis == 1

// The terms that one read covers.
const TERMS = {{ a.lanes }}u;

alias Sums = array<array<Acc, COLS>, ROWS>;

var<workgroup> partial: array<Acc, COLS * 256u>;

fn add_terms(sums: ptr<function, Sums>, a_at: u32, b_at: u32) {
//% for n in range(COLS if along else 1)
    let b{{ n }} = b_vector(b_at + {{ n }}u * params.b_side, params.b_{{ "depth" if along else "side" }});
//% endfor
//% for m in range(ROWS)
    let a{{ m }} = a_vector(a_at + {{ m }}u * params.a_side, params.a_depth);
//% for n in range(COLS)
//% for j in range(a.lanes)
    (*sums)[{{ m }}][{{ n }}] = times_plus(a{{ m }}[{{ j }}], b{{ n if along else 0 }}[{{ j if along else n }}], (*sums)[{{ m }}][{{ n }}]);
//% endfor
//% endfor
//% endfor
}

//% call for_each_group()
    let teams = 256u / params.team;
//% if along
    let item = group * teams + thread / params.team;
    let member = thread % params.team;
    let member_step = 1u;
//% else
    let item = group * teams + thread % teams;
    let member = thread / teams;
    let member_step = teams;
//% endif
    let block = block_of(item, 1u);
    let depth = select(0u, block.depth, item < params.items);
    let a_start = block.at.y + block.row * ROWS * params.a_side;
    let b_start = block.at.z + block.col * COLS * params.b_side;

    var sums = Sums();
    let step = params.team * TERMS;
    var k = member * TERMS;
    for (; k + (UNROLL - 1u) * step + TERMS <= depth; k += UNROLL * step) {
//% for u in range(UNROLL)
        add_terms(&sums, a_start + (k + {{ u }}u * step) * params.a_depth, b_start + (k + {{ u }}u * step) * params.b_depth);
//% endfor
    }
    for (; k + TERMS <= depth; k += step) {
        add_terms(&sums, a_start + k * params.a_depth, b_start + k * params.b_depth);
    }
//% if a.lanes > 1
    // One member is left with less than a vector.
    for (; k < depth; k++) {
//% for m in range(ROWS)
//% for n in range(COLS)
        sums[{{ m }}][{{ n }}] = times_plus(
            a_load(a_start + {{ m }}u * params.a_side + k * params.a_depth),
            b_load(b_start + {{ n }}u * params.b_side + k * params.b_depth),
            sums[{{ m }}][{{ n }}],
        );
//% endfor
//% endfor
    }
//% endif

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
        emit(block, block.row * ROWS + {{ m }}u, block.col * COLS, 1u, totals{{ m }});
//% endfor
    }
//% endcall
