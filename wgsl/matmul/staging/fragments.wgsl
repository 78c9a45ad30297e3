// Stages one operand for cooperative matrices, in a tile that lies as the operand does.
//
// The host guarantees that a dense operand is contiguous along its vectors. For f16 fragments it holds f16, or bf16
// that the scaling turns into f16, and its words are staged unchanged, as those of patches are. Any other operand
// is decoded into words of the fragments' type.
//% set x = side.name
//% set lines = [TILE_M, TILE_N][side.axis]
//% set inner, outer = (TILE_K, lines) if side.along_k else (lines, TILE_K)
//% set vectors = inner // side.lanes * outer
//% set reads = (vectors + THREADS - 1) // THREADS
//% set size = side.formula.inputs[0].size if side.loader == "dense" else 2 if FRAGMENT == "f16" else 4
//% set words = side.lanes * size // 4
// Padding each row by 16 bytes avoids bank conflicts. The last row goes without, since two of the largest
// workgroups only just fit on a core.
const {{ x }}_PITCH = {{ inner }}u + PADDING;
const {{ x }}_STAGE = {{ outer }}u * {{ x }}_PITCH;
var<workgroup> {{ x }}_tile: array<{{ "vec4<f16>" if VECTORS else FRAGMENT }}, (STAGES * {{ x }}_STAGE - PADDING) / CELL>;

// The place of one of a thread's vectors, along the contiguous axis and along the other.
fn {{ x }}_place(thread: u32, vector: u32) -> vec2<u32> {
    let index = thread + vector * THREADS;
//% if side.loader == "blocks"
    // The groups of neighbouring lines lie side by side in memory.
    return vec2(index / {{ lines }}u * 32u, index % {{ lines }}u);
//% elif side.loader == "patches" and not CHANNELS_LAST and vectors % THREADS == 0 and lines % reads == 0
    // Neighbouring threads take neighbouring pixels, and a thread's vectors have the same terms, which it finds just once.
    return vec2(thread / {{ lines // reads }}u * {{ side.lanes }}u, thread % {{ lines // reads }}u + vector * {{ lines // reads }}u);
//% else
    var row = index / {{ inner // side.lanes }}u;
//% if inner == 32 and FRAGMENT == "f16"
    // Rows are 64 bytes, so neighbouring threads store two at once. This swizzle puts them four apart, where they share no bank.
    row = row / 8u * 8u + row % 2u * 4u + row / 2u % 4u;
//% endif
    return vec2(index % {{ inner // side.lanes }}u * {{ side.lanes }}u, row);
//% endif
}

alias {{ x }}_Reads = array<{{ x }}_Fetched, {{ reads }}>;
alias {{ x }}_Step = array<array<u32, {{ words }}>, {{ reads }}>;

fn {{ x }}_prefetch(corner: {{ x }}_Cursor, thread: u32) -> {{ x }}_Reads {
//% for i in range(reads)
    let place{{ i }} = {{ x }}_place(thread, {{ i }}u).{{ "yx" if side.along_k else "xy" }};
//% endfor
    return array({% for i in range(reads) %}{{ x }}_fetch({{ x }}_moved(corner, place{{ i }}.x, place{{ i }}.y), 1u), {% endfor %});
}

//% if side.loader != "dense"
fn {{ x }}_decode_step(reads: {{ x }}_Reads) -> {{ x }}_Step {
    var step: {{ x }}_Step;
//% for i in range(reads)
//% if side.loader == "patches" and size == 2 and side.formula.inputs[0].fetch == "strided"
    let halves{{ i }} = {{ x }}_masked(reads[{{ i }}]);
//% for w in range(words)
    step[{{ i }}][{{ w }}] = insertBits(halves{{ i }}[{{ 2 * w }}].x, halves{{ i }}[{{ 2 * w + 1 }}].x, 16u, 16u);
//% endfor
//% elif side.loader == "patches" and size == 2
    step[{{ i }}] = {{ x }}_masked(reads[{{ i }}]);
//% else
    let values{{ i }} = {{ x }}_decode(reads[{{ i }}]);
//% for w in range(words)
    step[{{ i }}][{{ w }}] = {{ ("f16_pair(values%d[%d], values%d[%d])" | format(i, 2 * w, i, 2 * w + 1)) if size == 2 else ("bits_of(values%d[%d])" | format(i, w)) }};
//% endfor
//% endif
//% endfor
    return step;
}
//% endif

// Zeroes all but a step's first `lines` and `terms`.
fn {{ x }}_within(step: {{ x }}_Step, lines: u32, terms: u32, thread: u32) -> {{ x }}_Step {
    let ends = vec2({{ "terms, lines" if side.along_k else "lines, terms" }});
    var kept = step;
//% for i in range(reads)
    let place{{ i }} = {{ x }}_place(thread, {{ i }}u);
    let bytes{{ i }} = (max(ends.x, place{{ i }}.x) - place{{ i }}.x) * {{ size }}u;
//% for w in range(words)
    kept[{{ i }}][{{ w }}] &= select(0u, bytes_below(bytes{{ i }}, {{ w }}u), place{{ i }}.y < ends.y);
//% endfor
//% endfor
    return kept;
}

fn {{ x }}_first_terms(step: {{ x }}_Step, terms: u32, thread: u32) -> {{ x }}_Step { return {{ x }}_within(step, {{ lines }}u, terms, thread); }

fn {{ x }}_stage(step: {{ x }}_Step, stage: u32, thread: u32) {
//% for i in range(reads)
    if {{ "true" if (i + 1) * THREADS <= vectors else "thread < " ~ (vectors - i * THREADS) ~ "u" }} {
        let place = {{ x }}_place(thread, {{ i }}u);
        let first = stage * ({{ x }}_STAGE / CELL) + place.y * ({{ x }}_PITCH / CELL) + place.x / CELL;
        let words = step[{{ i }}];
//% if VECTORS
//% for j in range(side.lanes // 4)
        {{ x }}_tile[first + {{ j }}u] = bitcast<vec4<f16>>(vec2(words[{{ 2 * j }}], words[{{ 2 * j + 1 }}]));
//% endfor
//% elif FRAGMENT == "f16"
//% for j in range(side.lanes)
        {{ x }}_tile[first + {{ j }}u] = bitcast<vec2<f16>>(words[{{ j // 2 }}])[{{ j % 2 }}];
//% endfor
//% else
//% for j in range(side.lanes)
        {{ x }}_tile[first + {{ j }}u] = {{ x ~ "_decode(words)[" ~ j ~ "]" if side.loader == "dense" else "from_bits(words[" ~ j ~ "])" }};
//% endfor
//% endif
    }
//% endfor
}

//% set fragment = "coop_mat" ~ SIDE ~ "x" ~ SIDE ~ "<" ~ FRAGMENT ~ ", " ~ x | upper ~ ">"
fn {{ x }}_fragment(stage: u32, line: u32, k: u32) -> {{ fragment }} {
    let first = stage * {{ x }}_STAGE + {{ "line * " ~ x ~ "_PITCH + k" if side.along_k else "k * " ~ x ~ "_PITCH + line" }};
    // coopLoadT reads rows, and coopLoad columns.
    return coopLoad{{ "T" if side.along_k != side.axis else "" }}<{{ fragment }}>(&{{ x }}_tile[first / CELL], {{ x }}_PITCH / CELL);
}
