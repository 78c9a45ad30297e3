// What the three attention kernels share: which block a workgroup takes, which keys a row sees, and their weights.
//
// A row is one query of one head. The heads that share their keys take turns within each query, so one block of rows
// reads those keys once for them all. A block has TILE_ROWS rows, TILE_VALUES columns of v, and one slice of the keys
// that its rows see, which it takes TILE_KEYS at a time. Positions count from the start of this piece of the work.

// The first of `params.axes`. Those of the batch follow.
const HEADS = 0u;
const QUERIES = 1u;
const KEYS = 2u;
const DEPTH = 3u;
const VALUES = 4u;

//% include "attention/softmax"
//% include "attention/lengths"

// The keys from `first` to just before `end`, which is never the lower.
struct Span {
    first: u32,
    end: u32,
}

struct Block {
    // Where the batch item begins in each operand, and the slice's plane in the output.
    at: Offsets,
    first_row: u32,
    first_value: u32,
    // It starts at a multiple of TILE_KEYS, unless it is empty.
    slice: Span,
    // Query 0 sees the keys between these two, and each later query one key further on.
    window: vec2<i32>,
}

// A length plus a 64-bit bias. It saturates far outside any piece.
fn position(length: vec2<u32>, bias: vec2<u32>) -> i32 {
    let low = length.x + bias.x;
    let high = bitcast<i32>(length.y + bias.y + u32(low < bias.x));
    let distance = select(vec2(low, u32(high)), ~vec2(low, u32(high)), high < 0);
    let near = i32(select(1u << 30u, min(distance.x, 1u << 30u), distance.y == 0u));
    return select(near, ~near, high < 0);
}

fn row_count() -> u32 { return params.axes[HEADS].len * params.axes[QUERIES].len; }

// A row past the last repeats that one, and is not stored.
fn query_of(row: u32) -> u32 { return min(row, row_count() - 1u) / params.axes[HEADS].len; }

fn row_start(block: Block, row: u32) -> Offsets {
    let query = query_of(row);
    let head = min(row, row_count() - 1u) - query * params.axes[HEADS].len;
    return moved(moved(block.at, head, params.axes[HEADS].strides), query, params.axes[QUERIES].strides);
}

// The keys of the slice that lie from the start of one row's window to the end of another's.
fn keys_between(block: Block, from_row: u32, to_row: u32) -> Span {
    let ends = block.window + vec2(i32(query_of(from_row)), i32(query_of(to_row)));
    let inside = vec2<u32>(clamp(ends, vec2(i32(block.slice.first)), vec2(i32(block.slice.end))));
    return Span(inside.x, max(inside.x, inside.y));
}

fn keys_of(block: Block, row: u32) -> Span { return keys_between(block, row, row); }
fn holds(span: Span, key: u32) -> bool { return key - span.first < span.end - span.first; }

// Later rows see more keys under a causal mask, so they go first. They do so within bands of a few batch items,
// whose keys stay in the cache meanwhile.
const BAND = 8u;

fn block_of(group: u32) -> Block {
    let per_row_block = params.slices * params.value_blocks;
    let band_start = group / (BAND * params.row_blocks * per_row_block) * BAND;
    let in_band = group - band_start * params.row_blocks * per_row_block;
    let width = min(BAND, params.items - band_start);
    let turn = in_band / width;
    let slice = turn / params.value_blocks % params.slices;

    var block: Block;
    block.at = offsets_along(Offsets(), band_start + in_band % width, VALUES + 1u, params.rank);
    block.first_row = (params.row_blocks - 1u - turn / per_row_block) * TILE_ROWS;
    block.first_value = turn % params.value_blocks * TILE_VALUES;
    let length = length_of(block.at);
    block.at{{ pick[0] }} += slice * params.plane_stride;
    block.at{{ pick[STATISTICS] }} += slice * params.plane_stride;
    block.window = vec2(
        position(length, vec2(params.window_first_low, params.window_first_high)),
        position(length, vec2(params.window_end_low, params.window_end_high)),
    );
    let end = position(length, vec2(params.keys_end_low, params.keys_end_high));
    block.slice = Span(0u, u32(clamp(end, 0, i32(params.axes[KEYS].len))));

    // The slices share out only the keys that the block sees, so the time follows the length and not the capacity.
    let seen = keys_between(block, block.first_row, block.first_row + TILE_ROWS - 1u);
    let first = select(seen.first / TILE_KEYS * TILE_KEYS, seen.end, seen.first == seen.end);
    let each = (seen.end - first + params.slices * TILE_KEYS - 1u) / (params.slices * TILE_KEYS) * TILE_KEYS;
    block.slice = Span(min(first + slice * each, seen.end), min(first + slice * each + each, seen.end));
    return block;
}

