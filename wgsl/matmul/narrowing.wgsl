// bf16 on f16 matrices, narrowed as it is staged. A workgroup scales each operand by a power of two,
// so that the largest exponent that it has met is f16's largest, and shrinks its sums when it meets
// a larger one. If some value was not exact in f16, it stores nothing and says so in `misfits`, which
// leaves its block to the tiled kernel. The host guarantees one stage.
//% include "matmul/exponents"

// Magnitudes are compared at the top of a word, where this is their last place.
const LAST_PLACE = 1u << 17u;

// The largest exponent so far of a and of b, and whether any value does not fit.
var<workgroup> findings: array<atomic<u32>, 3>;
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

fn start_narrowing(thread: u32) {
    if thread < 3u {
        atomicStore(&findings[thread], select(LOWEST_TOP, 0u, thread == 2u));
    }
}

//% for o, side in [(a, TILE_M), (b, TILE_N)]
//% set x = o.name
//% set own = loop.index0
//% set reads = (side * TILE_K // o.lanes + THREADS - 1) // THREADS
// Zeroes what lies past the `lines` that are left, which must not sway the scale, and notes the rest.
fn {{ x }}_measure(fetched: {{ x }}_Step, lines: u32, thread: u32) -> {{ x }}_Step {
    var kept = fetched;
    if lines < {{ side }}u {
        kept = {{ x }}_within(fetched, lines, TILE_K, thread);
    }
    var found = vec2(0u, least[{{ own }}]);
//% for i in range(reads)
//% for w in range(o.words)
    found = widen_range(found, kept[{{ i }}][{{ w }}]);
//% endfor
//% endfor
    least[{{ own }}] = found.y;
    if found.x >> 24u > tops[{{ own }}] {
        atomicMax(&findings[{{ own }}], found.x >> 24u);
    }
    return kept;
}

fn {{ x }}_narrow(kept: {{ x }}_Step) -> {{ x }}_Step {
    let scale = power_of_two(127u + F16_TOP - tops[{{ own }}]);
    var narrowed = kept;
//% for i in range(reads)
//% for w in range(o.words)
    narrowed[{{ i }}][{{ w }}] = narrow_pair(kept[{{ i }}][{{ w }}], scale);
//% endfor
//% endfor
    return narrowed;
}
//% endfor

// Takes up what the workgroup has found, and gives the factor for the sums so far.
fn raise_scales() -> f32 {
    let found = vec2(atomicLoad(&findings[0]), atomicLoad(&findings[1]));
    let rise = found - tops;
    tops = found;
    return power_of_two(127u - min(rise.x + rise.y, 126u));
}

fn report_fit(group: u32, thread: u32) -> bool {
    if any(tops > vec2(HIGHEST_TOP)) || any(least + LAST_PLACE < (tops - F16_SPAN) << vec2(24u)) {
        atomicStore(&findings[2], 1u);
    }
    workgroupBarrier();
    let is_misfit = atomicLoad(&findings[2]);
    if thread == 0u {
        misfits_cells[params.misfits_origin + group] = is_misfit;
    }
    return is_misfit == 0u;
}

fn unscale() -> f32 { return power_of_two(127u + tops.x + tops.y - 2u * F16_TOP); }
