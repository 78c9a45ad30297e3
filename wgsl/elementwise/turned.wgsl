// For inputs that are contiguous along another axis than the output. 256 threads take a tile of
// SIDE x SIDE, and turn those inputs in workgroup memory, so that every access is coalesced.
// x is the output's innermost axis and y is the inputs'. The host guarantees that RUN divides x.
//% include "common/prelude"
//% include "elementwise/formulas"
//% set inputs = operands[1:]
//% set steps = SIDE * SIDE // (256 * RUN)

// One more than a row, to spread a column over the banks.
const PITCH = SIDE + 1u;
const ROW_RUNS = SIDE / RUN;

//% for o in inputs if o.run_axis == 1
var<workgroup> {{ o.name }}_tile: array<Acc, SIDE * PITCH>;
//% endfor

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
    let tile_row = group / params.x_tiles;
    let plane = tile_row / params.y_tiles;
    let x_start = (group - tile_row * params.x_tiles) * SIDE;
    let y_start = (tile_row - plane * params.y_tiles) * SIDE;
    // The axes before `rank` count the planes. x and y follow them.
    let x_axis = params.axes[params.rank];
    let y_axis = params.axes[params.rank + 1u];
    let corner = offsets(plane) + x_start * x_axis.strides + y_start * y_axis.strides;
    let along = thread % ROW_RUNS * RUN;

//% for s in range(steps)
    let across{{ s }} = thread / ROW_RUNS + {{ s * 256 }}u / ROW_RUNS;
    let straight{{ s }} = corner + along * x_axis.strides + across{{ s }} * y_axis.strides;
    let turned{{ s }} = corner + along * y_axis.strides + across{{ s }} * x_axis.strides;
//% for o in inputs
//% if o.run_axis == 1
    let {{ o.name }}{{ s }} = {{ o.name }}_run(turned{{ s }}[{{ loop.index }}], y_axis.strides[{{ loop.index }}]);
//% else
    let {{ o.name }}{{ s }} = {{ o.name }}_run(straight{{ s }}[{{ loop.index }}], x_axis.strides[{{ loop.index }}]);
//% endif
//% endfor
//% endfor
//% for o in inputs if o.run_axis == 1
//% for s in range(steps)
//% for i in range(RUN)
    {{ o.name }}_tile[across{{ s }} * PITCH + along + {{ i }}u] = {{ o.name }}{{ s }}[{{ i }}];
//% endfor
//% endfor
//% endfor
    workgroupBarrier();

//% for s in range(steps)
    if x_start + along < x_axis.len && y_start + across{{ s }} < y_axis.len {
        dst_store_run(straight{{ s }}.x, x_axis.strides.x, apply_to_run(
//% for o in inputs
//% if o.run_axis == 1
            array({% for i in range(RUN) %}{{ o.name }}_tile[(along + {{ i }}u) * PITCH + across{{ s }}], {% endfor %}),
//% else
            {{ o.name }}{{ s }},
//% endif
//% endfor
        ));
    }
//% endfor
}
