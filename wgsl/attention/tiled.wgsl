// Flash attention on register tiles, for any device, dtype, strides and depth. Threads form a grid of DOWN x ACROSS.
// Each has THREAD_ROWS rows, which lie DOWN apart, and of those four keys of each tile and THREAD_VECTORS vectors of
// values. Both products go through workgroup memory: q·k in steps of DEPTH_STEP, and the weights by v in steps of
// KEY_STEP. Without HAS_PRODUCTS the formula reads scores that were stored, and there is no q or k.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "attention/parts"
//% set rows, vectors = range(THREAD_ROWS), range(THREAD_VECTORS)
//% set ACROSS, DOWN = TILE_KEYS // 4, TILE_ROWS // THREAD_ROWS
//% set THREADS = ACROSS * DOWN
//% set q_reads, k_reads = range(TILE_ROWS * DEPTH_STEP // 4 // THREADS), range(TILE_KEYS * DEPTH_STEP // 4 // THREADS)
//% set v_reads = range(KEY_STEP * TILE_VALUES // 4 // THREADS)

const ACROSS = {{ ACROSS }}u;
const DOWN = {{ DOWN }}u;
const THREADS = {{ THREADS }}u;
// In vectors. The padding avoids bank conflicts.
const STEP_WIDTH = DEPTH_STEP / 4u;
const STEP_PITCH = STEP_WIDTH + 1u;
const WEIGHTS_PITCH = ACROSS + 1u;
const V_PITCH = TILE_VALUES / 4u;

// A step of q and then one of k. Once the scores are known, their weights.
var<workgroup> tile: array<vec4<f32>, max((TILE_ROWS + TILE_KEYS) * STEP_PITCH, TILE_ROWS * WEIGHTS_PITCH)>;
// A step of v. Before that, and at the end, one number for each row of each thread.
var<workgroup> v_tile: array<vec4<f32>, max(KEY_STEP * V_PITCH, THREADS * THREAD_ROWS / 4u)>;

// Gives each of a thread's rows the `join` of `name` over the threads that share it, as `joined`.
//% macro across_threads(name, join)
//% for i in range(THREAD_ROWS // 4)
        v_tile[{{ i }}u * THREADS + thread] = vec4({% for m in range(4) %}{{ name }}{{ 4 * i + m }}, {% endfor %});
//% endfor
        workgroupBarrier();
//% for i in range(THREAD_ROWS // 4)
        var joined{{ i }} = v_tile[{{ i }}u * THREADS + y * ACROSS];
//% for other in range(1, ACROSS)
        joined{{ i }} = {{ join }}(joined{{ i }}, v_tile[{{ i }}u * THREADS + y * ACROSS + {{ other }}u]);
//% endfor
//% endfor
//% endmacro

