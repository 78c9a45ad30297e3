// What every kernel starts with: its options, parameters, number types, operands and formulas.
//% if half_words
enable wgpu_int16;
//% endif

// A kernel uses about a quarter of the functions that it includes. wgpu drops the rest before the device's
// compiler sees them, but only from a module that has an override.
override PRUNE_UNUSED_FUNCTIONS = true;

//% for each in options if each.value is number
const {{ each.name }} = {{ each.value }}u;
//% endfor

// A number for each operand that has strides, in fours. A template finds operand i's by `pick[i]`.
// Indices wrap, so a negative stride is its two's complement.
//% if quads == 1
alias Offsets = vec4<u32>;

fn moved(at: Offsets, steps: u32, strides: Offsets) -> Offsets { return at + steps * strides; }
//% else
alias Offsets = array<vec4<u32>, {{ quads }}>;

fn moved(at: Offsets, steps: u32, strides: Offsets) -> Offsets {
    return array({% for q in range(quads) %}at[{{ q }}] + steps * strides[{{ q }}], {% endfor %});
}
//% endif

// One axis of the work.
struct Axis {
    strides: Offsets,
    len: u32,
}

struct Params {
    first_group: u32,
    end_group: u32,
    grid_width: u32,
    rank: u32,
//% for o in operands
    // The index in its binding of the operand's first element.
    {{ o.name }}_origin: u32,
    {{ o.name }}_dtype: u32,
//% endfor
//% for field in fields
    {{ field }}: u32,
//% endfor
    // Innermost first.
    axes: array<Axis, {{ most_axes }}>,
}

@group(0) @binding(0) var<uniform> params: Params;

// A grid may hold more workgroups than there is work. Those from `params.end_group` on must return.
fn group_number(id: vec3<u32>) -> u32 {
    return params.first_group + id.y * params.grid_width + id.x;
}

// `start`, moved to element `index` of the axes from `first` to `end`.
fn offsets_along(start: Offsets, index: u32, first: u32, end: u32) -> Offsets {
    var rest = index;
    var at = start;
    for (var axis = first; axis + 1u < end; axis++) {
        let len = params.axes[axis].len;
        let outer = rest / len;
        at = moved(at, rest - outer * len, params.axes[axis].strides);
        rest = outer;
    }
    return moved(at, rest, params.axes[end - 1u].strides);
}

// Where element `index` of the axes lies in each operand, counted from the operand's origin.
fn offsets(index: u32) -> Offsets { return offsets_along(Offsets(), index, 0u, params.rank); }

//% include "common/integers"
//% for kind in kinds
//% include "common/" ~ kind
//% endfor
//% include "common/accumulator"
//% if operands | rejectattr("dtype") | list
//% include "common/any_dtype"
//% endif
//% for o in operands
//% include "common/load"
//% if o.output
//% include "common/store"
//% endif
//% endfor
//% if operands | selectattr("name", "eq", "report") | list
//% include "common/report"
//% endif
//% if "f32" in kinds
//% include "formula/arithmetic"
//% endif
//% if has_float_functions
//% include "formula/floats"
//% include "formula/transcendental"
//% include "formula/trigonometric"
//% endif
//% if classes | reject("eq", "f32") | list
//% include "formula/integers"
//% endif
//% if formulas | selectattr("checks") | list
//% include "formula/checks"
//% endif
//% for f in formulas
//% include "formula/fused"
//% endfor
