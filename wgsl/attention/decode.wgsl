// Flash-decoding, for up to 8 rows, which reads k and v once at the speed of memory. THREADS threads form teams of
// TEAM. A team takes UNROLL keys of each tile, and each member `k.lanes` elements of their depth and of their values.
// Every team keeps an online softmax of its own, and those are merged at the end. The host guarantees that a team
// spans the depth.
//% from "common/entry" import for_each_group
//% from "common/tree" import tree
//% include "common/prelude"
//% include "attention/parts"
//% set rows, turns, quads = range(TILE_ROWS), range(UNROLL), range(k.lanes // 4)
//% set vectors_at_once = [4, UNROLL * TILE_ROWS // 4] | max

const TEAMS = THREADS / TEAM;
const LANES = {{ k.lanes }}u;
// A team's scores in one tile.
const LINES = UNROLL * TILE_ROWS;
// The odd pitch puts each line in other banks.
const PITCH = THREADS + 1u;

// A line for each of a team's scores, with each thread's part of its dot product. At the end it takes the sums.
var<workgroup> lines: array<f32, {{ 4 * vectors_at_once }}u * PITCH>;
// Threads that are left over form a part of one more team, whose work is dropped.
var<workgroup> scores: array<f32, (TEAMS + 1u) * LINES>;
// Each team's peak and total, for each row.
var<workgroup> findings: array<vec2<f32>, TEAMS * TILE_ROWS>;

fn team_sum(first: u32) -> f32 {
    let parts = array({% for member in range(TEAM) %}lines[first + {{ member }}u], {% endfor %});
    return {{ tree("plus", "parts", TEAM) }};
}

// A row's peak over all the teams.
fn highest_peak(row: u32) -> f32 {
    var peak = lowest_peak();
    for (var team = 0u; team < TEAMS; team++) {
        peak = max(peak, findings[team * TILE_ROWS + row].x);
    }
    return peak;
}

//% macro quad(values, i)
vec4({% for lane in range(4) %}{{ values }}[{{ 4 * i + lane }}], {% endfor %})
//% endmacro

//% call for_each_group(THREADS)
    let block = block_of(group);
    let team = thread / TEAM;
    let depth = thread % TEAM * LANES;
    let across = params.axes[DEPTH].strides;
    let v_stride = params.axes[VALUES].strides{{ pick[V] }};
    // Members past the depth or the values read the first ones again, which costs no traffic.
    let k_part = select(0u, depth, depth < params.axes[DEPTH].len) * across{{ pick[K] }};
    let value = block.first_value + depth;
    let v_part = select(0u, value, value < params.axes[VALUES].len) * v_stride;

//% for u in turns
    var k{{ u }}: k_Fetched;
    var v{{ u }}: v_Fetched;
//% endfor
//% macro fetch(x, stride, first)
//% for u in turns
        {{ x }}{{ u }} = {{ x }}_fetch(key_start(block, {{ first }} + {{ u }}u * TEAMS + team){{ pick[K if x == "k" else V] }} + {{ x }}_part, {{ stride }});
//% endfor
//% endmacro
    if block.slice.first < block.slice.end {
{{ fetch("k", "across" ~ pick[K], "block.slice.first") }}
    }
//% for m in rows
    let q{{ m }} = q_vector(moved(row_start(block, block.first_row + {{ m }}u), depth, across){{ pick[Q] }}, across{{ pick[Q] }});
    var peak{{ m }} = lowest_peak();
    var total{{ m }} = 0f;
//% for i in quads
    let q{{ m }}_{{ i }} = within_depth({{ quad("q" ~ m, i) }}, depth + {{ 4 * i }}u);
    var sums{{ m }}_{{ i }} = vec4(0f);
