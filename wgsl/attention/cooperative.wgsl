// Flash attention on cooperative matrices, with f32 scores and sums. Fragments are SIDE x SIDE, of FRAGMENT. Each
// subgroup has WARP_ROWS rows, whose q and sums stay in fragments. The host guarantees subgroups of SUBGROUP threads,
// and a depth of at most TILE_DEPTH.
//
// WGSL cannot read a fragment's elements, so scores and weights pass through patches of workgroup memory, PATCH columns
// at a time. There SHARE lanes have each row. Rescaling the sums has to go the same way. It is therefore lazy: a peak
// moves only when some score passes it by HEADROOM. Keys are taken from the last, since position biases favour those.
//
// The loop is software-pipelined: one tile's weights multiply v while the next tile's are computed. There are no
// subgroup operations, which have crashed a driver's compiler beside matrices.
enable f16;
enable wgpu_cooperative_matrix;
diagnostic(off, derivative_uniformity);
//% from "common/entry" import for_each_group_of_subgroups
//% include "common/prelude"
//% include "attention/parts"
//% set SHARE = SUBGROUP // WARP_ROWS
//% include "attention/fragments"
//% include "attention/seen_tiles"
//% set down, own = range(WARP_ROWS // SIDE), range(0, PATCH, 4 * SHARE)
//% set key_patches, value_patches = range(0, TILE_KEYS, PATCH), range(0, TILE_VALUES, PATCH)

// A lane that meets a score too far above its peak writes the tile's first key here, for its subgroup to see. Like every
// array here it is a multiple of 16 bytes, since a driver packs them together and matrix loads need that alignment.
var<workgroup> alarms: array<atomic<u32>, (THREADS / SUBGROUP + 3u) / 4u * 4u>;

// Fragments are named by their row among `down` and their first column. So are a lane's vectors of scores, by the
// column of their row's first lane.

// Puts the columns of the fragments `name`, from `first` to at most `end`, in the patch of scores.
//% macro to_patch(name, first, end)
        subgroupBarrier();
//% for j in range(first, [first + PATCH, end] | min, SIDE)
//% for m in down
        coopStoreT({{ name }}{{ m }}_{{ j }}, &scores_tile[scores_place(warp + {{ m * SIDE }}u, {{ j - first }}u)], scores_PITCH / CELL);
//% endfor
//% endfor
        subgroupBarrier();
//% endmacro

// Fills those columns of the left-hand fragments `name` with the vector that the caller gives for each.
//% macro from_lanes(name, first, end)
        subgroupBarrier();
//% for i in own
        write_weights(own_weights + {{ i }}u / CELL, narrowed({{ caller(first + i) | trim }}));
//% endfor
        subgroupBarrier();
//% for j in range(first, [first + PATCH, end] | min, SIDE)
        {% for m in down %}{{ name }}{{ m }}_{{ j }} = weights_fragment(warp + {{ m * SIDE }}u, {{ j - first }}u); {% endfor %}
//% endfor
//% endmacro

//% macro weigh_scores()
        added = vec4(0f);
//% for first in key_patches
//% for i in own
        let four{{ first + i }} = weights_of(scores{{ first + i }}, peak);
        added += four{{ first + i }};
//% endfor
//% call(j) from_lanes("weights", first, TILE_KEYS)
four{{ j }}
//% endcall
//% endfor
//% endmacro

//% macro add_weighted_values()
//% for j in range(0, TILE_KEYS, SIDE)
//% for n in range(0, TILE_VALUES, SIDE)
        let value{{ j }}_{{ n }} = v_fragment({{ j }}u, {{ n }}u);
        {% for m in down %}sums{{ m }}_{{ n }} = coopMultiplyAdd(weights{{ m }}_{{ j }}, value{{ j }}_{{ n }}, sums{{ m }}_{{ n }}); {% endfor %}
//% endfor
//% endfor
//% endmacro

