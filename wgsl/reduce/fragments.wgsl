// How a team loads and reduces a line. In one step each thread loads a fragment from each of ROWS lines: ITEMS vectors
// of LANES elements, striped across the team so that the loads coalesce. FRAGMENT of those elements belong to one line.
// `params.axes` has the innermost reduced axis, and then up to `params.rank` the axes that count lines.
// ACROSS: a vector has one element from each of LANES neighbouring lines. LANES then divides the innermost axis.
// NESTED: more reduced axes follow, up to `params.all_axes`, and each row of the innermost starts a new vector.
// RAGGED: a row's last vector may be partial, so MASK_RUN, the elements that share a predicate, is then 1.
// ANCHORED: so may its first, because vectors are aligned to one operand: the output if TAILS, or the first input.
// WHOLE_MIDDLE: only a fragment's first and last vectors may be partial, so the others need no predicates.
//% from "common/tree" import tree, masked_tree
//% set vector_lines = LANES if ACROSS else 1

struct Element {
    value: Acc,
    // Its index among the reduced axes.
    index: u32,
    // False for padding outside the line.
    is_valid: bool,
}

alias Fragment = array<Element, FRAGMENT>;

fn select_float(no: f32, yes: f32, is_yes: bool) -> f32 { return bitcast<f32>(select(bitcast<u32>(no), bitcast<u32>(yes), is_yes)); }

//% include "monoid/monoid"
//% include "common/workgroup_reduce"

// One thread's view of a chunk of a line.
struct Line {
    origin: Offsets,
    chunk: u32,
    // The thread's first vector, and the end of the chunk's vectors.
    first: u32,
    end: u32,
    exists: bool,
}

fn line_of(group: u32, row: u32, thread: u32) -> Line {
    let member = member_of(thread);
    let item = (group * ROWS + row) * params.teams + member.team;
    let exists = member.is_active & (item < params.lines * params.chunks);
    var chunk = 0u;
    if params.chunks > 1u {
        chunk = item / params.lines;
    }
    let start = chunk * params.chunk_vectors;
    let end = min(start + params.chunk_vectors, params.vectors);
    let origin = offsets_along(Offsets(), (item - chunk * params.lines) * {{ vector_lines }}u, 1u, params.rank);
    return Line(origin, chunk, select(end, start + member.rank, exists), end, exists);
}

fn lane_strides() -> Offsets { return params.axes[ACROSS].strides; }

// Where one vector lies.
struct Cursor {
    at: Offsets,
    // Lane 0's index in its row, a wrapped negative if it is before the row. The length is 0 past the chunk's end.
    position: u32,
    row_len: u32,
    // Whether it is known to lie inside its row, if its line exists.
    is_whole: bool,
}

fn is_valid(cursor: Cursor, lane: u32) -> bool { return cursor.is_whole || {{ "cursor.position + lane < cursor.row_len" if RAGGED else "cursor.row_len != 0u" }}; }

