// Finds the tiles of a block's slice in which the mask hides every key from every row, so that they can be skipped.
//% if MASK
//% set mask = score.inputs[MASK - 1]
var<workgroup> seen_tiles: array<atomic<u32>, MAX_TILES / 32u>;

fn is_tile_seen(tile: u32) -> bool { return ((atomicLoad(&seen_tiles[tile / 32u]) >> (tile % 32u)) & 1u) != 0u; }

// Keys past the slice may count as seen, which only costs time.
fn shows_any(at: Offsets) -> bool {
    let strip = {{ mask.name }}_vector(at{{ mask.pick }}, params.axes[KEYS].strides{{ mask.pick }});
    return false{% for i in range(mask.lanes) %} | ({{ "bits_of(strip[%d]) != bits_of(hidden_score())" | format(i) if mask.kind == "f32" else "strip[%d] != 0u" | format(i) }}){% endfor %};
}

// A thread goes up a strip of keys, one vector wide, from the last query, until it or a neighbour finds one that is seen.
fn find_seen_tiles(block: Block, thread: u32) {
    for (var word = thread; word < MAX_TILES / 32u; word += THREADS) {
        atomicStore(&seen_tiles[word], 0u);
    }
    workgroupBarrier();
    let last = query_of(block.first_row + TILE_ROWS - 1u);
    let queries = select(last + 1u - query_of(block.first_row), 1u, params.axes[QUERIES].strides{{ mask.pick }} == 0u);
    let heads = select(params.axes[HEADS].len, 1u, params.axes[HEADS].strides{{ mask.pick }} == 0u);
    // A block of rows from very many heads has only a few of them, and is not searched.
    let count = select(queries * heads, 0u, heads > TILE_ROWS);
    for (var key = block.slice.first + {{ mask.lanes }}u * thread; key < block.slice.end; key += {{ mask.lanes }}u * THREADS) {
        let tile = (key - block.slice.first) / TILE_KEYS;
        let strip = moved(block.at, key, params.axes[KEYS].strides);
        var is_seen = count == 0u;
        for (var done = 0u; done < count && !is_seen && !is_tile_seen(tile); done += 4u) {
//% for i in range(4)
            let row{{ i }} = min(done + {{ i }}u, count - 1u);
            is_seen |= shows_any(moved(moved(strip, last - row{{ i }} / heads, params.axes[QUERIES].strides), row{{ i }} % heads, params.axes[HEADS].strides));
//% endfor
        }
        if is_seen {
            atomicOr(&seen_tiles[tile / 32u], 1u << (tile % 32u));
        }
    }
    workgroupBarrier();
}
//% else
fn is_tile_seen(tile: u32) -> bool { return true; }
fn find_seen_tiles(block: Block, thread: u32) {}
//% endif

// How many of the first `tiles` are left, once the hidden ones at their end are dropped.
fn without_hidden(tiles: u32) -> u32 {
    var left = tiles;
    while left > 0u && !is_tile_seen(left - 1u) {
        left--;
    }
    return left;
}