// Gives `joined` the `join` of `name` over the lanes of a row.
//% macro across_lanes(name, join)
        subgroupBarrier();
        write_scores(own_scores, vec4({{ name }}));
        subgroupBarrier();
        var joined = read_scores(scores_place(line, 0u)).x;
        {% for other in range(1, SHARE) %}joined = {{ join }}(joined, read_scores(scores_place(line, {{ 4 * other }}u)).x); {% endfor %}
//% endmacro

//% call for_each_group_of_subgroups()
    let block = block_of(group);
    let warp = subgroup * WARP_ROWS;
    let line = warp + lane % SUBGROUP / {{ SHARE }}u;
    let column = lane % {{ SHARE }}u * 4u;
    let own_scores = scores_place(line, column);
    let own_weights = weights_place(line, column);
    let row = block.first_row + line;
    let at = row_start(block, row);
    let seen = keys_of(block, row);

    let q_stride = params.axes[DEPTH].strides{{ pick[Q] }};
//% for d in range(0, TILE_DEPTH + (-TILE_DEPTH) % PATCH, 4 * SHARE)
    let q_read{{ d }} = q_fetch(at{{ pick[Q] }} + (column + {{ d }}u) * q_stride, q_stride);
//% endfor
    find_seen_tiles(block, thread);
    var tiles = without_hidden((block.slice.end - block.slice.first + TILE_KEYS - 1u) / TILE_KEYS);
    var k_next: k_Reads;
    var v_next: v_Reads;
    if tiles > 0u {
        k_next = k_prefetch(block, block.slice.first + (tiles - 1u) * TILE_KEYS, thread);
    }
    atomicStore(&alarms[subgroup], ~0u);
    // Metal is not known to zero a matrix that is declared without a value.
//% for i in own
    write_scores(own_scores + {{ i }}u / CELL, vec4(0f));
    write_weights(own_weights + {{ i }}u / CELL, narrowed(vec4(0f)));
//% endfor
    subgroupBarrier();
    let zeros = {{ "coop_mat16x16<f32, C>()" if VECTORS else "scores_fragment(warp, 0u)" }};
    let no_weights = weights_fragment(warp, 0u);
//% for m in down
    {% for d in range(0, TILE_DEPTH, SIDE) %}var q{{ m }}_{{ d }} = no_weights; {% endfor %}
    {% for j in range(0, TILE_KEYS, SIDE) %}var weights{{ m }}_{{ j }} = no_weights; {% endfor %}
    {% for n in range(0, TILE_VALUES, SIDE) %}var sums{{ m }}_{{ n }} = zeros; {% endfor %}
//% endfor
//% for first in range(0, TILE_DEPTH, PATCH)
//% call(d) from_lanes("q", first, TILE_DEPTH)
within_depth(as_vector(q_values(q_read{{ d }})), column + {{ d }}u)
//% endcall
//% endfor
//% for first in value_patches if FLUSH_TILES
    {% for i in own %}var flushed{{ first + i }} = vec4(0f); {% endfor %}
