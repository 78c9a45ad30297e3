// What every kernel starts with: its constants, parameters, number type and operands.
//% if half_words
enable wgpu_int16;
//% endif

//% for each in consts
const {{ each.name }} = {{ each.value }}u;
//% endfor

// One axis of the work, with a stride for each of the first four operands. Indices wrap, so a
// negative stride is its two's complement.
struct Axis {
    strides: vec4<u32>,
    len: u32,
}

struct Params {
    first_group: u32,
    end_group: u32,
    grid_width: u32,
    rank: u32,
//% for o in operands
//% if o.constant
    {{ o.name }}_low: u32,
    {{ o.name }}_high: u32,
//% else
    // The index in its binding of the operand's first element.
    {{ o.name }}_origin: u32,
    {{ o.name }}_dtype: u32,
//% endif
//% endfor
//% for field in fields
    {{ field }}: u32,
//% endfor
    // Innermost first.
    axes: array<Axis, 32>,
}

@group(0) @binding(0) var<uniform> params: Params;

// A grid may hold more workgroups than there is work. Those from `params.end_group` on must return.
fn group_number(id: vec3<u32>) -> u32 {
    return params.first_group + id.y * params.grid_width + id.x;
}

// Where element `index` of the axes lies in each operand, counted from the operand's origin.
fn offsets(index: u32) -> vec4<u32> {
    var rest = index;
    var at = vec4(0u);
    for (var axis = 0u; axis + 1u < params.rank; axis++) {
        let len = params.axes[axis].len;
        let outer = rest / len;
        at += (rest - outer * len) * params.axes[axis].strides;
        rest = outer;
    }
    return at + rest * params.axes[params.rank - 1u].strides;
}

//% include "common/integers"
//% include "common/" ~ accumulator
//% if operands | rejectattr("constant") | rejectattr("dtype") | list
//% include "common/any_dtype"
//% endif
//% for o in operands
//% include "common/load"
//% if o.output
//% include "common/store"
//% endif
//% endfor
