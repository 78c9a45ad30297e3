// Packs a and b as f16, for matrix units that take nothing else. Each row of a and column of b is a line, scaled by a power of two so that its
// largest exponent is TOP. bf16 must then be exact. With HALF, each f32 becomes a high and a low f16, and
// each HALF high terms are followed by their low ones, which are scaled by LOW_SCALE.
//
// A workgroup takes a strip of lines. It measures the strip going forwards, and converts it going back, so that it
// starts on what it still holds and goes on with what the cache does. `scales` gets the factor that undoes
// each line's scale, or zero for every line of a strip in which some value does not fit.
// A thread reads vectors of 8, and `width` threads lie side by side along memory. That is a power of two up
// to 8 across lines, and 32 along them. The host guarantees that the outputs' rows are whole vectors.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "matmul/scaling/exponents"
//% set reads = 4

//% if HALF
// The high half may round up. This far below, it is still normal, and the low one is still exact.
const TOP = 141u;
const SPAN = 28u;
//% else
const TOP = F16_TOP;
const SPAN = F16_SPAN;
//% endif

var<workgroup> tops: array<atomic<u32>, 64>;
var<workgroup> is_unfit: atomic<u32>;

//% for o in [a, b]
//% set x = o.name
//% set along = o.transposed
//% set own_lines = 1 if along else 8
//% set lines = "params.rows" if x == "a" else "params.cols"
// The strides of the operand and of its packed copy.
//% set own = "xz" if x == "a" else "yw"
//% set line_strides, k_strides = "params.axes[" ~ loop.index0 ~ "].strides." ~ own, "params.axes[2].strides." ~ own
// The vector at a line and a term, with zeros past the operand's edges.
fn {{ x }}_within(fetched: {{ x }}_Fetched, line: u32, k: u32) -> {{ x }}_Values {
    var values = {{ x }}_values(fetched);
    if line + {{ own_lines }}u > {{ lines }} || k + {{ 8 // own_lines }}u > params.depth {
//% for i in range(8)
        values[{{ i }}] = select(0f, values[{{ i }}], line + {{ i % own_lines }}u < {{ lines }} && k + {{ i // own_lines }}u < params.depth);
//% endfor
    }
    return values;
}

// The vectors of one line that a thread reads at once, from the term `first`.
fn {{ x }}_round(start: u32, first: u32, step: u32) -> array<{{ x }}_Fetched, {{ reads }}> {
    return array(
//% for r in range(reads)
        {{ x }}_fetch(start + (first + {{ r }}u * step) * {{ k_strides }}.x, {{ k_strides if along else line_strides }}.x),
//% endfor
    );
}

fn {{ x }}_strip(index: u32, thread: u32) {
    let width = params.{{ x }}_width;
    let place = vec2(thread % width * 8u, thread / width).{{ "yx" if along else "xy" }};
    let extent = vec2(8u * width, THREADS / width).{{ "yx" if along else "xy" }};
    let strips = ({{ lines }} + extent.x - 1u) / extent.x;
    let item = offsets_along(Offsets(), index / strips, 3u, params.rank).{{ own }};
    let first_line = index % strips * extent.x;
    let line = first_line + place.x;
    let start = item + line * {{ line_strides }};
    let end = {{ "(params.depth + HALF - 1u) / HALF * HALF" if HALF else "params.depth" }};
    let round = {{ reads }}u * extent.y;
    var first = place.y;
    var fetched: array<{{ x }}_Fetched, {{ reads }}>;

    // Magnitudes, without their sign bit. The smallest is less one, which turns zero into the largest.
    {% for i in range(own_lines) %}var most{{ i }} = 0u; var least{{ i }} = ~0u; {% endfor %}
    loop {
        fetched = {{ x }}_round(start.x, first, extent.y);
//% for r in range(reads)
        let values{{ r }} = {{ x }}_within(fetched[{{ r }}], line, first + {{ r }}u * extent.y);
//% for i in range(8)
        most{{ i % own_lines }} = max(most{{ i % own_lines }}, bitcast<u32>(values{{ r }}[{{ i }}]) << 1u);
        least{{ i % own_lines }} = min(least{{ i % own_lines }}, (bitcast<u32>(values{{ r }}[{{ i }}]) << 1u) - 1u);
//% endfor
//% endfor
        if first + round >= end {
            break;
        }
        first += round;
    }
    workgroupBarrier();
//% for i in range(own_lines)
    if most{{ i }} >> 24u > atomicLoad(&tops[place.x + {{ i }}u]) {
        atomicMax(&tops[place.x + {{ i }}u], most{{ i }} >> 24u);
    }
//% endfor
    workgroupBarrier();
//% for i in range(own_lines)
    let top{{ i }} = atomicLoad(&tops[place.x + {{ i }}u]);
    if top{{ i }} > HIGHEST_TOP || least{{ i }} < ((top{{ i }} - SPAN) << 24u) - 1u {
        atomicStore(&is_unfit, 1u);
    }
//% endfor
    workgroupBarrier();
    let fits = atomicLoad(&is_unfit) == 0u;
    if thread < extent.x && first_line + thread < {{ lines }} {
        let at = {{ "params.b_scales + " if x == "b" else "" }}item.y / params.{{ x }}_item * {{ lines }} + first_line + thread;
        scales_store(at, select(0f, from_exponent(127u + atomicLoad(&tops[thread]) - TOP), fits));
    }
    if !fits || line >= {{ lines }} {
        return;
    }

    loop {
//% for r in range(reads)
        let k{{ r }} = first + {{ r }}u * extent.y;
        if k{{ r }} < end {
            let values = {{ x }}_within(fetched[{{ r }}], line, k{{ r }});
//% for i in range(8)
            let scaled{{ i }} = values[{{ i }}] * from_exponent(127u + TOP - top{{ i % own_lines }});
//% endfor
//% if HALF
            // Two halves hold 23 digits. a drops its last and b rounds it up, so that the two errors never add.
//% for i in range(8)
            let kept{{ i }} = (bitcast<u32>(scaled{{ i }}) + {{ 0 if x == "a" else 1 }}u) & ~1u;
            let high{{ i }} = bitcast<f32>((kept{{ i }} + 0x1000u) & 0xffffe000u);
//% endfor
            let at = start.y + (k{{ r }} + k{{ r }} / HALF * HALF) * {{ k_strides }}.y;
            {{ x }}_packed_store_vector(at, 1u, array({% for i in range(8) %}high{{ i }}, {% endfor %}));
            let lows = array({% for i in range(8) %}(bitcast<f32>(kept{{ i }}) - high{{ i }}) * f32(LOW_SCALE), {% endfor %});
            {{ x }}_packed_store_vector(at + HALF * {{ k_strides }}.y, 1u, lows);
//% else
            let at = start.y + k{{ r }} * {{ k_strides }}.y;
            {{ x }}_packed_store_vector(at, 1u, array({% for i in range(8) %}scaled{{ i }}, {% endfor %}));
//% endif
        }
//% endfor
        if first < round {
            break;
        }
        first -= round;
        fetched = {{ x }}_round(start.x, first, extent.y);
    }
}
//% endfor

//% call for_each_group(THREADS)
    if thread < 64u {
        atomicStore(&tops[thread], LOWEST_TOP);
    } else if thread == 64u {
        atomicStore(&is_unfit, 0u);
    }
    // b's go first: in a row-major product its strips are the fewer and longer.
    if group < params.b_groups {
        b_strip(group, thread);
    } else {
        a_strip(group - params.b_groups, thread);
    }
//% endcall
