// Flash attention on cooperative matrices, with f32 scores and sums. Fragments are SIDE x SIDE, of FRAGMENT. Each
// subgroup has WARP_ROWS rows, whose q and sums stay in fragments, and takes STEP keys of a tile at a time. The host
// guarantees subgroups of SUBGROUP threads, and a depth of at most TILE_DEPTH.
//
// WGSL cannot read a fragment's elements, so scores and weights pass through workgroup memory, where SHARE lanes have
// each row. Rescaling the sums has to go the same way. It is therefore lazy: a peak moves only when some score passes
// it by HEADROOM. Keys are taken from the last, since position biases favour those.
//
// There are no subgroup operations here. Beside matrices, they have crashed a driver's compiler.
enable f16;
enable wgpu_cooperative_matrix;
diagnostic(off, derivative_uniformity);
//% include "common/prelude"
//% include "attention/parts"
//% include "attention/fragments"
//% include "attention/seen_tiles"
//% set SHARE = SUBGROUP // WARP_ROWS
//% set down, deep, across, own = range(WARP_ROWS // SIDE), range(TILE_DEPTH // SIDE), range(STEP // SIDE), range(STEP // 4 // SHARE)

const SHARE = {{ SHARE }}u;

// A lane that meets a score too far above its peak writes the step's first key here, for its subgroup to see.
var<workgroup> alarms: array<atomic<u32>, THREADS / SUBGROUP>;
// One number from each lane, for the others of its row.
var<workgroup> exchange: array<f32, THREADS>;

// Puts STEP columns of the sums in the patch of scores.
//% macro sums_to_patch(first)
            subgroupBarrier();
