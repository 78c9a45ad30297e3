// Gathers a convolution's patches from its input (implicit GEMM). A line is one pixel of the result, counted through
// the images in row-major order. A term is one channel at one tap of the filter, with the channels innermost.
//
// With WHOLE_VECTORS a vector holds neighbouring channels of one tap, and takes one address and one test. Otherwise each
// lane finds its own. The padding, and the terms past the end of the slice, are read like the rest and decoded as zeros.
// The host guarantees at most 2^15 terms, and coordinates under 2^28.
//% set input = side.formula.inputs[0]
//% set spatial = range(3 - SPATIAL_AXES, 3)
//% set tests = 1 if WHOLE_VECTORS else side.lanes

// A pixel's Border and a term's say between them whether their element lies in the input.
//% if BORDERS == "coordinates"
alias Border = vec3<u32>;
const PAST_THE_END = vec3(1u << 30u);

fn pixel_border(corner: vec3<u32>) -> Border { return corner; }
fn term_border(offset: vec3<u32>) -> Border { return offset; }

// One unsigned comparison finds both ends of an axis.
fn is_inside(pixel: Border, term: Border) -> bool {
    return true{% for axis in spatial %} & (pixel[{{ axis }}] + term[{{ axis }}] < params.lens_{{ axis }}){% endfor %};
}
//% else
// In a small filter each axis has a field of bits, one for each offset from the patch's corner. A term sets those of its
// own offsets, and a pixel those that lie in the padding, so the test is one instruction.
alias Border = u32;
const PAST_THE_END = 1u << 31u;
const FIELD = 31u / SPATIAL_AXES;

fn pixel_border(corner: vec3<u32>) -> Border {
    var inside = 0u;
//% for axis in spatial if BORDERS == "bits"
    let ends{{ axis }} = vec2<u32>(clamp(bitcast<vec2<i32>>(vec2(0u, params.lens_{{ axis }}) - corner[{{ axis }}]), vec2(0), vec2(i32(FIELD))));
    inside |= ((1u << ends{{ axis }}.y) - (1u << ends{{ axis }}.x)) << ({{ 2 - axis }}u * FIELD);
//% endfor
    return ~inside;
}

fn term_border(offset: vec3<u32>) -> Border {
    return 0u{% for axis in spatial if BORDERS == "bits" %} | ((1u << ({{ 2 - axis }}u * FIELD)) << offset[{{ axis }}]){% endfor %};
}

fn is_inside(pixel: Border, term: Border) -> bool { return (pixel & term) == 0u; }
//% endif

// An element's index in memory is the sum of its pixel's `at` and its term's.
struct Site {
    at: u32,
    border: Border,
}

fn index_of(coordinates: vec3<u32>) -> u32 { return 0u{% for axis in spatial %} + coordinates[{{ axis }}] * params.steps_{{ axis }}{% endfor %}; }

// The corner of a pixel's patch, whose coordinates wrap in the padding. A compiler keeps this out of the loop over K.
fn pixel_site(pixel: u32) -> Site {
    var rest = pixel;
    var corner = vec3(0u);
//% for axis in spatial | reverse
    let outer{{ axis }} = rest / params.pixels_{{ axis }};
    corner[{{ axis }}] = (rest - outer{{ axis }} * params.pixels_{{ axis }}) * params.strides_{{ axis }} + params.firsts_{{ axis }};
    rest = outer{{ axis }};
//% endfor
    return Site(params.patch_origin + rest * params.image_step + index_of(corner), pixel_border(corner));
}

// How far a term lies from that corner. This is in the loop, so it divides by multiplying.
fn term_site(term: u32, end: u32) -> Site {
    let tap = (term * params.reciprocals_0) >> params.shifts_0;
    let row = {{ "(tap * params.reciprocals_1) >> params.shifts_1" if SPATIAL_AXES > 1 else "0u" }};
    let plane = {{ "(row * params.reciprocals_2) >> params.shifts_2" if SPATIAL_AXES > 2 else "0u" }};
    let taps = vec3(plane, row - plane * params.taps_down, tap - row * params.taps_across);
    let offset = taps * vec3(params.dilations_0, params.dilations_1, params.dilations_2);
    let at = (term - tap * params.channels) * params.channel_step + index_of(offset);
    return Site(at, select(PAST_THE_END, term_border(offset), term < end));
}

struct {{ x }}_Cursor {
    at: u32,
    pixel: u32,
    term: u32,
    end: u32,
}

// The tests wait until it is decoded. Masking a read at once would make the kernel wait for it before it multiplies.
struct {{ x }}_Fetched {
    read: {{ input.name }}_Fetched,
    pixels: array<Border, {{ tests }}>,
    terms: array<Border, {{ tests }}>,
}

fn {{ x }}_start(block: Block) -> {{ x }}_Cursor {
    return {{ x }}_Cursor(block.at{{ input.pick }}, 0u, block.first_term, block.first_term + block.depth);
}

fn {{ x }}_moved(cursor: {{ x }}_Cursor, lines: u32, terms: u32) -> {{ x }}_Cursor {
    return {{ x }}_Cursor(cursor.at, cursor.pixel + lines, cursor.term + terms, cursor.end);
}

fn {{ x }}_fetch(cursor: {{ x }}_Cursor, spacing: u32) -> {{ x }}_Fetched {
//% for i in range(tests)
    let pixel{{ i }} = pixel_site(cursor.pixel + {{ 0 if side.along_k else i }}u);
    let term{{ i }} = term_site(cursor.term + {{ i if side.along_k else 0 }}u, cursor.end);
    let at{{ i }} = cursor.at + pixel{{ i }}.at + term{{ i }}.at;
//% endfor
    return {{ x }}_Fetched(
//% if WHOLE_VECTORS
        {{ input.name }}_fetch(at0, params.channel_step),
//% else
        array({% for i in range(tests) %}{{ input.name }}_raw(at{{ i }}), {% endfor %}),
//% endif
        array({% for i in range(tests) %}pixel{{ i }}.border, {% endfor %}),
        array({% for i in range(tests) %}term{{ i }}.border, {% endfor %}),
    );
}

// What was read, with zeros for what lies outside.
fn {{ x }}_masked(fetched: {{ x }}_Fetched) -> {{ input.name }}_Fetched {
    return array(
//% for i in range(side.lanes if input.fetch == "strided" else input.words)
        select({{ "Raw()" if input.fetch == "strided" else "0u" }}, fetched.read[{{ i }}], is_inside(fetched.pixels[{{ i % tests }}], fetched.terms[{{ i % tests }}])),
//% endfor
    );
}

fn {{ x }}_decode(fetched: {{ x }}_Fetched) -> {{ x }}_Values { return {{ input.name }}_values({{ x }}_masked(fetched)); }
