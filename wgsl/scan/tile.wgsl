// Scans the totals of a tile's vectors, for any monoid but a sum of floats. Each of SCANNERS threads rakes RAKE of
// them in turn, the workgroup scans the rakes' totals, and each scanner then adds what comes before its rake.
//% include "common/workgroup_scan"

const LINE_SCANNERS = SCANNERS / LINES;
//% set rake = 256 * ITEMS // SCANNERS
const RAKE = {{ rake }}u;

var<workgroup> tile: array<Part, TILE + TILE / 32u>;

// Replaces each vector's total in `tile` by that of the vectors before it in its line.
fn scan_vectors(thread: u32) {
    let is_scanner = SCANNERS == 256u || thread < SCANNERS;
    let first = thread * RAKE;
//% if SHORT
    let line_vectors = params.len / LANES;
    let first_place = first % line_vectors;
    var place = first_place;
//% else
    let first_place = first % STEP;
//% endif
    var total = NO_PART;
    var own: array<Part, RAKE>;
    var reach = thread % LINE_SCANNERS;
    if is_scanner {
//% for i in range(rake)
//% if SHORT
        total = either_part(total, NO_PART, place == 0u);
        reach = place / RAKE;
        place = select(place + 1u, 0u, place + 1u == line_vectors);
//% endif
        own[{{ i }}] = total;
        total = join(total, tile[slot(first + {{ i }}u)]);
//% endfor
    }
    scan_threads(total, thread, reach);
//% if DOWNSWEEP
    if is_scanner {
        let earlier = either_part(NO_PART, spine[0][max(thread, 1u) - 1u], first_place > 0u);
//% for i in range(rake)
//% if SHORT
        tile[slot(first + {{ i }}u)] = either_part(own[{{ i }}], join(earlier, own[{{ i }}]), first_place + {{ i }}u < line_vectors);
//% else
        tile[slot(first + {{ i }}u)] = join(earlier, own[{{ i }}]);
//% endif
//% endfor
    }
    workgroupBarrier();
//% endif
}

// After `scan_vectors`, the total of this thread's line in the tile.
fn tile_total(thread: u32) -> Part { return spine[0][(thread % LINES + 1u) * LINE_SCANNERS - 1u]; }
