// The last step of top-k: each of 256 threads turns a winner's index among the candidates into its index in the line.
// The candidates are the blocks of 2^`params.shift` elements that `src` lists, and then the line's partial last block,
// which lies `params.tail` further on in the line. The host guarantees that the shift is from 1 to 30.
//% from "common/entry" import for_each_item
//% include "common/prelude"
//% set CHECKS = false
//% include "index/indexed"

//% call for_each_item()
    let at = offsets(item);
    let index = indices_load(at[2]);
    let block_len = 1u << params.shift;
    let block = vec2((index.x >> params.shift) | (index.y << (32u - params.shift)), index.y >> params.shift);
    let position = position_of(block);
    if position < params.piece_len {
        let start = mul_u64(src_load(at[1] + position * params.indexed_stride), vec2(block_len, 0u));
        dst_store(at[0], start | vec2(index.x & (block_len - 1u), 0u));
    } else if is_outside(block) {
        dst_store(at[0], add_u64(index, vec2(params.tail_low, params.tail_high)));
    }
//% endcall
