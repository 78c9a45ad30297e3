// A workgroup of 256 takes one tile of a line of bools, 32 for each thread. For each true it writes that
// element of `src`, or without COPIES its index, from where `starts` says that the tile's trues begin.
// Threads pack their bools into words and share them, and then take neighbouring elements, a few at a time.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "common/piece"
//% include "common/workgroup_sum"

//% set UNROLL = 4
const TILE = 256u * 32u;

// Each word of bools, and the place of its first true.
var<workgroup> words: array<vec2<u32>, 256>;

//% call for_each_group()
    let start = place_in_piece(starts_load(group));
    let first = group * TILE + thread * 32u;
    let flags = mask_vector(first * params.mask_stride, params.mask_stride);
    var trues = 0u;
//% for i in range(32)
    trues |= flags[{{ i }}] << {{ i }}u;
//% endfor
    let real = params.len - min(first, params.len);
    trues &= select((1u << (real % 32u)) - 1u, 0xffffffffu, real >= 32u);
    words[thread] = vec2(trues, start + sum_threads(countOneBits(trues), thread).x);
    workgroupBarrier();

    let bit = 1u << (thread % 32u);
    for (var step = thread; step < TILE; step += {{ 256 * UNROLL }}u) {
//% for i in range(UNROLL)
        let word{{ i }} = words[step / 32u + {{ 8 * i }}u];
        let place{{ i }} = word{{ i }}.y + countOneBits(word{{ i }}.x & (bit - 1u));
        let writes{{ i }} = (word{{ i }}.x & bit) != 0u && place{{ i }} < params.piece_len;
        let along{{ i }} = group * TILE + select(0u, step + {{ 256 * i }}u, writes{{ i }});
//% if COPIES
        let value{{ i }} = src_load(along{{ i }} * params.src_stride);
//% else
        let value{{ i }} = add_u64(vec2(params.first_low, params.first_high), vec2(along{{ i }}, 0u));
//% endif
//% endfor
//% for i in range(UNROLL)
        if writes{{ i }} {
            dst_store(place{{ i }} * params.dst_stride, value{{ i }});
        }
//% endfor
    }
//% endcall
