// Online softmax, which every attention kernel shares. A row keeps a `peak` score, the `total` of its weights
// measured against that peak, and the weighted sums of its values. When the peak moves, the other two are rescaled.
//
// A kernel that has seen only some of the keys stores a partial result: its weighted mean, and in `statistics` its
// peak and its total. `attention/merge` combines those.

// A row's peak before its first key. It is finite, so that a hidden score less the peak is never NaN.
fn lowest_peak() -> f32 { return opaque(-0x1.fffffep127f); }

// The base-2 logarithm of a score's weight. Subtracting first keeps it exact at the peak, however large that is.
fn rise(score: f32, peak: f32) -> f32 { return sub_f32(score, peak) * from_bits(params.rate); }

// Stores `sums / total` as the four values from `value` on, of the row that begins at `at`.
fn store_means(at: Offsets, value: u32, sums: vec4<f32>, total: f32) {
    let largest = from_bits(params.largest);
    let inverse = 1f / total;
    var means: array<f32, 4>;
//% for i in range(4)
    // Rounding may take the mean of finite values just past the largest. A row that saw nothing gives zeros.
    let mean{{ i }} = sums[{{ i }}] * inverse;
    let held{{ i }} = select(mean{{ i }}, clamp(mean{{ i }}, -largest, largest), magnitude_bits(sums[{{ i }}]) < infinity_bits());
    means[{{ i }}] = from_bits(select(bits_of(held{{ i }}), 0u, magnitude_bits(total) == 0u));
//% endfor
    let stride = params.axes[VALUES].strides{{ pick[0] }};
    let first = at{{ pick[0] }} + value * stride;
//% if dst.fetch == "strided"
//% for i in range(4)
    if value + {{ i }}u < params.axes[VALUES].len {
        dst_store(first + {{ i }}u * stride, means[{{ i }}]);
    }
//% endfor
//% else
    if value < params.axes[VALUES].len {
        dst_store_vector(first, 1u, means);
    }
//% endif
}

fn store_statistics(at: Offsets, peak: f32, total: f32) {
//% if IS_PARTIAL
    statistics_store_vector(at{{ pick[STATISTICS] }}, 1u, array(peak, total, 0f, 0f));
//% endif
}