//% for j in across if first + j * SIDE < TILE_VALUES
//% for m in down
            coopStoreT(sums{{ m }}_{{ first // SIDE + j }}, &scores_tile[scores_place(warp + {{ m * SIDE }}u, {{ j * SIDE }}u)], scores_PITCH / CELL);
//% endfor
//% endfor
            subgroupBarrier();
//% endmacro

//% macro write_own_weights()
//% for i in own
            weights{{ i }} = weights_of(scores{{ i }}, peak);
            write_weights(own_weights + {{ 4 * i }}u / CELL, narrowed(weights{{ i }}));
//% endfor
            subgroupBarrier();
//% endmacro

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup_number: u32,
    @builtin(subgroup_invocation_id) lane_number: u32,
) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
    let block = block_of(group);
    // Other subgroups than promised give a wrong answer, for the self-test to find, and no stray access.
    let subgroup = subgroup_number % (THREADS / SUBGROUP);
    let lane = lane_number % SUBGROUP;
    let warp = subgroup * WARP_ROWS;
    let line = warp + lane % WARP_ROWS;
    let part = lane / WARP_ROWS;
    let column = part * (STEP / SHARE);
    let own_scores = scores_place(line, column);
    let own_weights = weights_place(line, column);

    let row = block.first_row + line;
    let at = row_start(block, row);
    let seen = keys_of(block, row);
    let first_row = block.first_row + warp;
    let seen_by_all = keys_between(block, first_row + WARP_ROWS - 1u, first_row);
    var seen_by_any = keys_between(block, first_row, first_row + WARP_ROWS - 1u);
    if first_row >= row_count() || seen_by_any.first == seen_by_any.end {
        seen_by_any = Span(0u, 0u);
    }

    let q_stride = params.axes[DEPTH].strides{{ pick[Q] }};
//% for first in range(0, TILE_DEPTH, STEP)
//% for i in own
    let q_read{{ first }}_{{ i }} = q_fetch(at{{ pick[Q] }} + (column + {{ first + 4 * i }}u) * q_stride, q_stride);
//% endfor
//% endfor
    find_seen_tiles(block, thread);
    var tiles = without_hidden((block.slice.end - block.slice.first + TILE_KEYS - 1u) / TILE_KEYS);
    var k_next: k_Reads;
    var v_next: v_Reads;
    if tiles > 0u {
        k_next = k_prefetch(block, block.slice.first + (tiles - 1u) * TILE_KEYS, thread);
        v_next = v_prefetch(block, block.slice.first + (tiles - 1u) * TILE_KEYS, thread);
    }
    // Metal is not known to zero a matrix that is declared without a value.
//% for i in own
    write_scores(own_scores + {{ 4 * i }}u / CELL, vec4(0f));
//% endfor
    atomicStore(&alarms[subgroup], ~0u);
//% for first in range(0, TILE_DEPTH, STEP)
    subgroupBarrier();
//% for i in own
    write_weights(own_weights + {{ 4 * i }}u / CELL, narrowed(within_depth(as_vector(q_values(q_read{{ first }}_{{ i }})), column + {{ first + 4 * i }}u)));
//% endfor
    subgroupBarrier();
//% for j in across if first + j * SIDE < TILE_DEPTH
    {% for m in down %}let q{{ m }}_{{ first // SIDE + j }} = weights_fragment(warp + {{ m * SIDE }}u, {{ j * SIDE }}u); {% endfor %}
//% endfor
//% endfor
    let zeros = {{ "coop_mat16x16<f32, C>()" if VECTORS else "scores_fragment(warp, 0u)" }};
//% for m in down
    {% for n in range(TILE_VALUES // SIDE) %}var sums{{ m }}_{{ n }} = zeros; {% endfor %}
//% endfor
//% for first in range(0, TILE_VALUES, STEP) if FLUSH_STEPS
    {% for i in own %}var flushed{{ first }}_{{ i }} = vec4(0f); {% endfor %}
//% endfor
    var peak = lowest_peak();
    var total = 0f;
    // How many steps the fragments of the sums hold.
    var steps = 0u;

    while tiles > 0u {
        let tile_start = block.slice.first + (tiles - 1u) * TILE_KEYS;
        workgroupBarrier();
        k_stage(k_next, thread);
        v_stage(v_next, thread);
        workgroupBarrier();
        tiles = without_hidden(tiles - 1u);
        let next = block.slice.first + (max(tiles, 1u) - 1u) * TILE_KEYS;
        k_next = k_prefetch(block, next, thread);
        v_next = v_prefetch(block, next, thread);

        for (var left = TILE_KEYS; left > 0u; left -= STEP) {
            let step = left - STEP;
            let key = tile_start + step;
            if key >= seen_by_any.end || key + STEP <= seen_by_any.first {
                continue;
            }
//% for i in own
            let fetched{{ i }} = fetch_for_scores(at, key + column + {{ 4 * i }}u);
//% endfor
//% for m in down
            {% for j in across %}var dots{{ m }}_{{ j }} = zeros; {% endfor %}
//% endfor
//% for d in deep
//% for j in across
            let key{{ d }}_{{ j }} = k_fragment(step + {{ j * SIDE }}u, {{ d * SIDE }}u);
            {% for m in down %}dots{{ m }}_{{ j }} = coopMultiplyAdd(q{{ m }}_{{ d }}, key{{ d }}_{{ j }}, dots{{ m }}_{{ j }}); {% endfor %}
//% endfor
//% endfor
//% for m in down
//% for j in across
            coopStoreT(dots{{ m }}_{{ j }}, &scores_tile[scores_place(warp + {{ m * SIDE }}u, {{ j * SIDE }}u)], scores_PITCH / CELL);
//% endfor
//% endfor
            subgroupBarrier();

//% for i in own
            var scores{{ i }} = as_vector(scores_of(as_array(read_scores(own_scores + {{ 4 * i }}u / CELL)), fetched{{ i }}, seen, key + column + {{ 4 * i }}u));
//% endfor
            if !holds_all(seen_by_all, key, STEP) {
//% for i in own
                scores{{ i }} = hide_outside(scores{{ i }}, seen, key + column + {{ 4 * i }}u);
//% endfor
            }
            var tops = scores0;
            {% for i in own[1:] %}tops = max(tops, scores{{ i }}); {% endfor %}
            let top = highest(tops);
            if rise(top, peak) > f32(HEADROOM) {
                atomicStore(&alarms[subgroup], key);
            }
            // The weights are written in the hope that the peak stays, so that they and the alarm share one barrier.
            {% for i in own %}var weights{{ i }}: vec4<f32>; {% endfor %}
{{ write_own_weights() }}
            if atomicLoad(&alarms[subgroup]) == key{{ " || steps == FLUSH_STEPS" if FLUSH_STEPS else "" }} {
                exchange[line * SHARE + part] = top;
                subgroupBarrier();
                var raised = peak;
                {% for other in range(SHARE) %}raised = max(raised, exchange[line * SHARE + {{ other }}u]); {% endfor %}
                let factor = exp2(rise(peak, raised));
                peak = raised;
                total *= factor;
                if steps > 0u {
//% for first in range(0, TILE_VALUES, STEP)
{{ sums_to_patch(first) }}
//% if FLUSH_STEPS
                    // One long chain of additions would lose more digits than f32 operands allow.
//% for i in own
                    flushed{{ first }}_{{ i }} = (flushed{{ first }}_{{ i }} + read_scores(own_scores + {{ 4 * i }}u / CELL)) * factor;
//% endfor
//% else
//% for i in own
                    write_scores(own_scores + {{ 4 * i }}u / CELL, read_scores(own_scores + {{ 4 * i }}u / CELL) * factor);
//% endfor
                    subgroupBarrier();
//% endif
//% for j in across if first + j * SIDE < TILE_VALUES
                    {% for m in down %}sums{{ m }}_{{ first // SIDE + j }} = {{ "zeros" if FLUSH_STEPS else "scores_fragment(warp + %du, %du)" | format(m * SIDE, j * SIDE) }}; {% endfor %}
//% endfor
//% endfor
                }
                steps = 0u;
{{ write_own_weights() }}
            }
            total += sum_of(weights0{% for i in own[1:] %} + weights{{ i }}{% endfor %});
            steps++;

//% for j in across
            {% for m in down %}let weight{{ m }}_{{ j }} = weights_fragment(warp + {{ m * SIDE }}u, {{ j * SIDE }}u); {% endfor %}
//% for n in range(TILE_VALUES // SIDE)
            let value{{ j }}_{{ n }} = v_fragment(step + {{ j * SIDE }}u, {{ n * SIDE }}u);
            {% for m in down %}sums{{ m }}_{{ n }} = coopMultiplyAdd(weight{{ m }}_{{ j }}, value{{ j }}_{{ n }}, sums{{ m }}_{{ n }}); {% endfor %}
//% endfor
//% endfor
        }
    }

    subgroupBarrier();
    exchange[line * SHARE + part] = total;
    subgroupBarrier();
    let whole = exchange[line * SHARE]{% for other in range(1, SHARE) %} + exchange[line * SHARE + {{ other }}u]{% endfor %};
//% for first in range(0, TILE_VALUES, STEP)
{{ sums_to_patch(first) }}
//% for i in own
    store_results(block, row, at, column + {{ first + 4 * i }}u, read_scores(own_scores + {{ 4 * i }}u / CELL){{ " + flushed%d_%d" | format(first, i) if FLUSH_STEPS else "" }}, peak, whole);
//% endfor
//% endfor
}
