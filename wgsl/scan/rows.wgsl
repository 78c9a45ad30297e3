// Scans lines in tiles of 256 x ITEMS vectors. A workgroup walks one chunk of one line a tile at a time,
// or of LINES neighbouring lines if they run across memory. With PREFETCH it reads each tile a turn early.
// With SHORT it takes one tile of several whole lines, and FLAT says that those follow one another in
// every operand. With no dst, it writes only each chunk's total.
//
// Threads read and write their vectors coalesced, and keep them in registers. Only each vector's total
// goes through workgroup memory, to be scanned there. The host guarantees that lines are whole vectors, unless RAGGED,
// when it binds `tails` beside any dst. With ANCHORED the vectors are those that are aligned in the output. With
// REVERSED a vector lies backwards in memory. What is read past the end comes after every real element, and so reaches
// no result. The host gives both passes of a MONOTONE scan the same tiles, so that they add in the same order.
//% from "common/entry" import for_each_group
//% from "monoid/attempts" import shared_attempts
//% include "common/prelude"
//% if DOWNSWEEP
//% include "common/tails"
//% endif
//% include "scan/carry"

const TILE = 256u * ITEMS;
// The threads and the vectors of a tile that one line has.
const TEAM = 256u / LINES;
const STEP = TILE / LINES;

// The padding keeps threads on different banks of the tile, whether they take neighbours or each a run.
fn slot(index: u32) -> u32 { return index + index / 32u; }

//% include "scan/sum_tile" if MONOTONE else "scan/tile"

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

// The elements of vector `i` in the line's order, and the total of those before each.
//% set order = range(LANES) | reverse | list if REVERSED else range(LANES)
//% macro running_parts(i)
    let parts{{ i }} = parts_in(fetched[{{ i }}]);
    let upto{{ i }}_0 = NO_PART;
//% for j in range(LANES)
//% if RAGGED and (not DOWNSWEEP or i == 0)
    let element{{ i }}_{{ j }} = either_part(NO_PART, parts{{ i }}[{{ order[j] }}], stretch.first + index{{ i }} * LANES + {{ j }}u < stretch.len);
//% else
    let element{{ i }}_{{ j }} = parts{{ i }}[{{ order[j] }}];
//% endif
    let upto{{ i }}_{{ j + 1 }} = passed(upto{{ i }}_{{ j }}, element{{ i }}_{{ j }});
//% endfor
//% endmacro

// Scans a stretch on from `carry`.
fn scan_tile(fetched: Reads, stretch: Stretch, carry: Carry, thread: u32) {
    let line_start = thread % LINES * STEP;
//% for i in range(ITEMS)
    let index{{ i }} = {{ i }}u * TEAM + thread / LINES;
{{ running_parts(i) }}    tile[slot(line_start + index{{ i }})] = settled_part({{ "either_part(NO_PART, upto" ~ i ~ "_" ~ LANES ~ ", index" ~ i ~ " < stretch.count)" if not DOWNSWEEP else "upto" ~ i ~ "_" ~ LANES }});
//% endfor
    workgroupBarrier();
    scan_vectors(thread);
//% if SUMS_TWICE
    // A retry needs the elements kept. With a scale that a compiler takes for another, it sums them again and does not
    // keep their sums too, for which there are no registers.
    term_scale = opaque(term_scale);
//% endif

//% for i in range(ITEMS) if DOWNSWEEP
    if index{{ i }} < stretch.count {
        let at = vector_at(stretch, index{{ i }}){{ pick[0] }};
        let stride = {{ "line_strides()" ~ pick[0] if LINES > 1 else "1u" }};
//% if TAILS
        let first = stretch.first + index{{ i }} * LANES;
        let place = {{ "stretch.len - LANES - first" if REVERSED else "first" }};
//% endif
//% if MONOTONE
//% if SUMS_TWICE
{{ running_parts(i) }}
//% endif
        let earlier = before_vector(line_start + index{{ i }});
//% if MERGES
        let results = chunk_start(summed(carry, earlier, NO_PART, true), element{{ i }}_0, summed(carry, earlier, element{{ i }}_0, true), at);
//% else
        let parts = array({% for j in order %}counted(upto{{ i }}_{{ j }}, element{{ i }}_{{ j }}), {% endfor %});
        var results = array({% for j in range(LANES) %}summed(carry, earlier, parts[{{ j }}], false), {% endfor %});
//% if HAS_TOTALS
        // With terms of one sign, no result of a whole vector is near the chunk's end unless its last is.
        if index{{ i }} + 1u == stretch.count || is_between_ends(results[{{ order | last }}], carry) {
            results = array({% for j in range(LANES) %}summed(carry, earlier, parts[{{ j }}], true), {% endfor %});
        }
//% endif
        watch_all(results);
        if is_retry {
            results = retried({{ "dst_load_within(at, place, stretch.len)" if TAILS else "dst_vector(at, stride)" }}, results);
        }
//% endif
//% else
        let earlier = tile[slot(line_start + index{{ i }})];
//% if SUMS_IN_U32
//% for j in range(LANES)
        let result{{ j }} = then(carry, total_of(join(earlier, counted(upto{{ i }}_{{ j }}, element{{ i }}_{{ j }}))));
//% endfor
//% else
        var running = then(carry, earlier);
//% for j in range(LANES)
        let result{{ j }} = counted(running, element{{ i }}_{{ j }});
        running = passed(running, element{{ i }}_{{ j }});
//% endfor
//% endif
        let results = results_of(array({% for j in order %}result{{ j }}, {% endfor %}));
//% endif
//% if TAILS
        dst_store_within(at, place, stretch.len, results);
//% elif RAGGED
//% for j in range(LANES)
        if stretch.first + index{{ i }} * LANES + {{ j }}u < stretch.len {
            dst_store(at + {{ j }}u * stride, results[{{ j }}]);
        }
//% endfor
//% else
        dst_store_vector(at, stride, results);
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
    let fetched = fetch_tile(stretch, thread);
//% call shared_attempts()
    scan_tile(fetched, stretch, first_carry(0u), thread);
//% endcall
//% else
    let bundles = (params.lines + LINES - 1u) / LINES;
    let line = group % bundles * LINES + thread % LINES;
    let chunk = chunk_of(min(line, params.lines - 1u), group / bundles);
//% if ANCHORED
    let lead = {{ "LANES - 1u - " if REVERSED else "" }}(params.first_lane + chunk.at{{ pick[0] }}) % LANES;
//% else
    let lead = 0u;
//% endif
    // This bounds a loop around barriers, so it must be provably the same in every thread. `chunk` is not.
    let vectors = (lead + chunk_len(group / bundles) + LANES - 1u) / LANES;
    var carry = first_carry(chunk.total_at);
//% if PREFETCH
    var next = fetch_tile(stretch_of(chunk, lead, vectors, 0u), thread);
//% endif
    for (var start = 0u; start < vectors; start += STEP) {
        var stretch = stretch_of(chunk, lead, vectors, start);
//% if PREFETCH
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
        var step = StepTotal();
//% call shared_attempts()
        scan_tile(fetched, stretch, carry, thread);
        step = noted(step, tile_total(thread));
//% endcall
        carry = take_in(carry, start / STEP, step);
    }
//% if not DOWNSWEEP
    if thread < LINES && line < params.lines {
        write_total(chunk.total_at, carry);
    }
//% endif
//% endif
//% endcall
