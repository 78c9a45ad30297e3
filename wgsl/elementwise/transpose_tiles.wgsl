// An elementwise map with a tiled transpose through workgroup memory, for outputs whose rows are not whole aligned
// vectors. 256 threads take a tile of WIDTH along x, the output's innermost axis, by HEIGHT along y, the inputs'.
//
// With TAILS, LANES is above 1 and the host guarantees that the output is contiguous along x. Each row is then
// stored in aligned vectors wherever it starts, so a tile loads one vector more along x than it stores.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "common/tails"
//% set inputs = formula.inputs
//% set steps = WIDTH * HEIGHT // (256 * LANES)

const MARGIN = {{ LANES if TAILS else 0 }}u;
// One element of padding avoids bank conflicts.
const PITCH = HEIGHT + 1u;

//% for o in inputs if o.transposed
var<workgroup> {{ o.name }}_tile: array<{{ o.name }}_Value, WIDTH * PITCH>;
//% endfor

//% call for_each_group()
    let tile_row = group / params.x_tiles;
    let plane = tile_row / params.y_tiles;
    // The first tile starts MARGIN before its rows, so its x wraps to a negative number.
    let x_start = (group - tile_row * params.x_tiles) * (WIDTH - MARGIN) - MARGIN;
    let y_start = (tile_row - plane * params.y_tiles) * HEIGHT;
    // The axes before `rank` count the planes. x and y follow them.
    let x_axis = params.axes[params.rank];
    let y_axis = params.axes[params.rank + 1u];
    let corner = moved(moved(offsets(plane), x_start, x_axis.strides), y_start, y_axis.strides);

//% for s in range(steps)
    let first{{ s }} = (thread + {{ 256 * s }}u) * LANES;
    let read{{ s }} = vec2(first{{ s }} / HEIGHT, first{{ s }} % HEIGHT);
    let transposed{{ s }} = moved(moved(corner, read{{ s }}.x, x_axis.strides), read{{ s }}.y, y_axis.strides);
    let y{{ s }} = first{{ s }} / WIDTH;
    let row{{ s }} = moved(corner, y{{ s }}, y_axis.strides);
    let x{{ s }} = first{{ s }} % WIDTH + MARGIN - (params.dst_origin + row{{ s }}{{ pick[0] }}) % LANES;
    let straight{{ s }} = moved(row{{ s }}, x{{ s }}, x_axis.strides);
//% for o in inputs
//% if o.transposed
    let {{ o.name }}{{ s }} = {{ o.name }}_fetch(transposed{{ s }}{{ o.pick }}, y_axis.strides{{ o.pick }});
//% else
    let {{ o.name }}{{ s }} = {{ o.name }}_fetch(straight{{ s }}{{ o.pick }}, x_axis.strides{{ o.pick }});
//% endif
//% endfor
//% endfor
//% for o in inputs if o.transposed
//% for s in range(steps)
    let {{ o.name }}_line{{ s }} = {{ o.name }}_values({{ o.name }}{{ s }});
//% for i in range(LANES)
    {{ o.name }}_tile[read{{ s }}.x * PITCH + read{{ s }}.y + {{ i }}u] = {{ o.name }}_line{{ s }}[{{ i }}];
//% endfor
//% endfor
//% endfor
    workgroupBarrier();

//% for s in range(steps)
    if first{{ s }} % WIDTH + MARGIN < WIDTH && y_start + y{{ s }} < y_axis.len {
        let results = formula_of_vectors(
//% for o in inputs
//% if o.transposed
            array({% for i in range(LANES) %}{{ o.name }}_tile[(x{{ s }} + {{ i }}u) * PITCH + y{{ s }}], {% endfor %}),
//% else
            {{ o.name }}_values({{ o.name }}{{ s }}),
//% endif
//% endfor
        );
        dst_store_within(straight{{ s }}{{ pick[0] }}, x_start + x{{ s }}, x_axis.len, results);
    }
//% endfor
//% endcall
