// The workgroup memory of `attention/cooperative`: tiles of k and v, and for each subgroup a patch of scores and one of
// weights. Matrix loads and stores are never bounds-checked, so they touch only these. They are arrays of scalars,
// since Metal accepts no others, unless VECTORS says that the device takes arrays of four.
const CELL = {{ 4 if VECTORS else 1 }}u;
// In elements. Padding each row by 16 bytes avoids bank conflicts.
const PADDING = {{ 8 if FRAGMENT == "f16" else 4 }}u;
const k_PITCH = TILE_DEPTH + PADDING;
const v_PITCH = TILE_VALUES + PADDING;
const scores_PITCH = PATCH + {{ 8 if SHARE == 2 else 4 }}u;
const weights_PITCH = PATCH + PADDING;

//% for x, element, lines in [("k", FRAGMENT, "TILE_KEYS"), ("v", FRAGMENT, "TILE_KEYS"), ("scores", "f32", "TILE_ROWS"), ("weights", FRAGMENT, "TILE_ROWS")]
var<workgroup> {{ x }}_tile: array<{{ "vec4<" ~ element ~ ">" if VECTORS else element }}, {{ lines }} * {{ x }}_PITCH / CELL>;

fn {{ x }}_place(line: u32, column: u32) -> u32 { return line * ({{ x }}_PITCH / CELL) + column / CELL; }

fn write_{{ x }}(place: u32, four: vec4<{{ element }}>) {
//% if VECTORS
    {{ x }}_tile[place] = four;
//% else
    {% for i in range(4) %}{{ x }}_tile[place + {{ i }}u] = four[{{ i }}]; {% endfor %}
//% endif
}
//% endfor

fn read_scores(place: u32) -> vec4<f32> {
    return {% if VECTORS %}scores_tile[place]{% else %}vec4({% for i in range(4) %}scores_tile[place + {{ i }}u], {% endfor %}){% endif %};
}

fn narrowed(four: vec4<f32>) -> vec4<{{ FRAGMENT }}> {
    return {{ "bitcast<vec4<f16>>(vec2(f16_pair(four.x, four.y), f16_pair(four.z, four.w)))" if FRAGMENT == "f16" else "four" }};
}

// The lanes of a row take turns over the columns of the scores, four at a time, which avoids bank conflicts. The keys
// are staged in such an order that each lane's are neighbours all the same.
const LANE_KEYS = TILE_KEYS / {{ SHARE }}u;

fn line_of(key: u32) -> u32 { return (key % LANE_KEYS / 4u * {{ SHARE }}u + key / LANE_KEYS) * 4u + key % 4u; }

// The host guarantees that k and v lie in aligned vectors along their last axis, and hold f16 if the fragments do.
//% for o, width, axis, index in [(k, TILE_DEPTH, "DEPTH", K), (v, TILE_VALUES, "VALUES", V)]
//% set x, across = o.name, width // o.lanes
//% set vectors = TILE_KEYS * across
//% set reads = range((vectors + THREADS - 1) // THREADS)
alias {{ x }}_Reads = array<{{ x }}_Fetched, {{ reads | length }}>;

fn {{ x }}_prefetch(block: Block, key: u32, thread: u32) -> {{ x }}_Reads {
    let first = {{ "block.first_value" if x == "v" else "0u" }};
    return array(
//% for i in reads
//% set vector = "min(thread + %du, %du)" | format(i * THREADS, vectors - 1) if (i + 1) * THREADS > vectors else "(thread + %du)" | format(i * THREADS)
        {{ x }}_fetch(key_start(block, key + {{ vector }} / {{ across }}u){{ pick[index] }} + first + {{ vector }} % {{ across }}u * {{ o.lanes }}u, 1u),
//% endfor
    );
}

fn {{ x }}_stage(reads: {{ x }}_Reads, thread: u32) {
//% for i in reads
    if {{ "true" if (i + 1) * THREADS <= vectors else "thread < " ~ (vectors - i * THREADS) ~ "u" }} {
        let column = (thread + {{ i * THREADS }}u) % {{ across }}u * {{ o.lanes }}u;
        let place = {{ x }}_place(line_of((thread + {{ i * THREADS }}u) / {{ across }}u), column);
        var words = reads[{{ i }}];
//% if x == "k" and IS_RAGGED
        let bytes = (max(params.axes[DEPTH].len, column) - column) * {{ o.size }}u;
        {% for w in range(o.words) %}words[{{ w }}] &= bytes_below(bytes, {{ w }}u); {% endfor %}
//% endif
//% if FRAGMENT == "f16"
        write_{{ x }}(place, bitcast<vec4<f16>>(vec2(words[0], words[1])));
        write_{{ x }}(place + 4u / CELL, bitcast<vec4<f16>>(vec2(words[2], words[3])));
//% else
        write_{{ x }}(place, as_vector({{ x }}_values(words)));
//% endif
    }
//% endfor
}
//% endfor

// coopLoadT reads rows, and coopLoad columns.
//% for x, element, role, load in [("k", FRAGMENT, "B", "coopLoad"), ("v", FRAGMENT, "B", "coopLoadT"), ("scores", "f32", "C", "coopLoadT"), ("weights", FRAGMENT, "A", "coopLoadT")]
//% set fragment = "coop_mat%dx%d<%s, %s>" | format(SIDE, SIDE, element, role)
fn {{ x }}_fragment(line: u32, column: u32) -> {{ fragment }} {
    return {{ load }}<{{ fragment }}>(&{{ x }}_tile[{{ x }}_place(line, column)], {{ x }}_PITCH / CELL);
}
//% endfor
