// A tiled block scan with a carry: either pass of reduce-then-scan, or a whole scan if a line is one chunk. A workgroup
// takes one chunk of LINES neighbouring lines, a tile of 256 x ITEMS vectors at a time. LINES is 1 unless lines run
// across memory. Threads load and store their vectors coalesced, and scan each in registers, so only the vectors'
// totals go through workgroup memory. What is read past the end follows every valid element, and so reaches no result.
//
// The host gives both passes of a MONOTONE scan the same tiles, so that they add in the same order. Beside the options
// of `scan/carry` and `scan/partial`:
// PREFETCH: each tile is loaded a step ahead.
// SHORT: a workgroup takes one tile of several whole lines. FLAT: those follow one another in every operand.
// RAGGED: a line need not be whole vectors. TAILS: its partial vectors are stored through `tails`.
// ANCHORED: vectors are aligned to the output, not to the line's start. REVERSED: a vector lies backwards in memory.
// RESCANS: each vector is scanned again after the block scan, to save registers.
//% from "common/entry" import for_each_group
//% from "monoid/attempts" import workgroup_attempts
//% include "common/prelude"
//% if DOWNSWEEP
//% include "common/tails"
//% endif
//% include "scan/carry"

const TILE = 256u * ITEMS;
// The threads and the vectors of a tile that one line has.
const TEAM = 256u / LINES;
const STEP = TILE / LINES;

// One entry of padding in 32 avoids bank conflicts, both in striped accesses and in raking.
fn slot(index: u32) -> u32 { return index + index / 32u; }

//% include "scan/sum_tile" if MONOTONE else "scan/tile"

// The part of a tile that lies in this thread's line, or with SHORT the whole tile.
struct TileView {
    // Where its first element lies.
    origin: Offsets,
    first_line: u32,
    // How many vectors exist.
    count: u32,
    // Its first element's index in the chunk, a wrapped negative if it is before the chunk, and the chunk's length.
    first: u32,
    len: u32,
}

// Where the element of vector `index` that is lowest in memory lies.
fn vector_at(view: TileView, index: u32) -> Offsets {
    let lowest = min(index, view.count - 1u) * LANES + REVERSED * (LANES - 1u);
//% if SHORT and not FLAT
    let line = lowest / params.len;
    return moved(line_origin(view.first_line + line), lowest - line * params.len, line_strides());
//% else
    return moved(view.origin, lowest, line_strides());
//% endif
}

alias Reads = array<Fetched, ITEMS>;

fn fetch_tile(view: TileView, thread: u32) -> Reads {
    let strides = {{ "moved(Offsets(), ~0u, line_strides())" if REVERSED else "line_strides()" }};
    return array({% for i in range(ITEMS) %}fetch(vector_at(view, {{ i }}u * TEAM + thread / LINES), strides), {% endfor %});
}

// Scans vector `i` in registers: `upto{i}_{j}` is the exclusive prefix of `element{i}_{j}`, in the line's order.
//% set order = range(LANES) | reverse | list if REVERSED else range(LANES)
//% macro thread_scan(i)
    let partials{{ i }} = partials_of(fetched[{{ i }}]);
    let upto{{ i }}_0 = EMPTY;
//% for j in range(LANES)
//% if RAGGED and (not DOWNSWEEP or i == 0)
    let element{{ i }}_{{ j }} = select_partial(EMPTY, partials{{ i }}[{{ order[j] }}], view.first + index{{ i }} * LANES + {{ j }}u < view.len);
//% else
    let element{{ i }}_{{ j }} = partials{{ i }}[{{ order[j] }}];
//% endif
    let upto{{ i }}_{{ j + 1 }} = accumulate(upto{{ i }}_{{ j }}, element{{ i }}_{{ j }});
//% endfor
//% endmacro