//% endfor
    var peak = lowest_peak();
    var total = 0f;
    // How many tiles the fragments of the sums hold.
    var summed = 0u;

    while tiles > 0u {
        let key = block.slice.first + (tiles - 1u) * TILE_KEYS;
        workgroupBarrier();
        k_stage(k_next, thread);
        v_stage(v_next, thread);
        workgroupBarrier();
        // A compiler that can count the iterations unrolls the loop, which is slower to build and to run.
        tiles = without_hidden(tiles - opaque_bits(1u));
        if pinned(block, key) {
            k_next = k_prefetch(block, block.slice.first + (max(tiles, 1u) - 1u) * TILE_KEYS, thread);
            v_next = v_prefetch(block, key, thread);
        }
        let own_key = key + column / 4u * LANE_KEYS;
//% for n in range(0, TILE_KEYS // SHARE, score.lanes)
        let fetched{{ n }} = fetch_for_scores(at, own_key + {{ n }}u);
//% endfor

//% for m in down
        {% for j in range(0, TILE_KEYS, SIDE) %}var dots{{ m }}_{{ j }} = zeros; {% endfor %}
//% endfor
//% for d in range(0, TILE_DEPTH, SIDE)
//% for j in range(0, TILE_KEYS, SIDE)
        let key{{ d }}_{{ j }} = k_fragment({{ j }}u, {{ d }}u);
        {% for m in down %}dots{{ m }}_{{ j }} = coopMultiplyAdd(q{{ m }}_{{ d }}, key{{ d }}_{{ j }}, dots{{ m }}_{{ j }}); {% endfor %}
//% endfor
//% endfor
//% for first in key_patches
{{ to_patch("dots", first, TILE_KEYS) }}
//% for i in own
        let own_dots{{ first + i }} = read_scores(own_scores + {{ i }}u / CELL);
//% endfor
//% endfor
        // Every tile is masked. A branch for those at the edges would keep the softmax from overlapping the products.
//% for n in range(0, TILE_KEYS // SHARE, score.lanes)
        let made{{ n }} = scores_of(array({% for m in range(n, n + score.lanes) %}own_dots{{ m // 4 * 4 * SHARE }}[{{ m % 4 }}], {% endfor %}), fetched{{ n }}, seen, own_key + {{ n }}u);
//% for m in range(0, score.lanes, 4)
        let scores{{ (n + m) * SHARE }} = hide_outside(vec4({% for i in range(4) %}made{{ n }}[{{ m + i }}], {% endfor %}), seen, own_key + {{ n + m }}u);
//% endfor
//% endfor
{{ add_weighted_values() }}
        var tops = scores0;
        {% for j in range(4 * SHARE, TILE_KEYS, 4 * SHARE) %}tops = max(tops, scores{{ j }}); {% endfor %}
        let top = highest(tops);
        if rise(top, peak) > f32(HEADROOM) {
            atomicStore(&alarms[subgroup], key);
        }
        // The weights are computed in the hope that the peak stays.
        var added: vec4<f32>;
{{ weigh_scores() }}
        if atomicLoad(&alarms[subgroup]) == key{{ " || summed == FLUSH_TILES" if FLUSH_TILES else "" }} {
{{ across_lanes("max(peak, top)", "max") }}
            let factor = exp2(rise(peak, joined));
            peak = joined;
            total *= factor;
            if summed > 0u {
//% for first in value_patches
{{ to_patch("sums", first, TILE_VALUES) }}
//% if FLUSH_TILES
                // One long chain of additions would lose more digits than f32 operands allow.
//% for i in own
                flushed{{ first + i }} = (flushed{{ first + i }} + read_scores(own_scores + {{ i }}u / CELL)) * factor;
//% endfor
//% else
//% for i in own
                write_scores(own_scores + {{ i }}u / CELL, read_scores(own_scores + {{ i }}u / CELL) * factor);
//% endfor
                subgroupBarrier();
//% endif
//% for n in range(first, [first + PATCH, TILE_VALUES] | min, SIDE)
                {% for m in down %}sums{{ m }}_{{ n }} = {{ "zeros" if FLUSH_TILES else "scores_fragment(warp + %du, %du)" | format(m * SIDE, n - first) }}; {% endfor %}
//% endfor
//% endfor
            }
            summed = 0u;
{{ weigh_scores() }}
        }
        total += sum_of(added);
        summed++;
    }
    workgroupBarrier();
    v_stage(v_next, thread);
    workgroupBarrier();
{{ add_weighted_values() }}

{{ across_lanes("total", "plus") }}
//% for first in value_patches
{{ to_patch("sums", first, TILE_VALUES) }}
//% for i in own
    store_results(block, row, at, column + {{ first + i }}u, read_scores(own_scores + {{ i }}u / CELL){{ " + flushed%d" | format(first + i) if FLUSH_TILES else "" }}, peak, joined);
//% endfor
//% endfor
//% endcall
