// Adds integers of 32 or 64 bits with atomics, which are exact in any order. Each of 256 threads takes
// `params.steps` vectors along the innermost axis, whose last may be short, and sums a run of equal indices
// before it adds. With BINS a workgroup first gathers its sums, and the host guarantees that `dst` reaches
// no further than so many words.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "index/indexed"

const WORDS = {{ dst.size // 4 }}u;

fn is_zero(sum: Acc) -> bool { return {{ "(sum.x | sum.y)" if dst.size == 8 else "sum" }} == 0u; }

// Whoever wraps a low word round carries into the high one.
//% macro add_to(cells, word)
//% if dst.size == 8
    let before = atomicAdd(&{{ cells }}[{{ word }}], sum.x);
    let high = sum.y + u32(before + sum.x < before);
    if high != 0u {
        atomicAdd(&{{ cells }}[{{ word }} + 1u], high);
    }
//% else
    atomicAdd(&{{ cells }}[{{ word }}], sum);
//% endif
//% endmacro

fn add_to_dst(at: u32, sum: Acc) {
{{ add_to("dst_cells", "(params.dst_origin + at) * WORDS") }}}

//% if BINS
var<workgroup> bins: array<atomic<u32>, BINS>;

fn add_at(at: u32, sum: Acc) {
{{ add_to("bins", "(at - params.lowest) * WORDS") }}}
//% else
fn add_at(at: u32, sum: Acc) { add_to_dst(at, sum); }
//% endif

//% call for_each_group()
//% if BINS
    for (var word = thread; word < params.reach * WORDS; word += 256u) {
        atomicStore(&bins[word], 0u);
    }
    workgroupBarrier();
//% endif
    let strides = params.axes[0].strides;
    let row_len = params.axes[0].len;
    var goal = 0u;
    var sum = ZERO;
    let end = min(params.items, (group + 1u) * params.steps * 256u);
    for (var item = group * params.steps * 256u + thread; item < end; item += 256u) {
        var row = 0u;
        if params.rank > 1u {
            row = item / params.row_vectors;
        }
        let first = (item - row * params.row_vectors) * {{ indices.lanes }}u;
        let at = offsets(row * row_len + first);
        let own = indices_vector(at[2], strides[2]);
        let values = src_vector(at[1], strides[1]);
//% for i in range(indices.lanes)
        if first + {{ i }}u < row_len {
            let place = place_of(own[{{ i }}]);
            if place < params.piece_len {
                let next = at[0] + {{ i }}u * strides[0] + place * params.indexed_stride;
                if next != goal && !is_zero(sum) {
                    add_at(goal, sum);
                    sum = ZERO;
                }
                goal = next;
                sum = plus(sum, values[{{ i }}]);
            } else {
                check(own[{{ i }}]);
            }
        }
//% endfor
    }
    if !is_zero(sum) {
        add_at(goal, sum);
    }
//% if BINS
    workgroupBarrier();
    for (var bin = thread; bin < params.reach; bin += 256u) {
        let total = from_words(atomicLoad(&bins[bin * WORDS]), atomicLoad(&bins[bin * WORDS + WORDS - 1u]));
        // A bin that stayed empty may stand for a gap in the view.
        if !is_zero(total) {
            add_to_dst(params.lowest + bin, total);
        }
    }
//% endif
//% endcall