// Scans one tile, and in the downsweep stores its results, which start from `carry`.
fn scan_tile(fetched: Reads, view: TileView, carry: Carry, thread: u32) {
    let line_start = thread % LINES * STEP;
//% for i in range(ITEMS)
    let index{{ i }} = {{ i }}u * TEAM + thread / LINES;
{{ thread_scan(i) }}    tile[slot(line_start + index{{ i }})] = renormalised_partial({{ "select_partial(EMPTY, upto" ~ i ~ "_" ~ LANES ~ ", index" ~ i ~ " < view.count)" if not DOWNSWEEP else "upto" ~ i ~ "_" ~ LANES }});
//% endfor
    workgroupBarrier();
    scan_vectors(thread);
//% if RESCANS
    // A retry needs the elements to stay in registers, which leaves none for their prefixes. Hiding the scale from the
    // compiler makes it compute those again below, and not keep them.
    term_scale = opaque(term_scale);
//% endif

//% for i in range(ITEMS) if DOWNSWEEP
    if index{{ i }} < view.count {
        let at = vector_at(view, index{{ i }}){{ pick[0] }};
        let stride = {{ "line_strides()" ~ pick[0] if LINES > 1 else "1u" }};
//% if TAILS
        let first = view.first + index{{ i }} * LANES;
        let place = {{ "view.len - LANES - first" if REVERSED else "first" }};
//% endif
//% if MONOTONE
//% if RESCANS
{{ thread_scan(i) }}
//% endif
        let prefix = prefixes_of(line_start + index{{ i }});
//% if MERGES
        let results = chunk_start(running_sum(carry, prefix, EMPTY, true), element{{ i }}_0, running_sum(carry, prefix, element{{ i }}_0, true), at);
//% else
        let partials = array({% for j in order %}output_of(upto{{ i }}_{{ j }}, element{{ i }}_{{ j }}), {% endfor %});
        var results = array({% for j in range(LANES) %}running_sum(carry, prefix, partials[{{ j }}], false), {% endfor %});
//% if HAS_TOTALS
        // With terms of one sign, no result of a whole vector is near the chunk's end unless its last is.
        if index{{ i }} + 1u == view.count || is_between_ends(results[{{ order | last }}], carry) {
            results = array({% for j in range(LANES) %}running_sum(carry, prefix, partials[{{ j }}], true), {% endfor %});
        }
//% endif
        watch_all(results);
        if is_retry {
            results = retried({{ "dst_load_within(at, place, view.len)" if TAILS else "dst_vector(at, stride)" }}, results);
        }
//% endif
//% else
        let prefix = tile[slot(line_start + index{{ i }})];
//% if SUMS_IN_U32
        let results = array({% for j in order %}combine(carry, widened(prefix + output_of(upto{{ i }}_{{ j }}, element{{ i }}_{{ j }}))), {% endfor %});
//% else
        var running = scan_op(carry, prefix);
//% for j in range(LANES)
        let result{{ j }} = output_of(running, element{{ i }}_{{ j }});
        running = accumulate(running, element{{ i }}_{{ j }});
//% endfor
        let results = results_of(array({% for j in order %}result{{ j }}, {% endfor %}));
//% endif
//% endif
//% if TAILS
        dst_store_within(at, place, view.len, results);
//% elif RAGGED
//% for j in range(LANES)
        if view.first + index{{ i }} * LANES + {{ j }}u < view.len {
            dst_store(at + {{ j }}u * stride, results[{{ j }}]);
        }
//% endfor
//% else
        dst_store_vector(at, stride, results);
//% endif
    }
//% endfor
}

// The tile at vector `start` of a chunk that has `vectors`, and that begins `lead` elements into its first vector.
fn view_of(chunk: Chunk, lead: u32, vectors: u32, start: u32) -> TileView {
    let first = start * LANES - lead;
    return TileView(moved(chunk.at, first, line_strides()), 0u, min(STEP, vectors - start), first, chunk.len);
}

//% call for_each_group()
//% if SHORT
    let tile_lines = TILE * LANES / params.len;
    let first_line = group * tile_lines;
    let count = min(tile_lines, params.lines - first_line) * params.len / LANES;
    let view = TileView(line_origin(first_line), first_line, count, 0u, 0u);
    let fetched = fetch_tile(view, thread);
//% call workgroup_attempts()
    scan_tile(fetched, view, carry_in(0u), thread);
//% endcall
//% else
    let line_groups = (params.lines + LINES - 1u) / LINES;
    let line = group % line_groups * LINES + thread % LINES;
    let chunk = chunk_of(min(line, params.lines - 1u), group / line_groups);
//% if ANCHORED
    let lead = {{ "LANES - 1u - " if REVERSED else "" }}(params.first_lane + chunk.at{{ pick[0] }}) % LANES;
//% else
    let lead = 0u;
//% endif
    // This bounds a loop around barriers, so it must be provably the same in every thread. `chunk` is not.
    let vectors = (lead + chunk_len(group / line_groups) + LANES - 1u) / LANES;
    var carry = carry_in(chunk.total_at);
//% if PREFETCH
    var next = fetch_tile(view_of(chunk, lead, vectors, 0u), thread);
//% endif
    for (var start = 0u; start < vectors; start += STEP) {
        var view = view_of(chunk, lead, vectors, start);
//% if PREFETCH
        let fetched = next;
        if start + STEP < vectors {
            next = fetch_tile(view_of(chunk, lead, vectors, start + STEP), thread);
        }
//% else
        let fetched = fetch_tile(view, thread);
//% endif
//% if LINES > 1
        view.count = select(0u, view.count, line < params.lines);
//% endif
        var step = StepTotal();
//% call workgroup_attempts()
        scan_tile(fetched, view, carry, thread);
        step = with_attempt(step, tile_total(thread));
//% endcall
        carry = advanced(carry, start / STEP, step);
    }
//% if not DOWNSWEEP
    if thread < LINES && line < params.lines {
        write_total(chunk.total_at, carry);
    }
//% endif
//% endif
//% endcall
