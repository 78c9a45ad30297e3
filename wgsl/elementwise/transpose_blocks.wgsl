// For inputs that are contiguous along another axis than the output. Each of 256 threads takes a
// block of LANES x LANES, and transposes those inputs in its registers. x is the output's innermost axis and y
// is the inputs'. The host guarantees that the output is whole aligned vectors along x.
//% include "common/prelude"
//% set inputs = formula.inputs

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    let tile_row = group / params.x_tiles;
    let plane = tile_row / params.y_tiles;
    // `params.down` threads lie along y. 32 neighbours are at most 8 deep, so that both their reads and
    // their writes cover whole sectors.
    let deep = min(params.down, 8u);
    let across = 256u / params.down;
    let x = ((group - tile_row * params.x_tiles) * across + thread / deep % across) * LANES;
    let y = ((tile_row - plane * params.y_tiles) * params.down + thread / (deep * across) * deep + thread % deep) * LANES;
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
