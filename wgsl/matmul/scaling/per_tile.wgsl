// Converts bf16 tensors or patches to f16 as they are staged. A workgroup scales each operand by a power of two, so that
// the largest exponent that it has met is f16's largest, and shrinks its sums when it meets a larger one. If some
// value was not exact in f16, it leaves its block to the fallback kernel. The host guarantees one stage.
//% from "matmul/sides" import a, b

//% macro functions()
//% include "matmul/scaling/exponents"

// Magnitudes are compared at the top of a word, where this is their last place.
const LAST_PLACE = 1u << 17u;

// The largest exponent so far of a and of b, and whether any value does not fit.
var<workgroup> ranges: array<atomic<u32>, 3>;
var<private> tops = vec2(LOWEST_TOP);
// The smallest magnitudes that this thread has met, less one place, which turns zero into the largest.
var<private> least = vec2(~LAST_PLACE);

// Takes two values into a largest magnitude, and a smallest as `least` holds it.
fn widen_range(range: vec2<u32>, pair: u32) -> vec2<u32> {
    let low = pair << 17u;
    let high = pair << 1u;
    return vec2(max(range.x, max(low, high)), min(range.y, min(low - LAST_PLACE, high - LAST_PLACE)));
}

fn narrow_pair(pair: u32, scale: f32) -> u32 {
    return pack2x16float(scale * bitcast<vec2<f32>>(vec2(pair << 16u, pair & 0xffff0000u)));
}

fn begin_scaling(block: Block, group: u32, thread: u32, lane: u32) -> bool {
    if thread < 3u {
        atomicStore(&ranges[thread], select(LOWEST_TOP, 0u, thread == 2u));
    }
    return true;
}

//% for side, tile in [(a, TILE_M), (b, TILE_N)]
//% set x, own = side.name, side.axis
//% set reads = (tile * TILE_K // side.lanes + THREADS - 1) // THREADS
// Zeroes what lies past the `lines` that are left, which must not affect the scale, and records the range of the rest.
fn {{ x }}_measure(fetched: {{ x }}_Step, lines: u32, thread: u32) -> {{ x }}_Step {
    var kept = fetched;
    if lines < {{ tile }}u {
        kept = {{ x }}_within(fetched, lines, TILE_K, thread);
    }
    var found = vec2(0u, least[{{ own }}]);
//% for i in range(reads)
//% for w in range(side.lanes // 2)
    found = widen_range(found, kept[{{ i }}][{{ w }}]);
//% endfor
//% endfor
    least[{{ own }}] = found.y;
    if found.x >> 24u > tops[{{ own }}] {
        atomicMax(&ranges[{{ own }}], found.x >> 24u);
    }
    return kept;
}

fn {{ x }}_narrow(kept: {{ x }}_Step) -> {{ x }}_Step {
    let scale = from_exponent(127u + F16_TOP - tops[{{ own }}]);
    var narrowed = kept;
//% for i in range(reads)
//% for w in range(side.lanes // 2)
    narrowed[{{ i }}][{{ w }}] = narrow_pair(kept[{{ i }}][{{ w }}], scale);
//% endfor
//% endfor
    return narrowed;
}
//% endfor

// Takes up what the workgroup has found, and gives the factor for the sums so far.
fn raise_scales() -> f32 {
    let found = vec2(atomicLoad(&ranges[0]), atomicLoad(&ranges[1]));
    let rise = found - tops;
    tops = found;
    return from_exponent(127u - min(rise.x + rise.y, 126u));
}

fn end_scaling(group: u32, thread: u32) -> bool {
    if any(tops > vec2(HIGHEST_TOP)) || any(least + LAST_PLACE < (tops - F16_SPAN) << vec2(24u)) {
        atomicStore(&ranges[2], 1u);
    }
    workgroupBarrier();
    let is_unfit = atomicLoad(&ranges[2]);
    if thread == 0u {
        fallbacks_store(group, is_unfit);
    }
    return is_unfit == 0u;
}

fn unscaled(sum: f32, block: Block, row: u32, col: u32) -> f32 { return sum * from_exponent(127u + tops.x + tops.y - 2u * F16_TOP); }
//% endmacro

//% macro scale_step(down, across)
        a_step = a_measure(a_step, params.rows - corner.x, thread);
        b_step = b_measure(b_step, params.cols - corner.y, thread);
        workgroupBarrier();
        let shrink = raise_scales();
        if shrink != 1f {
//% for m in down
            {% for n in across %}sum{{ m }}_{{ n }} = sum{{ m }}_{{ n }} * shrink; {% endfor %}
//% endfor
        }
        a_step = a_narrow(a_step);
        b_step = b_narrow(b_step);
//% endmacro
