// Scans lines in tiles of 256 x ITEMS vectors. A workgroup walks one chunk of one line a tile at a time,
// or of LINES neighbouring lines if they run across memory. With AHEAD it reads each tile a turn early.
// With SHORT it takes one tile of several whole lines, and FLAT says that those follow one another in
// every operand. With no dst, it writes only each chunk's total.
//
// Threads read and write their vectors coalesced, and keep them in registers. Only each vector's total
// goes through workgroup memory, to be scanned there by SCANNERS of the threads. The host guarantees that
// lines are whole vectors, unless RAGGED, when it binds `edges` beside any dst. With REVERSED a vector lies backwards in
// memory. What is read past the end comes after every real element, and so reaches no result.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% if dst is defined
//% include "common/edges"
//% endif
//% include "scan/carry"
//% include "common/workgroup_scan"

const TILE = 256u * ITEMS;
// The threads, the scanners and the vectors of a tile that one line has.
const TEAM = 256u / LINES;
const LINE_SCANNERS = SCANNERS / LINES;
const STEP = TILE / LINES;
// The vectors that one scanner takes.
//% set rake = 256 * ITEMS // SCANNERS
const RAKE = {{ rake }}u;

var<workgroup> tile: array<Part, TILE + TILE / 32u>;

// The padding keeps threads on different banks, whether they take neighbours or every RAKE-th.
fn slot(index: u32) -> u32 { return index + index / 32u; }

// Replaces each vector's total in `tile` by that of the vectors before it in its line.
fn scan_vectors(thread: u32) {
    let is_scanner = SCANNERS == 256u || thread < SCANNERS;
    let first = thread * RAKE;
//% if SHORT
    let line_vectors = params.len / LANES;
    let first_place = first % line_vectors;
    var place = first_place;
//% else
    let first_place = first % STEP;
//% endif
    var total = NO_PART;
    var own: array<Part, RAKE>;
    var reach = thread % LINE_SCANNERS;
    if is_scanner {
//% for i in range(rake)
//% if SHORT
        total = either_part(total, NO_PART, place == 0u);
        reach = place / RAKE;
        place = select(place + 1u, 0u, place + 1u == line_vectors);
//% endif
        own[{{ i }}] = total;
        total = join(total, tile[slot(first + {{ i }}u)]);
//% endfor
    }
    scan_threads(total, thread, reach);
//% if dst is defined
    if is_scanner {
        let earlier = either_part(NO_PART, spine[0][max(thread, 1u) - 1u], first_place > 0u);
//% for i in range(rake)
//% if SHORT
        tile[slot(first + {{ i }}u)] = either_part(own[{{ i }}], join(earlier, own[{{ i }}]), first_place + {{ i }}u < line_vectors);
//% else
        tile[slot(first + {{ i }}u)] = join(earlier, own[{{ i }}]);
//% endif
//% endfor
    }
    workgroupBarrier();
//% endif
}

// A thread's part of a tile.
struct Stretch {
    // Where the tile's first element of its line lies.
    corner: Offsets,
    first_line: u32,
    // How many vectors exist.
    count: u32,
    // That element's place in the chunk, which wraps before it, and the chunk's length.
    first: u32,
    len: u32,
}

// The lowest element of the stretch's vector `index`.
fn vector_at(stretch: Stretch, index: u32) -> Offsets {
    let lowest = min(index, stretch.count - 1u) * LANES + REVERSED * (LANES - 1u);
//% if SHORT and not FLAT
    let line = lowest / params.len;
    return moved(line_origin(stretch.first_line + line), lowest - line * params.len, line_strides());
//% else
    return moved(stretch.corner, lowest, line_strides());
//% endif
}

alias Reads = array<Fetched, ITEMS>;

fn fetch_tile(stretch: Stretch, thread: u32) -> Reads {
    let strides = {{ "moved(Offsets(), ~0u, line_strides())" if REVERSED else "line_strides()" }};
    return array({% for i in range(ITEMS) %}fetch(vector_at(stretch, {{ i }}u * TEAM + thread / LINES), strides), {% endfor %});
}