fn cursor_at(line: Line, vector: u32, is_whole: bool) -> Cursor {
    var position = min(vector, line.end - 1u);
    var at = line.origin;
//% if NESTED
    let row = position / params.row_vectors;
    position -= row * params.row_vectors;
    at = offsets_along(at, row, params.rank, params.all_axes);
//% endif
    let inner = params.axes[0];
    position *= {{ LANES // vector_lines }}u;
//% if ANCHORED
    position -= ({{ "params.dst_origin + at" ~ pick[0] if TAILS else "params.x0_origin + at" ~ pick[1] }}) % LANES;
//% endif
    return Cursor(moved(at, position, inner.strides), position, select(0u, inner.len, vector < line.end), is_whole);
}

struct Reads {
    cursors: array<Cursor, ITEMS>,
    vectors: array<prologue_Fetched, ITEMS>,
}

fn read_fragment(line: Line, first: u32) -> Reads {
    let cursors = array({% for i in range(ITEMS) %}cursor_at(line, first + {{ i }}u * params.team_size, {{ "true" if WHOLE_MIDDLE and 0 < i < ITEMS - 1 else "false" }}), {% endfor %});
    return Reads(cursors, array({% for i in range(ITEMS) %}prologue_fetch(cursors[{{ i }}].at, lane_strides()), {% endfor %}));
}

alias Totals = array<State, {{ vector_lines }}>;

//% if MERGES
fn fragment_totals(reads: Reads) -> Totals {
    let states = array(
//% for i in range(ITEMS)
        select_state(IDENTITY, unpack(prologue_values(reads.vectors[{{ i }}])), is_valid(reads.cursors[{{ i }}], 0u)),
//% endfor
    );
    return array({{ tree("combine", "states", ITEMS) }});
}
//% elif PACKED_BYTES
fn valid_bytes(cursor: Cursor, word: u32) -> u32 {
//% if RAGGED
    let ends = vec2<u32>(max(vec2(0, i32(cursor.row_len)) - bitcast<i32>(cursor.position), vec2(0)));
    return bytes_below(ends.y, word) & ~bytes_below(ends.x, word);
//% else
    return select(0u, ~0u, is_valid(cursor, 0u));
//% endif
}

// Sums four bytes at a time, or the arithmetic would take longer than the reads.
fn fragment_totals(reads: Reads) -> Totals {
    var total = 0u;
//% for i in range(ITEMS)
//% for w in range(x0.words)
    {
        let word = reads.vectors[{{ i }}].x0[{{ w }}] & valid_bytes(reads.cursors[{{ i }}], {{ w }}u);
//% if x0.dtype == "bool"
        total += countOneBits(nonzero_bytes(word));
//% else
        total += u32(dot4{{ x0.dtype | upper }}Packed(word, 0x01010101u));
//% endif
    }
//% endfor
//% endfor
    return array(widened(total));
}
//% else
//% if SUMS_IN_U32
fn u32_sum(a: u32, b: u32) -> u32 { return a + b; }

fn thread_reduce(elements: Fragment) -> State {
    let words = array({% for i in range(FRAGMENT) %}elements[{{ i }}].value{{ ".x" if accumulator == "u64" }}, {% endfor %});
    return widened({{ masked_tree("u32_sum", "words", "select", "0u", FRAGMENT, MASK_RUN) }});
}
//% elif MONOID not in ["position", "exponentials", "moments"]
fn thread_reduce(elements: Fragment) -> State {
    let states = array({% for i in range(FRAGMENT) %}lift(elements[{{ i }}].value), {% endfor %});
    return {{ masked_tree("combine", "states", "select_state", "IDENTITY", FRAGMENT, MASK_RUN) }};
}
//% endif

fn elements_of(fetched: prologue_Fetched, cursor: Cursor) -> array<Element, LANES> {
//% if prologue.checks
    live_lanes = select(0u, 0u{% for j in range(LANES) %} | (u32(is_valid(cursor, {{ j }}u)) << {{ j }}u){% endfor %}, cursor.row_len != 0u);
//% endif
    let values = prologue_values(fetched);
    return array(
//% for j in range(LANES)
        Element(
            values[{{ j }}],
            {{ "params.index_origin + moved(cursor.at, " ~ j ~ "u, lane_strides())" ~ pick[prologue.inputs | length + 1] if MONOID == "position" else "0u" }},
            is_valid(cursor, {{ j }}u),
        ),
//% endfor
    );
}

alias Elements = array<array<Element, LANES>, ITEMS>;

fn decoded(reads: Reads) -> Elements {
    return array({% for i in range(ITEMS) %}elements_of(reads.vectors[{{ i }}], reads.cursors[{{ i }}]), {% endfor %});
}

fn totals_of(elements: Elements) -> Totals {
    return array(
//% for line in range(vector_lines)
        thread_reduce(array({% for i in range(ITEMS) %}{% for j in ([line] if ACROSS else range(LANES)) %}elements[{{ i }}][{{ j }}], {% endfor %}{% endfor %})),
//% endfor
    );
}

fn fragment_totals(reads: Reads) -> Totals { return totals_of(decoded(reads)); }
//% endif

// The whole team's totals, from each thread's own. Every thread must call this.
fn team_totals(own: Totals, thread: u32) -> Totals {
//% for line in range(vector_lines)
    let total{{ line }} = team_total(own[{{ line }}], thread);
//% if ROWS * vector_lines > 1
    if params.team_size > 1u {
        workgroupBarrier();
    }
//% endif
//% endfor
    return array({% for line in range(vector_lines) %}total{{ line }}, {% endfor %});
}