// Keys past the slice are never read. They repeat its last, and get no weight.
fn key_start(block: Block, key: u32) -> Offsets {
    return moved(block.at, min(key, block.slice.end - 1u), params.axes[KEYS].strides);
}

// True for any key of the slice, though a compiler cannot tell. It would move a prefetch that has no such condition
// down to where its values are used.
fn pinned(block: Block, key: u32) -> bool { return key < opaque_bits(block.slice.end); }

fn hidden_score() -> f32 { return from_bits(opaque_bits(0xff800000u)); }

// Starts the reads that the formula `score` needs for one vector of keys.
fn fetch_for_scores(row: Offsets, key: u32) -> score_Fetched {
    return score_fetch(moved(row, key, params.axes[KEYS].strides), params.axes[KEYS].strides);
}

// The scores of one vector of keys, from their dot products. The caller still has to hide those outside `seen`.
fn scores_of(dots: array<f32, {{ score.lanes }}>, fetched: score_Fetched, seen: Span, key: u32) -> score_Results {
//% if score.checks
    live_lanes = 0u{% for i in range(score.lanes) %} | (u32(holds(seen, key + {{ i }}u)) << {{ i }}u){% endfor %};
//% endif
    return score_values(dots, fetched);
}

fn as_vector(values: array<f32, 4>) -> vec4<f32> { return vec4(values[0], values[1], values[2], values[3]); }
fn as_array(values: vec4<f32>) -> array<f32, 4> { return array(values.x, values.y, values.z, values.w); }
fn highest(values: vec4<f32>) -> f32 { return max(max(values.x, values.y), max(values.z, values.w)); }
fn sum_of(values: vec4<f32>) -> f32 { return (values.x + values.y) + (values.z + values.w); }

fn hide_outside(scores: vec4<f32>, seen: Span, key: u32) -> vec4<f32> {
    return select(vec4(hidden_score()), scores, vec4(key - seen.first) + vec4(0u, 1u, 2u, 3u) < vec4(seen.end - seen.first));
}

// Zeroes the elements of q or k that lie past its depth. The first of these four is at `depth`.
fn within_depth(values: vec4<f32>, depth: u32) -> vec4<f32> {
    let is_inside = vec4(depth) + vec4(0u, 1u, 2u, 3u) < vec4(params.axes[DEPTH].len);
    return bitcast<vec4<f32>>(select(vec4(0u), bitcast<vec4<u32>>(values), is_inside));
}

// The weight at the peak is 2^GAIN. In f32 the gain is so far below zero that a slice's weights sum to under 1, and no
// sum of finite values overflows. In f16 it is above zero, which keeps small weights from vanishing.
const GAIN = {{ GAIN }}f;

fn weight_of(score: f32, peak: f32) -> f32 { return exp2(rise(score, peak) + GAIN); }
fn weights_of(scores: vec4<f32>, peak: f32) -> vec4<f32> {
    return vec4({% for i in range(4) %}weight_of(scores[{{ i }}], peak), {% endfor %});
}

// Stores four of a row's results, and with its first ones its statistics.
fn store_results(block: Block, row: u32, at: Offsets, value: u32, sums: vec4<f32>, peak: f32, total: f32) {
    if row < row_count() && value < TILE_VALUES {
        store_means(at, block.first_value + value, sums, total);
        if block.first_value + value == 0u {
            store_statistics(at, peak, total * exp2(-GAIN));
//% if CHECKS_LENGTHS
            check_length(given_length(at));
//% endif
        }
    }
}