// Scans a stretch on from `before`. Each line's last scanner leaves a whole step's total in `spine[0]`.
fn scan_tile(fetched: Reads, stretch: Stretch, before: Total, thread: u32) {
//% set order = range(LANES) | reverse | list if REVERSED else range(LANES)
    let line_start = thread % LINES * STEP;
//% for i in range(ITEMS)
    let index{{ i }} = {{ i }}u * TEAM + thread / LINES;
    let parts{{ i }} = parts_in(fetched[{{ i }}]);
    let upto{{ i }}_0 = NO_PART;
//% for j in range(LANES)
//% if RAGGED and (dst is not defined or i == 0)
    let element{{ i }}_{{ j }} = either_part(NO_PART, parts{{ i }}[{{ order[j] }}], stretch.first + index{{ i }} * LANES + {{ j }}u < stretch.len);
//% else
    let element{{ i }}_{{ j }} = parts{{ i }}[{{ order[j] }}];
//% endif
    let upto{{ i }}_{{ j + 1 }} = passed(upto{{ i }}_{{ j }}, element{{ i }}_{{ j }});
//% endfor
    tile[slot(line_start + index{{ i }})] = settled_part({{ "either_part(NO_PART, upto" ~ i ~ "_" ~ LANES ~ ", index" ~ i ~ " < stretch.count)" if dst is not defined else "upto" ~ i ~ "_" ~ LANES }});
//% endfor
    workgroupBarrier();
    scan_vectors(thread);

//% for i in range(ITEMS) if dst is defined
    if index{{ i }} < stretch.count {
        let earlier = tile[slot(line_start + index{{ i }})];
//% if DRIFTS or NARROW
//% for j in range(LANES)
        let result{{ j }} = then(before, total_of(join(earlier, counted(upto{{ i }}_{{ j }}, element{{ i }}_{{ j }}))));
//% endfor
//% else
        var running = then(before, earlier);
//% for j in range(LANES)
        let result{{ j }} = counted(running, element{{ i }}_{{ j }});
        running = passed(running, element{{ i }}_{{ j }});
//% endfor
//% endif
        let results = results_of(array({% for j in order %}result{{ j }}, {% endfor %}));
        let at = vector_at(stretch, index{{ i }}){{ pick[0] }};
//% if edges is defined
        let first = stretch.first + index{{ i }} * LANES;
        dst_store_within(at, {{ "stretch.len - LANES - first" if REVERSED else "first" }}, stretch.len, results);
//% else
        dst_store_vector(at, 1u, results);
//% endif
    }
//% endfor
}

// The stretch from vector `start` of a chunk that has `vectors`, and begins `lead` elements into the first.
fn stretch_of(chunk: Chunk, lead: u32, vectors: u32, start: u32) -> Stretch {
    let first = start * LANES - lead;
    return Stretch(moved(chunk.at, first, line_strides()), 0u, min(STEP, vectors - start), first, chunk.len);
}

//% call for_each_group()
//% if SHORT
    let tile_lines = TILE * LANES / params.len;
    let first_line = group * tile_lines;
    let count = min(tile_lines, params.lines - first_line) * params.len / LANES;
    let stretch = Stretch(line_origin(first_line), first_line, count, 0u, 0u);
    scan_tile(fetch_tile(stretch, thread), stretch, NOTHING, thread);
//% else
    let bundles = (params.lines + LINES - 1u) / LINES;
    let line = group % bundles * LINES + thread % LINES;
    let chunk = chunk_of(min(line, params.lines - 1u), group / bundles);
//% if edges is defined
    let lead = {{ "LANES - 1u - " if REVERSED else "" }}(params.dst_origin + chunk.at{{ pick[0] }}) % LANES;
//% else
    let lead = 0u;
//% endif
    // This bounds a loop around barriers, so it must be provably the same in every thread. `chunk` is not.
    let vectors = (lead + chunk_len(group / bundles) + LANES - 1u) / LANES;
    var carry = first_carry(chunk.total_at);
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
        carry = take_in(carry, start / STEP, total_of(spine[0][(thread % LINES + 1u) * LINE_SCANNERS - 1u]));
    }
//% if dst is not defined
    if thread < LINES && line < params.lines {
        write_total(chunk.total_at, carry);
    }
//% endif
//% endif
//% endcall
