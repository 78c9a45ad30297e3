// Reduce-then-scan for a prefix count of bools, with 32 to a thread. Writes are slower beside reads, so only the
// upsweep reads the input. It packs each 32 into a bit mask, paired with the count before it in its chunk, and leaves
// the pairs of each SPAN elements in that span's first results, which it binds as `stash`. A workgroup of the downsweep
// reads one span's pairs, and overwrites them with the results. The host guarantees results of 8 bytes.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "scan/carry"

const SPAN_WORDS = SPAN / 32u;

fn element_at(chunk: Chunk, index: u32) -> Offsets { return moved(chunk.at, index, line_strides()); }

//% if DOWNSWEEP
var<workgroup> words: array<vec2<u32>, SPAN_WORDS>;

//% call for_each_group()
    let spans = (params.chunk_len + SPAN - 1u) / SPAN;
    let chunk_index = group / spans;
    let chunk = chunk_of(chunk_index % params.lines, chunk_index / params.lines);
    let start = group % spans * SPAN;
    let len = min(SPAN, chunk.len - min(start, chunk.len));
    let before = carry_in(chunk.total_at);
    if 32u * thread < len {
        words[thread] = dst_load(element_at(chunk, start + thread){{ pick[0] }});
    }
    storageBarrier();
    workgroupBarrier();
    let counted_bits = (select(2u, 1u, params.exclusive != 0u) << (thread % 32u)) - 1u;
    for (var index = thread; index < len; index += 256u) {
        let word = words[index / 32u];
        dst_store(element_at(chunk, start + index){{ pick[0] }}, combine(before, widened(word.y + countOneBits(word.x & counted_bits))));
    }
//% endcall
//% else
//% include "common/workgroup_scan"

// A bit for each byte that is not zero.
fn four_bits(bytes: u32) -> u32 { return (nonzero_bytes(bytes) * 0x204081u) >> 28u; }

//% call for_each_group()
    let chunk = chunk_of(group % params.lines, group / params.lines);
    // This bounds a loop around barriers, so it must be provably the same in every thread. `chunk` is not.
    let len = chunk_len(group / params.lines);
    var count = 0u;
    for (var start = 0u; start < len; start += 256u * 32u) {
        let first = start + 32u * thread;
        let bytes = x0_fetch(element_at(chunk, first){{ pick[1] }}, 1u);
        let read = 0u{% for i in range(8) %} | (four_bits(bytes[{{ i }}]) << {{ 4 * i }}u){% endfor %};
        let valid = len - min(first, len);
        let mask = read & select((1u << (valid % 32u)) - 1u, ~0u, valid >= 32u);
        workgroupBarrier();
        block_scan(countOneBits(mask), thread, thread);
        if valid > 0u {
            let at = element_at(chunk, first / SPAN * SPAN + thread % SPAN_WORDS){{ pick[0] }};
            stash_store(at, vec2(mask, count + scan_buffers[0][thread] - countOneBits(mask)));
        }
        count += scan_buffers[0][255];
    }
    if thread == 0u {
        write_total(chunk.total_at, widened(count));
    }
//% endcall
//% endif