fn vector_sum(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> { return a + b; }

//% macro fetch_products(key, depth)
        let q_shift = ({{ depth }} + step_depth) * across{{ pick[Q] }};
//% for i in q_reads
        q{{ i }} = q_fetch(q_start{{ i }} + q_shift, across{{ pick[Q] }});
//% endfor
//% for i in k_reads
        k{{ i }} = k_fetch(moved(key_start(block, {{ key }} + step_line + {{ i }}u * THREADS / STEP_WIDTH), {{ depth }} + step_depth, across){{ pick[K] }}, across{{ pick[K] }});
//% endfor
//% endmacro

//% macro fetch_values(key)
//% for i in v_reads
        v{{ i }} = v_fetch(key_start(block, {{ key }} + (thread + {{ i }}u * THREADS) / V_PITCH){{ pick[V] }} + (block.first_value + (thread + {{ i }}u * THREADS) % V_PITCH * 4u) * v_stride, v_stride);
//% endfor
//% endmacro

//% call for_each_group(THREADS)
    let block = block_of(group);
    let x = thread % ACROSS;
    let y = thread / ACROSS;
    let v_stride = params.axes[VALUES].strides{{ pick[V] }};
    let seen_by_all = keys_between(block, block.first_row + TILE_ROWS - 1u, block.first_row);
//% for m in rows
    var peak{{ m }} = lowest_peak();
    var total{{ m }} = 0f;
    {% for n in vectors %}var sums{{ m }}_{{ n }} = vec4(0f); {% endfor %}
//% endfor
//% if HAS_PRODUCTS
    let across = params.axes[DEPTH].strides;
    let step_line = thread / STEP_WIDTH;
    let step_depth = thread % STEP_WIDTH * 4u;
//% for i in q_reads
    let q_start{{ i }} = row_start(block, block.first_row + step_line + {{ i }}u * THREADS / STEP_WIDTH){{ pick[Q] }};
    var q{{ i }}: q_Fetched;
//% endfor
    {% for i in k_reads %}var k{{ i }}: k_Fetched; {% endfor %}
    if block.slice.first < block.slice.end {
{{ fetch_products("block.slice.first", "0u") }}
    }
//% endif

    for (var first = block.slice.first; first < block.slice.end; first += TILE_KEYS) {
        {% for m in rows %}var scores{{ m }} = vec4(0f); {% endfor %}
//% if HAS_PRODUCTS
        for (var depth = 0u; depth < params.axes[DEPTH].len; depth += DEPTH_STEP) {
            workgroupBarrier();
//% for i in q_reads
            tile[(step_line + {{ i }}u * THREADS / STEP_WIDTH) * STEP_PITCH + step_depth / 4u] = within_depth(as_vector(q_values(q{{ i }})), depth + step_depth);
//% endfor
//% for i in k_reads
            // A thread's four keys lie ACROSS lines apart, so that neighbouring threads read neighbouring lines.
            let key{{ i }} = step_line + {{ i }}u * THREADS / STEP_WIDTH;
            tile[(TILE_ROWS + key{{ i }} % 4u * ACROSS + key{{ i }} / 4u) * STEP_PITCH + step_depth / 4u] = within_depth(as_vector(k_values(k{{ i }})), depth + step_depth);
//% endfor
            workgroupBarrier();
            let is_last = depth + DEPTH_STEP >= params.axes[DEPTH].len;
{{ fetch_products("select(first, first + TILE_KEYS, is_last)", "select(depth + DEPTH_STEP, 0u, is_last)") }}
//% for d in range(DEPTH_STEP // 4)
            {
                {% for j in range(4) %}let key{{ j }} = tile[(TILE_ROWS + {{ j }}u * ACROSS + x) * STEP_PITCH + {{ d }}u]; {% endfor %}
//% for m in rows
                let query{{ m }} = tile[(y + {{ m }}u * DOWN) * STEP_PITCH + {{ d }}u];
//% for lane in "xyzw"
                scores{{ m }} = fma(vec4(query{{ m }}.{{ lane }}), vec4({% for j in range(4) %}key{{ j }}.{{ lane }}, {% endfor %}), scores{{ m }});
//% endfor
//% endfor
            }
//% endfor
        }
//% else
        workgroupBarrier();
//% endif
        {% for i in v_reads %}var v{{ i }}: v_Fetched; {% endfor %}
{{ fetch_values("first") }}

        let key = first + 4u * x;
//% for m in rows
        let row{{ m }} = block.first_row + y + {{ m }}u * DOWN;
        scores{{ m }} = as_vector(scores_of(as_array(scores{{ m }}), fetch_for_scores(row_start(block, row{{ m }}), key), keys_of(block, row{{ m }}), key));
//% endfor
        if first < seen_by_all.first || first + TILE_KEYS > seen_by_all.end {
//% for m in rows
            scores{{ m }} = hide_outside(scores{{ m }}, keys_of(block, row{{ m }}), key);
//% endfor
        }
        {% for m in rows %}let top{{ m }} = max(peak{{ m }}, highest(scores{{ m }})); {% endfor %}
{{ across_threads("top", "max") }}
//% for m in rows
        let factor{{ m }} = exp2(rise(peak{{ m }}, joined{{ m // 4 }}[{{ m % 4 }}]));
        peak{{ m }} = joined{{ m // 4 }}[{{ m % 4 }}];
        let weights{{ m }} = weights_of(scores{{ m }}, peak{{ m }});
        tile[(y + {{ m }}u * DOWN) * WEIGHTS_PITCH + x] = weights{{ m }};
        total{{ m }} = fma(total{{ m }}, factor{{ m }}, sum_of(weights{{ m }}));
        // Each tile is summed from zero. One long chain of additions would lose too many digits.
        {% for n in vectors %}sums{{ m }}_{{ n }} *= factor{{ m }}; var tile_sums{{ m }}_{{ n }} = vec4(0f); {% endfor %}
//% endfor

        for (var done = 0u; done < TILE_KEYS; done += KEY_STEP) {
            workgroupBarrier();
//% for i in v_reads
            v_tile[thread + {{ i }}u * THREADS] = as_vector(v_values(v{{ i }}));
//% endfor
            workgroupBarrier();
            if done + KEY_STEP < TILE_KEYS {
{{ fetch_values("first + done + KEY_STEP") }}
            }
//% for step in range(KEY_STEP // 4)
            {
//% for n in vectors
                {% for j in range(4) %}let value{{ j }}_{{ n }} = v_tile[{{ 4 * step + j }}u * V_PITCH + {{ n }}u * ACROSS + x]; {% endfor %}
//% endfor
//% for m in rows
                let four{{ m }} = tile[(y + {{ m }}u * DOWN) * WEIGHTS_PITCH + done / 4u + {{ step }}u];
//% for j in range(4)
                {% for n in vectors %}tile_sums{{ m }}_{{ n }} = fma(vec4(four{{ m }}[{{ j }}]), value{{ j }}_{{ n }}, tile_sums{{ m }}_{{ n }}); {% endfor %}
//% endfor
//% endfor
            }
//% endfor
        }
//% for m in rows
        {% for n in vectors %}sums{{ m }}_{{ n }} += tile_sums{{ m }}_{{ n }}; {% endfor %}
//% endfor
    }

    workgroupBarrier();
{{ across_threads("total", "vector_sum") }}
//% for m in rows
    let row{{ m }} = block.first_row + y + {{ m }}u * DOWN;
    let at{{ m }} = row_start(block, row{{ m }});
//% for n in vectors
    store_results(block, row{{ m }}, at{{ m }}, 4u * (x + {{ n }}u * ACROSS), sums{{ m }}_{{ n }}, peak{{ m }}, joined{{ m // 4 }}[{{ m % 4 }}]);
//% endfor
//% endfor
//% endcall