//% endfor
//% endfor
    // Each thread finishes scores of one row.
    let own_row = row_start(block, block.first_row + thread % TILE_ROWS);
    let seen = keys_of(block, block.first_row + thread % TILE_ROWS);

    for (var first = block.slice.first; first < block.slice.end; first += TILE_KEYS) {
        if pinned(block, first) {
{{ fetch("v", "v_stride", "first") }}
        }
//% for u in turns
        let keys{{ u }} = k_values(k{{ u }});
//% for i in quads
        var key{{ u }}_{{ i }} = {{ quad("keys" ~ u, i) }};
//% if IS_RAGGED
        key{{ u }}_{{ i }} = within_depth(key{{ u }}_{{ i }}, depth + {{ 4 * i }}u);
//% endif
//% endfor
//% for m in rows
        lines[{{ u * TILE_ROWS + m }}u * PITCH + thread] = 0f{% for i in quads %}{% for lane in "xyzw" %} + q{{ m }}_{{ i }}.{{ lane }} * key{{ u }}_{{ i }}.{{ lane }}{% endfor %}{% endfor %};
//% endfor
//% endfor
        if first + TILE_KEYS < block.slice.end {
{{ fetch("k", "across" ~ pick[K], "first + TILE_KEYS") }}
        }
        workgroupBarrier();
//% for done in range(0, TILE_KEYS * TILE_ROWS, THREADS)
        if {{ done }}u + thread < TEAMS * LINES {
            let index = {{ done }}u + thread;
            let key = first + index % LINES / TILE_ROWS * TEAMS + index / LINES;
            let dot_product = team_sum(index % LINES * PITCH + index / LINES * TEAM);
            let score = scores_of(array(dot_product), fetch_for_scores(own_row, key), seen, key)[0];
            scores[index] = select(hidden_score(), score, holds(seen, key));
        }
//% endfor
        workgroupBarrier();

//% for m in rows
//% for u in turns
        let score{{ m }}_{{ u }} = scores[team * LINES + {{ u * TILE_ROWS + m }}u];
//% endfor
        var top{{ m }} = peak{{ m }};
        {% for u in turns %}top{{ m }} = max(top{{ m }}, score{{ m }}_{{ u }}); {% endfor %}
//% endfor
        if false{% for m in rows %} | (top{{ m }} > peak{{ m }}){% endfor %} {
//% for m in rows
            let factor{{ m }} = exp2(rise(peak{{ m }}, top{{ m }}));
            peak{{ m }} = top{{ m }};
            total{{ m }} *= factor{{ m }};
            {% for i in quads %}sums{{ m }}_{{ i }} *= factor{{ m }}; {% endfor %}
//% endfor
        }
//% for u in turns
        let values{{ u }} = v_values(v{{ u }});
//% for m in rows
        let weight{{ m }}_{{ u }} = weight_of(score{{ m }}_{{ u }}, peak{{ m }});
        total{{ m }} += weight{{ m }}_{{ u }};
//% for i in quads
        sums{{ m }}_{{ i }} = fma(vec4(weight{{ m }}_{{ u }}), {{ quad("values" ~ u, i) }}, sums{{ m }}_{{ i }});
//% endfor
//% endfor
//% endfor
    }

    if depth == 0u && team < TEAMS {
//% for m in rows
        findings[team * TILE_ROWS + {{ m }}u] = vec2(peak{{ m }}, total{{ m }});
//% endfor
    }
    // Each pass adds up several vectors of sums from every team, each vector in four lines.
//% for done in range(0, TILE_ROWS * quads | length, vectors_at_once)
//% set count = [vectors_at_once, TILE_ROWS * quads | length - done] | min
    workgroupBarrier();
//% for n in range(count)
//% for lane in range(4)
    lines[{{ 4 * n + lane }}u * PITCH + thread] = sums{{ (done + n) // quads | length }}_{{ (done + n) % quads | length }}[{{ lane }}];
//% endfor
//% endfor
    workgroupBarrier();
    for (var index = thread; index < {{ count }}u * TEAM; index += THREADS) {
        let vector = {{ done }}u + index / TEAM;
        let row = vector / (LANES / 4u);
        let peak = highest_peak(row);
        var total = 0f;
        var sums = vec4(0f);
        for (var other = 0u; other < TEAMS; other++) {
            let at = index / TEAM * 4u * PITCH + other * TEAM + index % TEAM;
            let own = findings[other * TILE_ROWS + row];
            let factor = exp2(rise(own.x, peak));
            total += own.y * factor;
            sums += factor * vec4(lines[at], lines[at + PITCH], lines[at + 2u * PITCH], lines[at + 3u * PITCH]);
        }
        let place = index % TEAM * LANES + vector % (LANES / 4u) * 4u;
        store_results(block, block.first_row + row, row_start(block, block.first_row + row), place, sums, peak, total);
    }
//% endfor
//% endcall
