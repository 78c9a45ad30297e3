// A raking block scan of the totals of a tile's vectors, for any monoid but a float sum. Each of RAKERS threads scans
// RAKE consecutive totals serially, the workgroup scans the rakes' totals, and each raker then adds its prefix.
//% include "common/workgroup_scan"

const LINE_RAKERS = RAKERS / LINES;
//% set rake = 256 * ITEMS // RAKERS
const RAKE = {{ rake }}u;

var<workgroup> tile: array<Partial, TILE + TILE / 32u>;

// Replaces each vector's total in `tile` by its exclusive prefix within its line.
fn scan_vectors(thread: u32) {
    let is_raker = RAKERS == 256u || thread < RAKERS;
    let first = thread * RAKE;
//% if SHORT
    let line_vectors = params.len / LANES;
    let first_place = first % line_vectors;
    var place = first_place;
//% else
    let first_place = first % STEP;
//% endif
    var total = EMPTY;
    var own: array<Partial, RAKE>;
    var reach = thread % LINE_RAKERS;
    if is_raker {
//% for i in range(rake)
//% if SHORT
        total = select_partial(total, EMPTY, place == 0u);
        reach = place / RAKE;
        place = select(place + 1u, 0u, place + 1u == line_vectors);
//% endif
        own[{{ i }}] = total;
        total = scan_op(total, tile[slot(first + {{ i }}u)]);
//% endfor
    }
    block_scan(total, thread, reach);
//% if DOWNSWEEP
    if is_raker {
        let prefix = select_partial(EMPTY, scan_buffers[0][max(thread, 1u) - 1u], first_place > 0u);
//% for i in range(rake)
//% if SHORT
        tile[slot(first + {{ i }}u)] = select_partial(own[{{ i }}], scan_op(prefix, own[{{ i }}]), first_place + {{ i }}u < line_vectors);
//% else
        tile[slot(first + {{ i }}u)] = scan_op(prefix, own[{{ i }}]);
//% endif
//% endfor
    }
    workgroupBarrier();
//% endif
}

// After `scan_vectors`, the total of this thread's line in the tile.
fn tile_total(thread: u32) -> Partial { return scan_buffers[0][(thread % LINES + 1u) * LINE_RAKERS - 1u]; }
