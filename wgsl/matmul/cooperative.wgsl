// The cooperative-matrix kernel, with f32 sums. `formula` is the fragments' type, SIDE their size.
// A workgroup takes TILE_M x TILE_N results, TILE_K terms a step; a subgroup takes SHARE_M x SHARE_N.
// The host guarantees subgroups of SUBGROUP threads, and operands that are contiguous along their
// lane axis. With f16 fragments they hold f16, or bf16 that this kernel narrows.
// With LOW_SCALE, fragments along K are in turn the high and the low halves of f32 terms.
//
// Matrix loads and stores are never bounds-checked, so they touch only whole tiles of workgroup
// memory. Those are arrays of scalars, since Metal accepts no others, unless VECTORS says that the
// device takes arrays of four, which are quicker to fill.
enable f16;
enable wgpu_cooperative_matrix;
diagnostic(off, derivative_uniformity);
//% include "common/prelude"
//% include "matmul/block"
//% if scales is defined
//% include "matmul/scales"
//% endif
//% set matrix = "coop_mat" ~ SIDE ~ "x" ~ SIDE
//% set narrows = misfits is defined and scales is not defined
//% set splits = LOW_SCALE is defined and LOW_SCALE
//% set down = SHARE_M // SIDE
//% set across = SHARE_N // SIDE

// Sums reach the output through here, a fragment of each subgroup at a time: WGSL has no other way
// to their elements.
const PATCH = SIDE * SIDE;
var<workgroup> patches: array<f32, THREADS / SUBGROUP * PATCH>;

const CELL = {{ 4 if VECTORS else 1 }}u;
const PADDING = {{ 8 if formula == "f16" else 4 }}u;

//% for o, side in [(a, TILE_M), (b, TILE_N)]
//% set x = o.name
//% set inner, outer = (TILE_K, side) if o.lane_axis == 1 else (side, TILE_K)
//% set vectors = inner // o.lanes * outer
//% set reads = (vectors + THREADS - 1) // THREADS
// The tile lies as the operand does, with each row but the last padded by 16 bytes. Two of the
// largest workgroups fit on a core only just.
const {{ x }}_PITCH = {{ inner }}u + PADDING;
const {{ x }}_STAGE = {{ outer }}u * {{ x }}_PITCH;
var<workgroup> {{ x }}_tile: array<{{ "vec4<f16>" if VECTORS else formula }}, (STAGES * {{ x }}_STAGE - PADDING) / CELL>;

