// Scans lines that run along memory. A workgroup walks one chunk of one line a tile at a time, or
// with SHORT takes one tile of whole lines.
//% include "common/prelude"
//% include "scan/carry"
//% include "scan/tile"

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
//% if SHORT
    let tile_lines = TILE / params.len;
    let first_line = group * tile_lines;
    let count = min(tile_lines, params.lines - first_line) * params.len;
    let corner = offsets(first_line).xy;
    scan_tile(corner, first_line, count, thread);
    store_tile(corner, first_line, count, IDENTITY, thread);
//% else
    // Last chunk first: the pass that took the totals has just left the end in the cache.
    let item = params.lines * params.chunks - 1u - group;
    let chunk = chunk_of(item / params.chunks, item % params.chunks);
    var carry = first_carry(chunk);
    for (var start = 0u; start < chunk.len; start += TILE) {
        let corner = element_at(chunk.at.xy, 0u, start);
        let count = min(TILE, chunk.len - start);
        scan_tile(corner, 0u, count, thread);
        store_tile(corner, 0u, count, carried(carry), thread);
        carry = take_in(carry, start / TILE, spine[0][255]);
    }
//% endif
}
