// Gathers a convolution's patches from its input (implicit GEMM). A line is one pixel of the result, counted through
// the images in row-major order. A term is one channel at one tap of the filter, with the channels innermost.
//
// With WHOLE_VECTORS a vector holds neighbouring channels of one tap, and takes one address and one test. Otherwise each
// lane finds its own. The padding, and the terms past the end of the slice, read as zeros.
// The host guarantees at most 2^15 terms, and coordinates under 2^28.
//% set input = side.formula.inputs[0]
//% set spatial = range(3 - SPATIAL_AXES, 3)

// A place in the input, or a step through it: its index in memory, and its coordinate on each spatial axis.
struct Site {
    at: u32,
    coordinates: vec3<u32>,
}

fn site_of(start: u32, coordinates: vec3<u32>) -> Site {
    return Site(start{% for axis in spatial %} + coordinates[{{ axis }}] * params.steps_{{ axis }}{% endfor %}, coordinates);
}

// The corner of a pixel's patch. In the padding its coordinates wrap. A compiler keeps this out of the loop over K.
fn pixel_site(pixel: u32) -> Site {
    var rest = pixel;
    var corner = vec3(0u);
//% for axis in spatial | reverse
    let outer{{ axis }} = rest / params.pixels_{{ axis }};
    corner[{{ axis }}] = (rest - outer{{ axis }} * params.pixels_{{ axis }}) * params.strides_{{ axis }} + params.firsts_{{ axis }};
    rest = outer{{ axis }};
//% endfor
    return site_of(params.patch_origin + rest * params.image_step, corner);
}

// How far a term lies from that corner. This is in the loop, so it divides by multiplying.
fn term_site(term: u32) -> Site {
    let tap = (term * params.reciprocals_0) >> params.shifts_0;
    let row = {{ "(tap * params.reciprocals_1) >> params.shifts_1" if SPATIAL_AXES > 1 else "0u" }};
    let plane = {{ "(row * params.reciprocals_2) >> params.shifts_2" if SPATIAL_AXES > 2 else "0u" }};
    let taps = vec3(plane, row - plane * params.taps_down, tap - row * params.taps_across);
    let dilations = vec3(params.dilations_0, params.dilations_1, params.dilations_2);
    return site_of((term - tap * params.channels) * params.channel_step, taps * dilations);
}

// One unsigned comparison finds both borders of an axis.
fn is_inside(pixel: Site, term: Site) -> bool {
    return true{% for axis in spatial if PADDED %} & (pixel.coordinates[{{ axis }}] + term.coordinates[{{ axis }}] < params.lens_{{ axis }}){% endfor %};
}

struct {{ x }}_Cursor {
    at: u32,
    pixel: u32,
    term: u32,
    end: u32,
}

alias {{ x }}_Fetched = {{ input.name }}_Fetched;

fn {{ x }}_start(block: Block) -> {{ x }}_Cursor {
    return {{ x }}_Cursor(block.at{{ input.pick }}, 0u, block.first_term, block.first_term + block.depth);
}

fn {{ x }}_moved(cursor: {{ x }}_Cursor, lines: u32, terms: u32) -> {{ x }}_Cursor {
    return {{ x }}_Cursor(cursor.at, cursor.pixel + lines, cursor.term + terms, cursor.end);
}

// The reads are predicated. Masking their results would make the kernel wait for them before it multiplies.
fn {{ x }}_fetch(cursor: {{ x }}_Cursor, spacing: u32) -> {{ x }}_Fetched {
    var fetched = {{ x }}_Fetched();
//% for lane in range(1 if WHOLE_VECTORS else side.lanes)
    {
        let k = cursor.term + {{ lane if side.along_k else 0 }}u;
        let pixel = pixel_site(cursor.pixel + {{ 0 if side.along_k else lane }}u);
        let term = term_site(k);
        if is_inside(pixel, term) & (k < cursor.end) {
//% if WHOLE_VECTORS
            fetched = {{ input.name }}_fetch(cursor.at + pixel.at + term.at, params.channel_step);
//% else
            fetched[{{ lane }}] = {{ input.name }}_raw(cursor.at + pixel.at + term.at);
//% endif
        }
    }
//% endfor
    return fetched;
}

fn {{ x }}_decode(fetched: {{ x }}_Fetched) -> {{ x }}_Values { return {{ input.name }}_values(fetched); }
