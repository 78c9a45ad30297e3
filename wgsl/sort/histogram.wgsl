// The upsweep of an LSD radix sort pass: a privatised histogram of one 8-bit digit. A workgroup of 256 takes one chunk
// of one line, ITEMS keys a thread at a time, and writes its 256 counts. The host guarantees that no chunk is empty.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "sort/keys"

// Each digit's counter is replicated, so that equal keys do not all contend for one atomic.
const REPLICAS = 8u;

var<workgroup> counters: array<atomic<u32>, 256u * REPLICAS>;

//% call for_each_group()
    for (var replica = 0u; replica < REPLICAS; replica++) {
        atomicStore(&counters[replica * 256u + thread], 0u);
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
        atomicAdd(&counters[digit{{ i }} * REPLICAS + thread % REPLICAS], u32(first + {{ 256 * i }}u < end));
//% endfor
    }
    workgroupBarrier();
    var count = 0u;
    for (var replica = 0u; replica < REPLICAS; replica++) {
        count += atomicLoad(&counters[thread * REPLICAS + (replica + thread / 4u) % REPLICAS]);
    }
    counts_store(at[0] + chunk * params.chunk_stride + thread * params.digit_stride, vec2(count, 0u));
//% endcall
