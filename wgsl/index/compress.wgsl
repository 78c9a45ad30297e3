// The scatter step of stream compaction. A workgroup of 256 takes a tile of `mask`, 32 bools a thread, and writes the
// selected elements of `src`, or without HAS_SRC their indices. The host guarantees that `starts` holds each tile's
// output offset. Threads pack their bools into bit masks in workgroup memory, and then take neighbouring elements,
// so that accesses are coalesced. An element's rank is a population count.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "common/piece"
//% include "common/workgroup_sum"

//% set UNROLL = 4
const TILE = 256u * 32u;

// Each thread's bit mask, and the output position of its first selected element.
var<workgroup> words: array<vec2<u32>, 256>;

//% call for_each_group()
    let start = position_in_piece(starts_load(group));
    let first = group * TILE + thread * 32u;
    let flags = mask_vector(first * params.mask_stride, params.mask_stride);
    var selected = 0u;
//% for i in range(32)
    selected |= flags[{{ i }}] << {{ i }}u;
//% endfor
    let remaining = params.len - min(first, params.len);
    selected &= select((1u << (remaining % 32u)) - 1u, 0xffffffffu, remaining >= 32u);
    words[thread] = vec2(selected, start + sum_threads(countOneBits(selected), thread).x);
    workgroupBarrier();

    let bit = 1u << (thread % 32u);
    for (var step = thread; step < TILE; step += {{ 256 * UNROLL }}u) {
//% for i in range(UNROLL)
        let word{{ i }} = words[step / 32u + {{ 8 * i }}u];
        let position{{ i }} = word{{ i }}.y + countOneBits(word{{ i }}.x & (bit - 1u));
        let writes{{ i }} = (word{{ i }}.x & bit) != 0u && position{{ i }} < params.piece_len;
        let along{{ i }} = group * TILE + select(0u, step + {{ 256 * i }}u, writes{{ i }});
//% if HAS_SRC
        let value{{ i }} = src_load(along{{ i }} * params.src_stride);
//% else
        let value{{ i }} = add_u64(vec2(params.first_low, params.first_high), vec2(along{{ i }}, 0u));
//% endif
//% endfor
//% for i in range(UNROLL)
        if writes{{ i }} {
            dst_store(position{{ i }} * params.dst_stride, value{{ i }});
        }
//% endfor
    }
//% endcall
