// Stages one operand for the register-tiled multiply: a row for each k, made of quads of 4 neighbouring lines.
//
// An operand whose vectors lie along K is read in blocks of 4 x 4, which a thread transposes in its registers. The
// host then guarantees a whole number of blocks for each thread, and elements of 4 bytes if the operand is dense.
//% set x = side.name
//% set k_major = [A_K_MAJOR, B_K_MAJOR][side.axis]
//% set across = [TILE_M, TILE_N][side.axis] // 4
//% set quads = across * TILE_K
//% set reads = (quads + THREADS - 1) // THREADS
// Where threads run along K, one quad of padding avoids bank conflicts.
const {{ x }}_PITCH = {{ across + k_major }}u;
var<workgroup> {{ x }}_tile: array<Quad, STAGES * TILE_K * {{ x }}_PITCH>;

// Where term k begins in a stage. Transposed rows are swizzled, so that those stored at once share no bank.
fn {{ x }}_row(k: u32) -> u32 { return {{ "(k % 4u * (TILE_K / 4u) + k / 4u)" if side.along_k else "k" }} * {{ x }}_PITCH; }

// The quad of lines, and the k, of one of a thread's quads. Neighbouring threads follow the operand's memory.
fn {{ x }}_place(thread: u32, quad: u32) -> vec2<u32> {
    let index = thread + {{ "quad / 4u" if side.along_k else "quad" }} * THREADS;
//% if side.along_k and k_major
    return vec2(index / (TILE_K / 4u), index % (TILE_K / 4u) * 4u + quad % 4u);
//% elif side.along_k
    return vec2(index % {{ across }}u, index / {{ across }}u * 4u + quad % 4u);
//% elif k_major
    return vec2(index / TILE_K, index % TILE_K);
//% else
    return vec2(index % {{ across }}u, index / {{ across }}u);
//% endif
}

alias {{ x }}_Reads = array<{{ x }}_Fetched, {{ reads }}>;

fn {{ x }}_prefetch(corner: {{ x }}_Cursor, thread: u32) -> {{ x }}_Reads {
//% for i in range(reads)
    let place{{ i }} = {{ x }}_place(thread, {{ i // 4 * 4 if side.along_k else i }}u);
    let at{{ i }} = {{ x }}_moved(corner, 4u * place{{ i }}.x + {{ i % 4 if side.along_k else 0 }}u, place{{ i }}.y);
//% endfor
    return array({% for i in range(reads) %}{{ x }}_fetch(at{{ i }}, 1u), {% endfor %});
}

//% if side.loader == "dense"
alias {{ x }}_Step = {{ x }}_Reads;
//% else
alias {{ x }}_Step = array<{{ x }}_Values, {{ reads }}>;

fn {{ x }}_decode_step(reads: {{ x }}_Reads) -> {{ x }}_Step {
    return array({% for i in range(reads) %}{{ x }}_decode(reads[{{ i }}]), {% endfor %});
}
//% endif

// Zeroes all but a step's first `terms`.
fn {{ x }}_first_terms(step: {{ x }}_Step, terms: u32, thread: u32) -> {{ x }}_Step {
    var kept = {{ x }}_Step();
//% for i in range(reads)
    if {{ x }}_place(thread, {{ i }}u).y < terms {
//% if side.along_k
        {% for line in range(i // 4 * 4, i // 4 * 4 + 4) %}kept[{{ line }}][{{ i % 4 }}] = step[{{ line }}][{{ i % 4 }}]; {% endfor %}
//% else
        kept[{{ i }}] = step[{{ i }}];
//% endif
    }
//% endfor
    return kept;
}

fn {{ x }}_stage(step: {{ x }}_Step, stage: u32, thread: u32) {
//% for i in range(reads)
    if {{ "true" if (i + 1) * THREADS <= quads else "thread < " ~ (quads - i * THREADS) ~ "u" }} {
        let place = {{ x }}_place(thread, {{ i }}u);
//% if side.along_k
        let vector = array({% for line in range(i // 4 * 4, i // 4 * 4 + 4) %}step[{{ line }}][{{ i % 4 }}], {% endfor %});
//% else
        let vector = step[{{ i }}];
//% endif
        let values = {{ x ~ "_decode(vector)" if side.loader == "dense" else "vector" }};
        {{ x }}_tile[stage * TILE_K * {{ x }}_PITCH + {{ x }}_row(place.y) + place.x] = Quad(values[0], values[1], values[2], values[3]);
    }
//% endfor
}
