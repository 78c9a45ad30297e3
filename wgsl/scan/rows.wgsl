// Scans lines that run along memory, in tiles of 256 x ITEMS runs. A workgroup walks one chunk of one
// line a tile at a time. With SHORT it takes one tile of several whole lines, and FLAT says that
// those follow one another in both operands.
//
// Threads read and write their runs coalesced, and keep them in registers. Only each run's total
// goes through workgroup memory, to be scanned there. The host guarantees that RUN divides the line.
// With REVERSED a run lies backwards in memory. What is read past the end comes after every real
// element, and so reaches no result.
//% include "common/prelude"
//% include "scan/carry"
//% include "scan/part"

const TILE = 256u * ITEMS;

var<workgroup> tile: array<Part, TILE + TILE / 32u>;
var<workgroup> spine: array<array<Part, 256>, 2>;

// The padding keeps threads on different banks, whether they take neighbours or every ITEMS-th.
fn slot(index: u32) -> u32 { return index + index / 32u; }

// Leaves in `spine[0]` each thread's total joined with those of the `reach` threads before it.
fn scan_threads(total: Part, thread: u32, reach: u32) {
    var value = total;
//% for gap in [1, 4, 16, 64]
//% set side = loop.index0 % 2
    spine[{{ side }}][thread] = value;
    workgroupBarrier();
//% for i in [1, 2, 3]
    if {{ i * gap }}u <= reach {
        value = join(spine[{{ side }}][thread - {{ i * gap }}u], value);
    }
//% endfor
//% endfor
    spine[0][thread] = value;
    workgroupBarrier();
}

// Replaces each run's total in `tile` by that of the runs before it in its line.
fn scan_runs(thread: u32) {
    let first = thread * ITEMS;
//% if SHORT
    let line_runs = params.len / RUN;
    let first_place = first % line_runs;
    var place = first_place;
//% else
    let first_place = first;
//% endif
    var total = NO_PART;
//% for i in range(ITEMS)
//% if SHORT
    total = select(total, NO_PART, place == 0u);
    let place{{ i }} = place;
    place = select(place + 1u, 0u, place + 1u == line_runs);
//% endif
    let own{{ i }} = total;
    total = join(total, tile[slot(first + {{ i }}u)]);
//% endfor
    scan_threads(total, thread, {{ "place" ~ (ITEMS - 1) ~ " / ITEMS" if SHORT else "thread" }});

    let earlier = select(NO_PART, spine[0][max(thread, 1u) - 1u], first_place > 0u);
//% for i in range(ITEMS)
//% if SHORT
    tile[slot(first + {{ i }}u)] = select(own{{ i }}, join(earlier, own{{ i }}), first_place + {{ i }}u < line_runs);
//% else
    tile[slot(first + {{ i }}u)] = join(earlier, own{{ i }});
//% endif
//% endfor
}

// The lowest element of the tile's run `index` in dst and src, given where the tile's first lies.
fn run_at(corner: vec2<u32>, first_line: u32, index: u32) -> vec2<u32> {
    let steps = vec2(params.dst_step, params.src_step);
    let lowest = index * RUN + REVERSED * (RUN - 1u);
//% if SHORT and not FLAT
    let line = lowest / params.len;
    return offsets(first_line + line).xy + (lowest - line * params.len) * steps;
//% else
    return corner + lowest * steps;
//% endif
}

// Scans `count` runs on from `before`, and leaves a whole tile's total in `spine[0][255]`.
fn scan_tile(corner: vec2<u32>, first_line: u32, count: u32, before: Acc, thread: u32) {
//% set order = range(RUN) | reverse | list if REVERSED else range(RUN)
//% for i in range(ITEMS)
    let at{{ i }} = run_at(corner, first_line, min({{ 256 * i }}u + thread, count - 1u));
    let fetched{{ i }} = src_fetch(at{{ i }}.y, {{ "0u - " if REVERSED else "" }}params.src_step);
//% endfor
//% for i in range(ITEMS)
    let values{{ i }} = src_values(fetched{{ i }});
    let upto{{ i }}_0 = NO_PART;
//% for j in range(RUN)
    let upto{{ i }}_{{ j + 1 }} = join(upto{{ i }}_{{ j }}, part(values{{ i }}[{{ order[j] }}]));
//% endfor
    tile[slot({{ 256 * i }}u + thread)] = upto{{ i }}_{{ RUN }};
//% endfor
    workgroupBarrier();
    scan_runs(thread);
    workgroupBarrier();

//% for i in range(ITEMS)
    if {{ 256 * i }}u + thread < count {
        let earlier = tile[slot({{ 256 * i }}u + thread)];
        dst_store_run(at{{ i }}.x, 1u, array(
//% for j in order
            combine(before, whole(join(earlier, select(upto{{ i }}_{{ j + 1 }}, upto{{ i }}_{{ j }}, params.exclusive != 0u)))),
//% endfor
        ));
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
    let tile_lines = TILE * RUN / params.len;
    let first_line = group * tile_lines;
    let count = min(tile_lines, params.lines - first_line) * params.len / RUN;
    scan_tile(offsets(first_line).xy, first_line, count, IDENTITY, thread);
//% else
    let chunk = chunk_of(group % params.lines, group / params.lines);
    var carry = first_carry(chunk);
    for (var start = 0u; start < chunk.len / RUN; start += TILE) {
        let corner = chunk.at.xy + start * RUN * vec2(params.dst_step, params.src_step);
        scan_tile(corner, 0u, min(TILE, chunk.len / RUN - start), carried(carry), thread);
        carry = take_in(carry, start / TILE, whole(spine[0][255]));
    }
//% endif
}
