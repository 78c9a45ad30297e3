// Both passes of the running count of bools. Memory writes more slowly while it is also read, so the bools are
// read only for the totals. That pass packs them into words of 32, each beside the trues before it in its chunk.
// It leaves the words of each SPAN of elements in that span's first results, which it binds as `stash`. In the
// pass that scans, a workgroup reads one span's back, and writes over them. The host guarantees results of 8 bytes.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "scan/carry"

const SPAN_WORDS = SPAN / 32u;

fn place(chunk: Chunk, index: u32) -> Offsets { return moved(chunk.at, index, line_strides()); }

//% if DOWNSWEEP
var<workgroup> words: array<vec2<u32>, SPAN_WORDS>;

//% call for_each_group()
    let spans = (params.chunk_len + SPAN - 1u) / SPAN;
    let turn = group / spans;
    let chunk = chunk_of(turn % params.lines, turn / params.lines);
    let start = group % spans * SPAN;
    let len = min(SPAN, chunk.len - min(start, chunk.len));
    let before = first_carry(chunk.total_at);
    if 32u * thread < len {
        words[thread] = dst_load(place(chunk, start + thread){{ pick[0] }});
    }
    storageBarrier();
    workgroupBarrier();
    let counted_bits = (select(2u, 1u, params.exclusive != 0u) << (thread % 32u)) - 1u;
    for (var index = thread; index < len; index += 256u) {
        let word = words[index / 32u];
        dst_store(place(chunk, start + index){{ pick[0] }}, then(before, total_of(word.y + countOneBits(word.x & counted_bits))));
    }
//% endcall
//% else
//% include "common/workgroup_scan"

// A bit for each byte that is not zero.
fn four_trues(bytes: u32) -> u32 { return (((((bytes & 0x7f7f7f7fu) + 0x7f7f7f7fu) | bytes) & 0x80808080u) * 0x204081u) >> 28u; }

//% call for_each_group()
    let chunk = chunk_of(group % params.lines, group / params.lines);
    // This bounds a loop around barriers, so it must be provably the same in every thread. `chunk` is not.
    let len = chunk_len(group / params.lines);
    var count = 0u;
    for (var start = 0u; start < len; start += 256u * 32u) {
        let first = start + 32u * thread;
        let bytes = x0_fetch(place(chunk, first){{ pick[1] }}, 1u);
        let read = 0u{% for i in range(8) %} | (four_trues(bytes[{{ i }}]) << {{ 4 * i }}u){% endfor %};
        let real = len - min(first, len);
        let trues = read & select((1u << (real % 32u)) - 1u, ~0u, real >= 32u);
        workgroupBarrier();
        scan_threads(countOneBits(trues), thread, thread);
        if real > 0u {
            let at = place(chunk, first / SPAN * SPAN + thread % SPAN_WORDS){{ pick[0] }};
            stash_store(at, vec2(trues, count + spine[0][thread] - countOneBits(trues)));
        }
        count += spine[0][255];
    }
    if thread == 0u {
        write_total(chunk.total_at, total_of(count));
    }
//% endcall
//% endif
