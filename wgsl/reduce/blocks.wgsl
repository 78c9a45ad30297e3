// How a team reads a line. In one step each thread takes a block of ITEMS vectors, a team's size apart,
// from each of ROWS lines. A vector lies along its line, or with ACROSS holds one element of each of LANES
// neighbouring lines, which then divides the innermost axis.
//
// `params.axes` has the innermost reduced axis, and then up to `params.rank` those that count lines. With
// NESTED more reduced axes follow, up to `params.all_axes`, and each row of the innermost starts a new vector.
// With RAGGED a row's last vector may be partial. With ANCHORED so may its first, since the vectors are then
// those that are aligned in one operand: the output if it has `tails`, and otherwise the first input. With
// WHOLE_MIDDLE only a block's first and last vectors may be partial, which saves the masks of the others.
//% from "common/tree" import tree, real_tree
//% set abreast = LANES if ACROSS else 1

struct Element {
    value: Acc,
    // Its place among the reduced axes.
    index: u32,
    // One that is not lies outside the line.
    is_real: bool,
}

alias Block = array<Element, BLOCK>;

fn either_float(no: f32, yes: f32, is_yes: bool) -> f32 { return bitcast<f32>(select(bitcast<u32>(no), bitcast<u32>(yes), is_yes)); }

//% include "monoid/monoid"
//% include "common/workgroup_reduce"

// One thread's view of a chunk of a line.
struct Line {
    origin: Offsets,
    chunk: u32,
    // Its own first vector, and the end of the chunk's.
    first: u32,
    end: u32,
    exists: bool,
}

fn line_of(group: u32, row: u32, thread: u32) -> Line {
    let seat = seat_of(thread);
    let item = (group * ROWS + row) * params.teams + seat.team;
    let exists = seat.is_taken & (item < params.lines * params.chunks);
    var chunk = 0u;
    if params.chunks > 1u {
        chunk = item / params.lines;
    }
    let start = chunk * params.chunk_vectors;
    let end = min(start + params.chunk_vectors, params.vectors);
    let origin = offsets_along(Offsets(), (item - chunk * params.lines) * {{ abreast }}u, 1u, params.rank);
    return Line(origin, chunk, select(end, start + seat.member, exists), end, exists);
}

fn lane_strides() -> Offsets { return params.axes[ACROSS].strides; }

struct Spot {
    at: Offsets,
    // The place of its first lane in its row, which wraps before it, and the row's length, or 0 past the end.
    place: u32,
    row_len: u32,
    // Whether it is known to lie inside its row, if its line exists.
    is_whole: bool,
}

fn is_real(spot: Spot, lane: u32) -> bool { return spot.is_whole || {{ "spot.place + lane < spot.row_len" if RAGGED else "spot.row_len != 0u" }}; }

fn spot_of(line: Line, vector: u32, is_whole: bool) -> Spot {
    var place = min(vector, line.end - 1u);
    var at = line.origin;
//% if NESTED
    let row = place / params.row_vectors;
    place -= row * params.row_vectors;
    at = offsets_along(at, row, params.rank, params.all_axes);
//% endif
    let inner = params.axes[0];
    place *= {{ LANES // abreast }}u;
//% if ANCHORED
    place -= ({{ "params.dst_origin + at" ~ pick[0] if TAILS else "params.x0_origin + at" ~ pick[1] }}) % LANES;
//% endif
    return Spot(moved(at, place, inner.strides), place, select(0u, inner.len, vector < line.end), is_whole);
}

struct Reads {
    spots: array<Spot, ITEMS>,
    vectors: array<prologue_Fetched, ITEMS>,
}

fn read_block(line: Line, first: u32) -> Reads {
    let spots = array({% for i in range(ITEMS) %}spot_of(line, first + {{ i }}u * params.team_size, {{ "true" if WHOLE_MIDDLE and 0 < i < ITEMS - 1 else "false" }}), {% endfor %});
    return Reads(spots, array({% for i in range(ITEMS) %}prologue_fetch(spots[{{ i }}].at, lane_strides()), {% endfor %}));
}

alias Totals = array<State, {{ abreast }}>;

//% if MERGES
fn block_totals(reads: Reads) -> Totals {
    let states = array(
//% for i in range(ITEMS)
        either(IDENTITY, unpack(prologue_values(reads.vectors[{{ i }}])), is_real(reads.spots[{{ i }}], 0u)),
//% endfor
    );
    return array({{ tree("combine", "states", ITEMS) }});
}
//% elif BYTES
fn real_bytes(spot: Spot, word: u32) -> u32 {
//% if RAGGED
    let ends = vec2<u32>(max(vec2(0, i32(spot.row_len)) - bitcast<i32>(spot.place), vec2(0)));
    return bytes_below(ends.y, word) & ~bytes_below(ends.x, word);
//% else
    return select(0u, ~0u, is_real(spot, 0u));
//% endif
}

// Four at a time, or the arithmetic would take longer than the reads.
fn block_totals(reads: Reads) -> Totals {
    var total = 0u;
//% for i in range(ITEMS)
//% for w in range(x0.words)
    {
        let word = reads.vectors[{{ i }}].x0[{{ w }}] & real_bytes(reads.spots[{{ i }}], {{ w }}u);
//% if x0.dtype == "bool"
        total += countOneBits((((word & 0x7f7f7f7fu) + 0x7f7f7f7fu) | word) & 0x80808080u);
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

fn gather(block: Block) -> State {
    let words = array({% for i in range(BLOCK) %}block[{{ i }}].value{{ ".x" if accumulator == "u64" }}, {% endfor %});
    return widened({{ real_tree("u32_sum", "words", "select", "0u", BLOCK, RUN) }});
}
//% elif MONOID not in ["position", "exponentials", "moments"]
fn gather(block: Block) -> State {
    let states = array({% for i in range(BLOCK) %}lift(block[{{ i }}].value), {% endfor %});
    return {{ real_tree("combine", "states", "either", "IDENTITY", BLOCK, RUN) }};
}
//% endif

fn elements_of(fetched: prologue_Fetched, spot: Spot) -> array<Element, LANES> {
    let values = prologue_values(fetched);
    return array(
//% for j in range(LANES)
        Element(
            values[{{ j }}],
            {{ "params.index_origin + moved(spot.at, " ~ j ~ "u, lane_strides())" ~ pick[prologue.inputs | length + 1] if MONOID == "position" else "0u" }},
            is_real(spot, {{ j }}u),
        ),
//% endfor
    );
}

alias Elements = array<array<Element, LANES>, ITEMS>;

fn block_elements(reads: Reads) -> Elements {
    return array({% for i in range(ITEMS) %}elements_of(reads.vectors[{{ i }}], reads.spots[{{ i }}]), {% endfor %});
}

fn totals_of(elements: Elements) -> Totals {
    return array(
//% for line in range(abreast)
        gather(array({% for i in range(ITEMS) %}{% for j in ([line] if ACROSS else range(LANES)) %}elements[{{ i }}][{{ j }}], {% endfor %}{% endfor %})),
//% endfor
    );
}

fn block_totals(reads: Reads) -> Totals { return totals_of(block_elements(reads)); }
//% endif

// The whole team's totals, from each thread's own. Every thread must call this.
fn team_totals(own: Totals, thread: u32) -> Totals {
//% for line in range(abreast)
    let total{{ line }} = team_total(own[{{ line }}], thread);
//% if ROWS * abreast > 1
    if params.team_size > 1u {
        workgroupBarrier();
    }
//% endif
//% endfor
    return array({% for line in range(abreast) %}total{{ line }}, {% endfor %});
}
