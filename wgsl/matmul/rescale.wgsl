// The two passes that take one bf16 operand to scaled f16: "measure" finds each line's range of
// exponents, and "convert" writes the values and flags the lines that do not fit.
// A workgroup is 32 vectors of 8 along the inner axis, by 8 of the outer. Each thread makes STEPS steps
// along K. The host guarantees that `scales` starts as zeros, and that dst's rows are whole vectors.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "matmul/scales"
//% set along = src.lane_axis == 1
//% set own_lines = 1 if along else 8

// The lines that a workgroup touches. One thread speaks for each to `scales`, whose atomics are slow.
const LINES = {{ 8 if along else 256 }}u;

// Where a line lies in the arrays below. Threads that run together find theirs on different banks.
fn slot(line: u32) -> u32 { return line % 8u * 32u + line / 8u; }

//% if formula == "measure"
var<workgroup> ranges: array<array<atomic<u32>, 256>, 2>;
//% else
var<workgroup> factors: array<f32, 256>;
//% endif

//% call for_each_group()
    // The axes before `rank` count the batch. The inner and outer axes follow them.
    let inner = params.axes[params.rank];
    let outer = params.axes[params.rank + 1u];
    let lens = vec2(inner.len, outer.len);
    let step = {{ "vec2(256u, 0u)" if along else "vec2(0u, 8u)" }};
    let extent = vec2(256u, 8u) + (STEPS - 1u) * step;
    let blocks = (lens + extent - 1u) / extent;
    let corner = vec2(group % blocks.x, group / blocks.x % blocks.y) * extent;
    let within = vec2(thread % 32u * 8u, thread / 32u);
    let item = offsets(group / (blocks.x * blocks.y));
//% set side = "y" if along else "x"
    let line = params.first_line + corner.{{ side }} + thread;
    let speaks = thread < LINES && corner.{{ side }} + thread < lens.{{ side }};

//% for s in range(STEPS)
    let place{{ s }} = corner + within + {{ s }}u * step;
    let at{{ s }} = item + place{{ s }}.x * inner.strides + place{{ s }}.y * outer.strides;
    let fetched{{ s }} = src_fetch(at{{ s }}.y, inner.strides.y);
//% endfor
//% if formula == "measure"
    atomicStore(&ranges[0][thread], 0u);
    atomicStore(&ranges[1][thread], 0u);
    // The largest magnitude, and one less than the smallest that is not zero.
    {% for i in range(own_lines) %}var range{{ i }} = vec2(0u, 0x7fffffffu); {% endfor %}
//% for s in range(STEPS)
    let values{{ s }} = src_values(fetched{{ s }});
//% for i in range(8)
    if all(place{{ s }} + vec2({{ i }}u, 0u) < lens) {
        let magnitude = magnitude_bits(values{{ s }}[{{ i }}]);
        range{{ i % own_lines }} = vec2(max(range{{ i % own_lines }}.x, magnitude), min(range{{ i % own_lines }}.y, magnitude - 1u));
    }
//% endfor
//% endfor
    workgroupBarrier();
//% for i in range(own_lines)
    if range{{ i }}.x > 0u {
        atomicMax(&ranges[0][slot(within.{{ side }} + {{ i }}u)], range{{ i }}.x >> 23u);
        atomicMax(&ranges[1][slot(within.{{ side }} + {{ i }}u)], 255u - ((range{{ i }}.y + 1u) >> 23u));
    }
//% endfor
    workgroupBarrier();
    if speaks {
        atomicMax(&scales_cells[line_word(line, 0u)], atomicLoad(&ranges[0][slot(thread)]));
        atomicMax(&scales_cells[line_word(line, 1u)], atomicLoad(&ranges[1][slot(thread)]));
    }
//% else
    factors[slot(thread)] = 0f;
    if speaks {
        factors[slot(thread)] = scale(line);
        if corner.{{ "x" if along else "y" }} == 0u && !line_fits(line) {
            atomicMax(&scales_cells[flag_word(line)], 1u);
        }
    }
    workgroupBarrier();
//% for i in range(own_lines)
    let factor{{ i }} = factors[slot(within.{{ side }} + {{ i }}u)];
//% endfor
//% for s in range(STEPS)
    if all(place{{ s }} < lens) {
        let values = src_values(fetched{{ s }});
        dst_store_vector(at{{ s }}.x, 1u, array({% for i in range(8) %}values[{{ i }}] * factor{{ i % own_lines }}, {% endfor %}));
    }
//% endfor
//% endif
//% endcall
