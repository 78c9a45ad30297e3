// Scans lines that run along memory. 256 threads take a tile of 256 x ITEMS elements: they read it
// coalesced, turn it in workgroup memory so that each holds ITEMS neighbours, scan those, and scan
// their totals. ITEMS is odd, which keeps the threads on different banks.
//
// Without SHORT, a workgroup walks one chunk of one line. With it, a tile holds several whole lines,
// and FLAT says that they follow one another in both operands. What is read past the end comes after
// every real element, and so reaches no result.
//% include "common/prelude"
//% include "scan/carry"

const TILE = 256u * ITEMS;

var<workgroup> tile: array<Acc, TILE>;
var<workgroup> spine: array<array<Acc, 256>, 2>;

// Leaves in `spine[0]` each thread's total combined with those of the `reach` threads before it.
fn scan_threads(total: Acc, thread: u32, reach: u32) {
    var value = total;
//% for gap in [1, 4, 16, 64]
//% set side = loop.index0 % 2
    spine[{{ side }}][thread] = value;
    workgroupBarrier();
//% for i in [1, 2, 3]
    if {{ i * gap }}u <= reach {
        value = combine(spine[{{ side }}][thread - {{ i * gap }}u], value);
    }
//% endfor
//% endfor
    spine[0][thread] = value;
    workgroupBarrier();
}

// Where element `index` of the tile lies, given where the tile's first does.
fn element_at(corner: vec2<u32>, first_line: u32, index: u32) -> vec2<u32> {
    let steps = vec2(params.dst_step, params.src_step);
//% if SHORT and not FLAT
    let line = index / params.len;
    return offsets(first_line + line).xy + (index - line * params.len) * steps;
//% else
    return corner + index * steps;
//% endif
}

// Scans the first `count` elements of a tile, each line starting from `before`.
fn scan_tile(corner: vec2<u32>, first_line: u32, count: u32, before: Acc, thread: u32) {
//% for i in range(ITEMS)
    let at{{ i }} = element_at(corner, first_line, min({{ 256 * i }}u + thread, count - 1u));
    let raw{{ i }} = src_raw(at{{ i }}.y);
//% endfor
//% for i in range(ITEMS)
    tile[{{ 256 * i }}u + thread] = src_decode(raw{{ i }});
//% endfor
    workgroupBarrier();

    let first = thread * ITEMS;
//% if SHORT
    let first_place = first % params.len;
    var place = first_place;
//% else
    let first_place = first;
//% endif
    var total = IDENTITY;
//% for i in range(ITEMS)
//% if SHORT
    total = select(total, IDENTITY, place == 0u);
    let last_place{{ i }} = place;
    place = select(place + 1u, 0u, place + 1u == params.len);
//% endif
    let exclusive{{ i }} = total;
    total = combine(total, tile[first + {{ i }}u]);
    let own{{ i }} = select(total, exclusive{{ i }}, params.exclusive != 0u);
//% endfor
    scan_threads(total, thread, {{ "last_place" ~ (ITEMS - 1) ~ " / ITEMS" if SHORT else "thread" }});

    let earlier = combine(before, select(IDENTITY, spine[0][max(thread, 1u) - 1u], first_place > 0u));
//% for i in range(ITEMS)
//% if SHORT
    tile[first + {{ i }}u] = select(own{{ i }}, combine(earlier, own{{ i }}), first_place + {{ i }}u < params.len);
//% else
    tile[first + {{ i }}u] = combine(earlier, own{{ i }});
//% endif
//% endfor
    workgroupBarrier();
//% for i in range(ITEMS)
    if {{ 256 * i }}u + thread < count {
        dst_store(element_at(corner, first_line, {{ 256 * i }}u + thread).x, tile[{{ 256 * i }}u + thread]);
    }
//% endfor
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
//% if SHORT
    let tile_lines = TILE / params.len;
    let first_line = group * tile_lines;
    let count = min(tile_lines, params.lines - first_line) * params.len;
    scan_tile(offsets(first_line).xy, first_line, count, IDENTITY, thread);
//% else
    // Last chunk first: the pass that took the totals has just left the end in the cache.
    let item = params.lines * params.chunks - 1u - group;
    let chunk = chunk_of(item / params.chunks, item % params.chunks);
    var carry = first_carry(chunk);
    for (var start = 0u; start < chunk.len; start += TILE) {
        let corner = element_at(chunk.at.xy, 0u, start);
        scan_tile(corner, 0u, min(TILE, chunk.len - start), carried(carry), thread);
        carry = take_in(carry, start / TILE, spine[0][255]);
    }
//% endif
}
