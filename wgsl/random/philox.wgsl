// The Philox4x32-10 counter-based generator. Each of 256 threads writes one vector, from one counter for each four
// elements. DISTRIBUTION is "uniform" or "normal", and INT64 says that the device has 64-bit integers.
// The host guarantees that the piece starts at an aligned vector, and is padded to a whole one.
//% from "common/entry" import for_each_item
//% include "common/prelude"

fn wide_product(a: u32, b: u32) -> vec2<u32> {
//% if INT64
    let product = u64(a) * u64(b);
    return vec2(u32(product), u32(product >> 32u));
//% else
    return vec2(a * b, high_product(a, b));
//% endif
}

fn philox(counter: vec2<u32>) -> vec4<u32> {
    var words = vec4(counter, 0u, 0u);
//% for round in range(10)
    {
        let key = vec2(params.seed_low, params.seed_high) + vec2({{ round * 2654435769 % 2 ** 32 }}u, {{ round * 3144134277 % 2 ** 32 }}u);
        let first = wide_product(0xd2511f53u, words.x);
        let second = wide_product(0xcd9e8d57u, words.z);
        words = vec4(second.y ^ words.y ^ key.x, second.x, first.y ^ words.w ^ key.y, first.x);
    }
//% endfor
    return words;
}

//% if DISTRIBUTION == "uniform"
// Only as many top bits as the dtype has digits, so that nothing rounds up to 1.
const DIGITS = {{ {"f32": 24, "f16": 11, "bf16": 8}[dst.dtype] }}u;

fn draws(words: vec4<u32>) -> vec4<f32> { return vec4<f32>(words >> vec4(32u - DIGITS)) * (1f / f32(1u << DIGITS)); }
//% else
//% include "formula/floats"
//% include "formula/transcendental"
//% include "formula/trigonometric"

// The Box-Muller transform. The lowest bit is set, so that the logarithm is never taken of zero.
fn normal_pair(words: vec2<u32>) -> vec2<f32> {
    // The larger bias divides the word by 2^32.
    let terms = log_terms(normal_parts(bits_of(u32_to_f32(words.x | 1u)), 127 + 32));
    let radius = sqrt(max(-2f * (terms.x + terms.y + terms.z), 0f));
    let angle = angle_of_turn(vec2(0u, words.y));
    return radius * vec2(cosine_of(angle), sine_of(angle));
}

fn draws(words: vec4<u32>) -> vec4<f32> { return vec4(normal_pair(words.xy), normal_pair(words.zw)); }
//% endif

//% call for_each_item()
//% for c in range(dst.lanes // 4)
    let counter{{ c }} = item * {{ dst.lanes // 4 }}u + {{ c }}u;
    let low{{ c }} = params.counter_low + counter{{ c }};
    let draws{{ c }} = draws(philox(vec2(low{{ c }}, params.counter_high + u32(low{{ c }} < counter{{ c }}))));
//% endfor
    dst_store_vector(item * {{ dst.lanes }}u, 1u, array({% for i in range(dst.lanes) %}draws{{ i // 4 }}[{{ i % 4 }}], {% endfor %}));
//% endcall
