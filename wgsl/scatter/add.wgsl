// An atomic scatter-add of 32- or 64-bit integers. Each of 256 threads takes `params.steps` vectors along the innermost
// axis, whose last may be partial, and aggregates a run of equal indices into one atomic. With CHECKS, an out-of-range
// index is reported. Unless BINS is 0, each workgroup adds into a privatised histogram of that many words, and the
// host guarantees that the `params.reach` elements of `dst` from `params.lowest` fit it.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "index/indexed"

const WORDS = {{ dst.size // 4 }}u;

fn is_zero(sum: Acc) -> bool { return {{ "(sum.x | sum.y)" if dst.size == 8 else "sum" }} == 0u; }

// A 64-bit add is two atomics. The thread whose add overflows the low word carries into the high one.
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
    var address = 0u;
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
            let position = position_of(own[{{ i }}]);
            if position < params.piece_len {
                let next = at[0] + {{ i }}u * strides[0] + position * params.indexed_stride;
                if next != address && !is_zero(sum) {
                    add_at(address, sum);
                    sum = ZERO;
                }
                address = next;
                sum = plus(sum, values[{{ i }}]);
            } else {
                check(own[{{ i }}]);
            }
        }
//% endfor
    }
    if !is_zero(sum) {
        add_at(address, sum);
    }
//% if BINS
    workgroupBarrier();
    for (var bin = thread; bin < params.reach; bin += 256u) {
        let total = from_words(atomicLoad(&bins[bin * WORDS]), atomicLoad(&bins[bin * WORDS + WORDS - 1u]));
        // Empty bins are skipped, since one may correspond to a gap in a strided `dst`.
        if !is_zero(total) {
            add_to_dst(params.lowest + bin, total);
        }
    }
//% endif
//% endcall
