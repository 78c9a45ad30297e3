// The first half of a radix pass. A workgroup of 256 counts each value of one byte of the keys, in one
// chunk of one line.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "sort/keys"

// Each value has this many counters, so that equal keys do not all queue for one.
const COPIES = 8u;

var<workgroup> counters: array<atomic<u32>, 256u * COPIES>;

//% call for_each_group()
    for (var copy = 0u; copy < COPIES; copy++) {
        atomicStore(&counters[copy * 256u + thread], 0u);
    }
    workgroupBarrier();
    let line = group / params.chunks;
    let chunk = group - line * params.chunks;
    let at = offsets(line);
    let end = min(params.len, (chunk + 1u) * params.chunk_len);
    for (var first = chunk * params.chunk_len + thread; first < end; first += 256u * ITEMS) {
//% for i in range(ITEMS)
        let bits{{ i }} = src_load(at[1] + min(first + {{ 256 * i }}u, end - 1u) * params.src_stride);
//% endfor
//% for i in range(ITEMS)
        let digit{{ i }} = byte_of(key_of(bits{{ i }}), params.shift);
        atomicAdd(&counters[digit{{ i }} * COPIES + thread % COPIES], u32(first + {{ 256 * i }}u < end));
//% endfor
    }
    workgroupBarrier();
    var count = 0u;
    for (var copy = 0u; copy < COPIES; copy++) {
        count += atomicLoad(&counters[thread * COPIES + (copy + thread / 4u) % COPIES]);
    }
    counts_store(at[0] + chunk * params.chunk_stride + thread * params.digit_stride, vec2(count, 0u));
//% endcall
