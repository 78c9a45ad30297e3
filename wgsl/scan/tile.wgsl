// One tile of 256 x ITEMS elements of lines that run along memory. 256 threads read it coalesced,
// turn it in workgroup memory so that each holds ITEMS neighbours, scan those, and scan their totals.
// ITEMS is odd, which keeps the threads on different banks.
//
// With SHORT, a tile holds several whole lines, and FLAT says that they follow one another in both
// operands. What is read past the end comes after every real element, and so reaches no result.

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

// Leaves the scan of the first `count` elements in `tile`, and a whole tile's total in `spine[0][255]`.
fn scan_tile(corner: vec2<u32>, first_line: u32, count: u32, thread: u32) {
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

    let earlier = select(IDENTITY, spine[0][max(thread, 1u) - 1u], first_place > 0u);
//% for i in range(ITEMS)
//% if SHORT
    tile[first + {{ i }}u] = select(own{{ i }}, combine(earlier, own{{ i }}), first_place + {{ i }}u < params.len);
//% else
    tile[first + {{ i }}u] = combine(earlier, own{{ i }});
//% endif
//% endfor
    workgroupBarrier();
}

fn store_tile(corner: vec2<u32>, first_line: u32, count: u32, before: Acc, thread: u32) {
//% for i in range(ITEMS)
    if {{ 256 * i }}u + thread < count {
        dst_store(element_at(corner, first_line, {{ 256 * i }}u + thread).x, combine(before, tile[{{ 256 * i }}u + thread]));
    }
//% endfor
}