// A vector's place along the contiguous axis, and along the other.
fn {{ x }}_place(index: u32) -> vec2<u32> {
    var row = index / {{ inner // o.lanes }}u;
//% if inner == 32 and formula == "f16"
    // Two such rows are stored at once, and share no banks if they are four apart.
    row = row / 8u * 8u + row % 2u * 4u + row / 2u % 4u;
//% endif
    return vec2(index % {{ inner // o.lanes }}u * {{ o.lanes }}u, row);
}

alias {{ x }}_Step = array<{{ x }}_Fetched, {{ reads }}>;

fn {{ x }}_step(corner: u32, thread: u32) -> {{ x }}_Step {
    let strides = vec2(1u, params.{{ x }}_{{ "side" if o.lane_axis == 1 else "depth" }});
    return array(
//% for i in range(reads)
        {{ x }}_fetch(corner + dot({{ x }}_place(thread + {{ i * THREADS }}u), strides), 1u),
//% endfor
    );
}

// Zeroes all but a step's first `lines` and `terms`.
fn {{ x }}_within(fetched: {{ x }}_Step, lines: u32, terms: u32, thread: u32) -> {{ x }}_Step {
    let ends = vec2({{ "terms, lines" if o.lane_axis == 1 else "lines, terms" }});
    var kept = fetched;
//% for i in range(reads)
    let place{{ i }} = {{ x }}_place(thread + {{ i * THREADS }}u);
    let bytes{{ i }} = (max(ends.x, place{{ i }}.x) - place{{ i }}.x) * {{ o.size }}u;
//% for w in range(o.words)
    kept[{{ i }}][{{ w }}] &= select(0u, bytes_below(bytes{{ i }}, {{ w }}u), place{{ i }}.y < ends.y);
//% endfor
//% endfor
    return kept;
}

fn {{ x }}_first_terms(fetched: {{ x }}_Step, terms: u32, thread: u32) -> {{ x }}_Step {
    return {{ x }}_within(fetched, {{ side }}u, terms, thread);
}

fn {{ x }}_stage(fetched: {{ x }}_Step, slot: u32, thread: u32) {
//% for i in range(reads)
    if {{ "true" if (i + 1) * THREADS <= vectors else "thread < " ~ (vectors - i * THREADS) ~ "u" }} {
        let place = {{ x }}_place(thread + {{ i * THREADS }}u);
        let first = slot * ({{ x }}_STAGE / CELL) + place.y * ({{ x }}_PITCH / CELL) + place.x / CELL;
//% if VECTORS
//% for j in range(o.lanes // 4)
        {{ x }}_tile[first + {{ j }}u] = bitcast<vec4<f16>>(vec2(fetched[{{ i }}][{{ 2 * j }}], fetched[{{ i }}][{{ 2 * j + 1 }}]));
//% endfor
//% elif formula == "f16"
//% for j in range(o.lanes)
        {{ x }}_tile[first + {{ j }}u] = bitcast<vec2<f16>>(fetched[{{ i }}][{{ j // 2 }}])[{{ j % 2 }}];
//% endfor
//% else
        let values = {{ x }}_values(fetched[{{ i }}]);
//% for j in range(o.lanes)
        {{ x }}_tile[first + {{ j }}u] = values[{{ j }}];
//% endfor
//% endif
    }
//% endfor
}

//% set role = matrix ~ "<" ~ formula ~ ", " ~ x | upper ~ ">"
fn {{ x }}_fragment(slot: u32, line: u32, k: u32) -> {{ role }} {
    let first = slot * {{ x }}_STAGE + {{ "line * " ~ x ~ "_PITCH + k" if o.lane_axis == 1 else "k * " ~ x ~ "_PITCH + line" }};
    // coopLoadT reads rows, and coopLoad columns.
    return coopLoad{{ "T" if (o.lane_axis == 1) == (x == "a") else "" }}<{{ role }}>(&{{ x }}_tile[first / CELL], {{ x }}_PITCH / CELL);
}
//% endfor

//% if narrows
//% include "matmul/narrowing"
//% endif

fn emit_patch(block: Block, first: u32, corner: vec2<u32>, lane: u32) {
//% for i in range(0, SIDE * SIDE, SUBGROUP * dst.lanes)
    let index{{ i }} = {{ i }}u + lane * {{ dst.lanes }}u;
    if {{ "true" if SUBGROUP * dst.lanes <= SIDE * SIDE else "index0 < PATCH" }} {
        let at = corner + vec2(index{{ i }} / SIDE, index{{ i }} % SIDE);
        emit(block, at.x, at.y, 1u, array(
//% for j in range(dst.lanes)
            patches[first + index{{ i }} + {{ j }}u]{{ " * unscale(block, at.x, at.y + " ~ j ~ "u)" if scales is defined else " * unscale()" if narrows else "" }},
//% endfor
        ));
    }
//% endfor
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup_number: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
    let block = block_of(group, 8u);
    let first_row = block.row * TILE_M;
    let first_col = block.col * TILE_N;
    // Narrower subgroups than promised give a wrong answer, for the self-test to find, and no stray access.
    let subgroup = subgroup_number % (THREADS / SUBGROUP);
    let share_row = subgroup / (TILE_N / SHARE_N) * SHARE_M;
    let share_col = subgroup % (TILE_N / SHARE_N) * SHARE_N;
    let own_patch = subgroup * PATCH;

//% include "matmul/first_steps"
//% if scales is defined
    if !report_fit(block, group, thread, lane) {
        return;
    }
//% endif
    // Metal is not known to zero a matrix that is declared without a value.
    for (var index = thread; index < PATCH; index += THREADS) {
        patches[index] = 0f;
    }
//% if narrows
    start_narrowing(thread);
//% endif
    workgroupBarrier();
    let zeros = coopLoadT<{{ matrix }}<f32, C>>(&patches[0], SIDE);
//% for m in range(down)
    {% for n in range(across) %}var sum{{ m }}_{{ n }} = zeros; {% endfor %}
//% if splits
    {% for n in range(across) %}var cross{{ m }}_{{ n }} = zeros; {% endfor %}
//% endif
//% endfor

    for (var first = 0u; first < block.depth; first += AHEAD * TILE_K) {
//% for ahead in range(AHEAD)
    {
//% include "matmul/steps"
//% if splits
//% include "matmul/split_step"
//% else
//% for turn in range(0, TILE_K, SIDE)
//% for m in range(down)
        let a{{ turn }}_{{ m }} = a_fragment(slot, share_row + {{ m * SIDE }}u, {{ turn }}u);
//% endfor
//% for n in range(across)
        let b{{ turn }}_{{ n }} = b_fragment(slot, share_col + {{ n * SIDE }}u, {{ turn }}u);
//% for m in range(down)
        sum{{ m }}_{{ n }} = coopMultiplyAdd(a{{ turn }}_{{ m }}, b{{ turn }}_{{ n }}, sum{{ m }}_{{ n }});
//% endfor
//% endfor
//% endfor
//% endif
    }
//% endfor
    }
//% if splits
//% for m in range(down)
    {% for n in range(across) %}sum{{ m }}_{{ n }} = sum{{ m }}_{{ n }} + cross{{ m }}_{{ n }} * (1f / f32(LOW_SCALE)); {% endfor %}
//% endfor
//% elif narrows
    if !report_fit(group, thread) {
        return;
    }
//% endif

    // Each copy of this loop's body makes the kernel slower to build, and by far the most where it reads scales.
//% set at_once = 1 if scales is defined else across
    let share_rows = {{ "SHARE_M" if scales is defined else "min(SHARE_M, params.rows - first_row)" }};
    for (var at = 0u; at < (share_rows + SIDE - 1u) / SIDE * {{ across }}u; at += {{ at_once }}u) {
        let corner = vec2(first_row + share_row, first_col + share_col) + SIDE * vec2(at / {{ across }}u, at % {{ across }}u);
//% for n in range(at_once)
        workgroupBarrier();
        switch at {
//% for i in range(0, down * across, at_once)
            {{ "case " ~ i ~ "u" if i > 0 else "default" }}: { coopStoreT(sum{{ i // across }}_{{ i % across + n }}, &patches[own_patch], SIDE); }
//% endfor
        }
        workgroupBarrier();
        emit_patch(block, own_patch, corner + vec2(0u, {{ n * SIDE }}u), lane);
//% endfor
    }
}
