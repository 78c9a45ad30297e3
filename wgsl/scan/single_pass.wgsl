// Scans long lines that run along memory, and reads them once. A workgroup scans one tile, posts its
// total on a board, and adds up what the earlier tiles have posted. Every 256 tiles form a band,
// whose last tile posts the band's total too. Those additions have one fixed order.
//
// No workgroup relies on another making progress. When a total is late, the one that needs it works
// it out, by the very instructions that its owner would use, so both post the same bits.
// The host guarantees a board of zeros, 32-bit sums, and an output that lies apart from the input.
//% include "common/prelude"
//% include "scan/carry"
//% include "scan/tile"

// The board's first word deals out the tiles in order, so earlier ones have at least begun. Slots
// of two words follow: a line's tiles, and then its bands. Each word holds half a value, and this.
const POSTED = 0x10000u;

struct Posting {
    value: Acc,
    is_there: bool,
}

struct Earlier {
    in_band: Acc,
    bands: Acc,
    // One more than the last tile that has yet to post, or 0.
    late: u32,
}

var<workgroup> ticket: u32;
var<workgroup> latest: atomic<u32>;
var<workgroup> found: Earlier;

fn post(slot: u32, value: Acc) {
    let word = params.board_origin + 2u + 2u * slot;
    atomicStore(&board_cells[word], POSTED | (bitcast<u32>(value) & 0xffffu));
    atomicStore(&board_cells[word + 1u], POSTED | (bitcast<u32>(value) >> 16u));
}

fn posting(slot: u32) -> Posting {
    let word = params.board_origin + 2u + 2u * slot;
    let halves = vec2(atomicLoad(&board_cells[word]), atomicLoad(&board_cells[word + 1u]));
    return Posting(from_words((halves.x & 0xffffu) | (halves.y << 16u), 0u), (halves.x & halves.y & POSTED) != 0u);
}

fn look_back(first_slot: u32, own: u32, polls: u32, thread: u32) -> Earlier {
    var in_band = Posting(IDENTITY, true);
    let sibling = own / 256u * 256u + thread;
    if sibling < own {
        in_band = posting(first_slot + sibling);
    }
    var bands = IDENTITY;
    for (var band = thread; band < own / 256u; band += 256u) {
        let posted = posting(first_slot + params.chunks + band);
        bands = combine(bands, posted.value);
        if !posted.is_there {
            atomicMax(&latest, 256u * (band + 1u));
        }
    }
    for (var poll = 0u; poll < polls && !in_band.is_there; poll++) {
        in_band = posting(first_slot + sibling);
    }
    if !in_band.is_there {
        atomicMax(&latest, sibling + 1u);
    }

    spine[0][thread] = in_band.value;
    spine[1][thread] = bands;
//% for keep in [32, 4, 1]
//% set terms = 4 if keep == 1 else 8
    workgroupBarrier();
    if thread < {{ keep }}u {
//% for side in [0, 1]
        var total{{ side }} = spine[{{ side }}][thread];
//% for term in range(1, terms)
        total{{ side }} = combine(total{{ side }}, spine[{{ side }}][thread + {{ term * keep }}u]);
//% endfor
        spine[{{ side }}][thread] = total{{ side }};
//% endfor
    }
//% endfor
    if thread == 0u {
        found = Earlier(spine[0][0], spine[1][0], atomicExchange(&latest, 0u));
    }
    return workgroupUniformLoad(&found);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    if group_number(id) >= params.end_group {
        return;
    }
    // Stands in for the barrier that follows zeroing, without which Metal's compiler is known to err.
    workgroupBarrier();
    if thread == 0u {
        ticket = atomicAdd(&board_cells[params.board_origin], 1u);
        atomicStore(&latest, 0u);
    }
    let item = workgroupUniformLoad(&ticket);
    let line = item / params.chunks;
    let own = item - line * params.chunks;
    // Only a board that failed work left uncleared could deal this.
    if line >= params.lines {
        return;
    }
    let first_slot = line * (params.chunks + params.chunks / 256u);

    // Each round either goes to an earlier tile, or posts a total that was late.
    var work = own;
    var is_patient = true;
    loop {
        let chunk = chunk_of(line, work);
        scan_tile(chunk.at.xy, 0u, chunk.len, thread);
        let total = workgroupUniformLoad(&spine[0][255]);
        if thread == 0u {
            post(first_slot + work, total);
        }
        let ends_band = work % 256u == 255u;
        var earlier = Earlier(IDENTITY, IDENTITY, 0u);
        for (var attempt = 0u; work == own || ends_band; attempt++) {
            earlier = look_back(first_slot, work, select(0u, params.polls, is_patient), thread);
            if thread == 0u && ends_band && earlier.late + 255u <= work {
                post(first_slot + params.chunks + work / 256u, combine(earlier.in_band, total));
            }
            if earlier.late == 0u || !is_patient || attempt == params.attempts {
                break;
            }
        }
        if work == own && earlier.late == 0u {
            store_tile(chunk.at.xy, 0u, chunk.len, combine(earlier.bands, earlier.in_band), thread);
            return;
        }
        work = select(earlier.late - 1u, own, earlier.late == 0u);
        is_patient = false;
        storageBarrier();
    }
}
