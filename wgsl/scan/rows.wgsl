// Scans lines in tiles of 256 x ITEMS vectors. A workgroup walks one chunk of one line a tile at a time,
// or of LINES neighbouring lines if they run across memory. With AHEAD it reads each tile a turn early.
// With SHORT it takes one tile of several whole lines, and FLAT says that those follow one another in
// both operands.
//
// Threads read and write their vectors coalesced, and keep them in registers. Only each vector's total
// goes through workgroup memory, to be scanned there. The host guarantees that lines are whole aligned
// vectors, unless it binds `edges`. With REVERSED a vector lies backwards in memory. What is read past the
// end comes after every real element, and so reaches no result.
//% include "common/prelude"
//% include "common/edges"
//% include "scan/carry"
//% include "scan/part"

const TILE = 256u * ITEMS;
// The threads, and the vectors of a tile, that one line has.
const TEAM = 256u / LINES;
const STEP = TILE / LINES;

var<workgroup> tile: array<Part, TILE + TILE / 32u>;
var<workgroup> spine: array<array<Part, 256>, 2>;

// The padding keeps threads on different banks, whether they take neighbours or every ITEMS-th.
fn slot(index: u32) -> u32 { return index + index / 32u; }

// Leaves in `spine[0]` each thread's total joined with those of the `reach` threads before it.
fn scan_threads(total: Part, thread: u32, reach: u32) {
    var value = total;
//% for gap in [1, 4, 16, 64] if gap * LINES < 256
//% set side = loop.revindex % 2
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

// Replaces each vector's total in `tile` by that of the vectors before it in its line.
fn scan_vectors(thread: u32) {
    let first = thread * ITEMS;
//% if SHORT
    let line_vectors = params.len / LANES;
    let first_place = first % line_vectors;
    var place = first_place;
//% else
    let first_place = first % STEP;
//% endif
    var total = NO_PART;
//% for i in range(ITEMS)
//% if SHORT
    total = select(total, NO_PART, place == 0u);
    let place{{ i }} = place;
    place = select(place + 1u, 0u, place + 1u == line_vectors);
//% endif
    let own{{ i }} = total;
    total = join(total, tile[slot(first + {{ i }}u)]);
//% endfor
    scan_threads(total, thread, {{ "place" ~ (ITEMS - 1) ~ " / ITEMS" if SHORT else "thread % TEAM" }});

    let earlier = select(NO_PART, spine[0][max(thread, 1u) - 1u], first_place > 0u);
//% for i in range(ITEMS)
//% if SHORT
    tile[slot(first + {{ i }}u)] = select(own{{ i }}, join(earlier, own{{ i }}), first_place + {{ i }}u < line_vectors);
//% else
    tile[slot(first + {{ i }}u)] = join(earlier, own{{ i }});
//% endif
//% endfor
}

// A thread's part of a tile.
struct Stretch {
    // Where the tile's first element of its line lies in dst and src.
    corner: vec2<u32>,
    first_line: u32,
    // How many vectors exist.
    count: u32,
    // With `edges`: that element's place in the chunk, which wraps before it, and the chunk's length.
    first: u32,
    len: u32,
}

// The lowest element of the stretch's vector `index` in dst and src.
fn vector_at(stretch: Stretch, index: u32) -> vec2<u32> {
    let steps = vec2(params.dst_step, params.src_step);
    let lowest = min(index, stretch.count - 1u) * LANES + REVERSED * (LANES - 1u);
//% if SHORT and not FLAT
    let line = lowest / params.len;
    return offsets(stretch.first_line + line).xy + (lowest - line * params.len) * steps;
//% else
    return stretch.corner + lowest * steps;
//% endif
}

alias Reads = array<src_Fetched, ITEMS>;

fn fetch_tile(stretch: Stretch, thread: u32) -> Reads {
    return array(
//% for i in range(ITEMS)
        src_fetch(vector_at(stretch, {{ i }}u * TEAM + thread / LINES).y, {{ "0u - " if REVERSED else "" }}params.src_step),
//% endfor
    );
}

// Scans a stretch on from `before`. Each line's last thread leaves a whole step's total in `spine[0]`.
fn scan_tile(fetched: Reads, stretch: Stretch, before: Acc, thread: u32) {
//% set order = range(LANES) | reverse | list if REVERSED else range(LANES)
    let line_start = thread % LINES * STEP;
//% for i in range(ITEMS)
    let index{{ i }} = {{ i }}u * TEAM + thread / LINES;
    let values{{ i }} = src_values(fetched[{{ i }}]);
    let upto{{ i }}_0 = NO_PART;
//% for j in range(LANES)
//% if edges is defined and i == 0
    let value{{ j }} = select(NO_PART, part(values0[{{ order[j] }}]), stretch.first + index0 * LANES + {{ j }}u < stretch.len);
    let upto0_{{ j + 1 }} = join(upto0_{{ j }}, value{{ j }});
//% else
    let upto{{ i }}_{{ j + 1 }} = join(upto{{ i }}_{{ j }}, part(values{{ i }}[{{ order[j] }}]));
//% endif
//% endfor
    tile[slot(line_start + index{{ i }})] = upto{{ i }}_{{ LANES }};
//% endfor
    workgroupBarrier();
    scan_vectors(thread);
    workgroupBarrier();

//% for i in range(ITEMS)
    if index{{ i }} < stretch.count {
        let earlier = tile[slot(line_start + index{{ i }})];
        let results = array(
//% for j in order
            combine(before, whole(join(earlier, select(upto{{ i }}_{{ j + 1 }}, upto{{ i }}_{{ j }}, params.exclusive != 0u)))),
//% endfor
        );
//% if edges is defined
        let first = stretch.first + index{{ i }} * LANES;
        dst_store_within(vector_at(stretch, index{{ i }}).x, {{ "stretch.len - LANES - first" if REVERSED else "first" }}, stretch.len, results);
//% else
        dst_store_vector(vector_at(stretch, index{{ i }}).x, 1u, results);
//% endif
    }
//% endfor
}

// The stretch from vector `start` of a chunk that has `vectors`, and begins `lead` elements into the first.
fn stretch_of(chunk: Chunk, lead: u32, vectors: u32, start: u32) -> Stretch {
    let first = start * LANES - lead;
    return Stretch(chunk.at.xy + first * vec2(params.dst_step, params.src_step), 0u, min(STEP, vectors - start), first, chunk.len);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
//% if SHORT
    let tile_lines = TILE * LANES / params.len;
    let first_line = group * tile_lines;
    let count = min(tile_lines, params.lines - first_line) * params.len / LANES;
    let stretch = Stretch(offsets(first_line).xy, first_line, count, 0u, 0u);
    scan_tile(fetch_tile(stretch, thread), stretch, IDENTITY, thread);
//% else
    let bundles = (params.lines + LINES - 1u) / LINES;
    let line = group % bundles * LINES + thread % LINES;
    let chunk = chunk_of(min(line, params.lines - 1u), group / bundles);
//% if edges is defined
    let lead = {{ "LANES - 1u - " if REVERSED else "" }}(params.dst_origin + chunk.at.x) % LANES;
//% else
    let lead = 0u;
//% endif
    // This bounds a loop around barriers, so it must be provably the same in every thread. `chunk` is not.
    let vectors = (lead + chunk_len(group / bundles) + LANES - 1u) / LANES;
    var carry = first_carry(chunk);
//% if AHEAD
    var next = fetch_tile(stretch_of(chunk, lead, vectors, 0u), thread);
//% endif
    for (var start = 0u; start < vectors; start += STEP) {
        var stretch = stretch_of(chunk, lead, vectors, start);
//% if AHEAD
        let fetched = next;
        if start + STEP < vectors {
            next = fetch_tile(stretch_of(chunk, lead, vectors, start + STEP), thread);
        }
//% else
        let fetched = fetch_tile(stretch, thread);
//% endif
//% if LINES > 1
        stretch.count = select(0u, stretch.count, line < params.lines);
//% endif
        scan_tile(fetched, stretch, carried(carry), thread);
        carry = take_in(carry, start / STEP, whole(spine[0][thread % LINES * TEAM + TEAM - 1u]));
    }
//% endif
}
