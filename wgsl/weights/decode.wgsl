// Decodes block weights into `dst`. Each of THREADS decodes one group of one line, and 8 neighbours take neighbouring lines.
// The groups then pass through workgroup memory, so that neighbours store neighbouring vectors.
//
// Axis 0 is the columns, and the others count `params.lines`. The first column may lie anywhere in its group, unless `dst`
// is stored in vectors. With CHECKS, each line's row is named by a caller's index, as in a gather.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% set cells = "weights_cells"
//% include "weights/formats"
//% if CHECKS
//% include "index/indexed"
//% endif

// The odd pitch puts each group in other banks.
const PITCH = 33u;
const LANES = {{ dst.lanes }}u;
const NOWHERE = 0x80000000u;

var<workgroup> decoded: array<f32, THREADS * PITCH>;
// For each group: where its line starts in `dst`, and its first column, which wraps below zero if it lies before the line.
var<workgroup> places: array<vec2<u32>, THREADS>;

//% call for_each_group(THREADS)
    fill_code_table(thread);
    workgroupBarrier();
    let item = group * THREADS + thread;
    let line = item / (8u * params.groups) * 8u + item % 8u;
    var is_wanted = line < params.lines;
    let at = offsets_along(Offsets(), line, 1u, params.rank);
//% if CHECKS
    let index = indices_load(at[1]);
    let row = position_of(index);
    // Each band of the weights has a launch. The first reports the bad indices, and gives their lines zeros.
    var is_cleared = false;
    if is_wanted && params.first_band != 0u {
        check(index);
        is_cleared = is_outside(index);
    }
    is_wanted &= row < params.piece_len;
//% else
    let row = line;
    let is_cleared = false;
//% endif
    let column = item / 8u % params.groups * 32u - params.first_column % 32u;
    places[thread] = vec2(at[0], select(NOWHERE, column, is_wanted || is_cleared));
    if is_wanted {
        let values = weights_of(decode_group(fetch_group(vec2(params.first_row + row, params.first_column + column), 0u)));
//% for i in range(32)
        decoded[thread * PITCH + {{ i }}u] = values[{{ i }}];
//% endfor
    } else if is_cleared {
        for (var i = 0u; i < 32u; i++) {
            decoded[thread * PITCH + i] = 0.0;
        }
    }
    workgroupBarrier();

    for (var first = thread * LANES; first < THREADS * 32u; first += THREADS * LANES) {
        let place = places[first / 32u] + vec2(0u, first % 32u);
        let own = first / 32u * PITCH + first % 32u;
        if place.y < params.axes[0].len {
            let stride = params.axes[0].strides[0];
            dst_store_vector(place.x + place.y * stride, stride, array({% for j in range(dst.lanes) %}decoded[own + {{ j }}u], {% endfor %}));
        }
    }
//% endcall
