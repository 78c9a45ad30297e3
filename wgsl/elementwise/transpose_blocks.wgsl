// An elementwise map with a register-blocked transpose. Each of 256 threads takes a block of LANES x LANES, and
// transposes it in registers. The output is contiguous along x, and the transposed inputs along y. The host
// guarantees that the output is whole aligned vectors along x.
//% include "common/prelude"
//% set inputs = formula.inputs

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    let tile_row = group / params.x_tiles;
    let plane = tile_row / params.y_tiles;
    // 32 neighbouring threads span at most 8 blocks along y, so that both their loads and their stores are coalesced
    // into whole sectors.
    let warp_y = min(params.threads_y, 8u);
    let threads_x = 256u / params.threads_y;
    let x = ((group - tile_row * params.x_tiles) * threads_x + thread / warp_y % threads_x) * LANES;
    let y = ((tile_row - plane * params.y_tiles) * params.threads_y + thread / (warp_y * threads_x) * warp_y + thread % warp_y) * LANES;
    // The axes before `rank` count the planes. x and y follow them.
    let x_axis = params.axes[params.rank];
    let y_axis = params.axes[params.rank + 1u];
    if group >= params.end_group || x >= x_axis.len || y >= y_axis.len {
        return;
    }
    let corner = moved(moved(offsets(plane), x, x_axis.strides), y, y_axis.strides);

//% for o in inputs
//% set along, across = ("y", "x") if o.transposed else ("x", "y")
//% for i in range(LANES)
    let {{ o.name }}{{ i }} = {{ o.name }}_fetch(corner{{ o.pick }} + {{ i }}u * {{ across }}_axis.strides{{ o.pick }}, {{ along }}_axis.strides{{ o.pick }});
//% endfor
//% endfor
//% for o in inputs
//% for i in range(LANES)
    let {{ o.name }}_line{{ i }} = {{ o.name }}_values({{ o.name }}{{ i }});
//% endfor
//% endfor
//% for row in range(LANES)
    if y + {{ row }}u < y_axis.len {
        dst_store_vector(corner{{ pick[0] }} + {{ row }}u * y_axis.strides{{ pick[0] }}, 1u, formula_of_vectors(
//% for o in inputs
//% if o.transposed
            array({% for i in range(LANES) %}{{ o.name }}_line{{ i }}[{{ row }}], {% endfor %}),
//% else
            {{ o.name }}_line{{ row }},
//% endif
//% endfor
        ));
    }
//% endfor
}
