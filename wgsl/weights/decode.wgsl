// Decodes block weights into `dst`. Each of 256 threads takes one group of one line, and 8 neighbours take neighbouring
// lines. Axis 0 is the columns, and the others count `params.lines`. The first column may lie anywhere in its group, unless
// `dst` is stored in vectors. With CHECKS, each line's row is named by a caller's index, as in a gather.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% set cells = "weights_cells"
//% include "weights/formats"
//% if CHECKS
//% include "index/indexed"
//% endif

//% call for_each_group()
    fill_code_table(thread);
    workgroupBarrier();
    let item = group * 256u + thread;
    let line = item / (8u * params.groups) * 8u + item % 8u;
    if item >= params.items || line >= params.lines {
        return;
    }
    let at = offsets_along(Offsets(), line, 1u, params.rank);
//% if CHECKS
    let index = indices_load(at[1]);
    let row = position_of(index);
    if row >= params.piece_len {
        // Each band of the weights has a launch, and the first reports the bad indices.
        if params.first_band != 0u {
            check(index);
        }
        return;
    }
//% else
    let row = line;
//% endif
    // It wraps below zero where the group starts before the first column.
    let column = item / 8u % params.groups * 32u - params.first_column % 32u;
    var values = weights_of(decode_group(fetch_group(vec2(params.first_row + row, params.first_column + column), 0u)));
//% if dst.lanes > 1
//% for i in range(0, 32, dst.lanes)
    dst_store_vector(at[0] + column + {{ i }}u, 1u, array({% for j in range(dst.lanes) %}values[{{ i + j }}], {% endfor %}));
//% endfor
//% else
    for (var i = 0u; i < 32u; i++) {
        if column + i < params.axes[0].len {
            dst_store(at[0] + (column + i) * params.axes[0].strides[0], values[i]);
        }
    }
//% endif
//% endcall
