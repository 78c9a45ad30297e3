// Merges the partial results of several slices of keys by their log-sum-exp, and reports a bad length. Each item is
// four values of one row. It has a team of `params.team` threads, a power of two, whose members take turns over the
// planes and then combine their findings in a fixed tree.
//% from "common/entry" import for_each_group
//% include "common/prelude"

// The first of `params.axes`. Those of the rows follow.
const PLANES = 0u;
const VALUES = 1u;

//% include "attention/softmax"
//% if HAS_LENGTHS
//% include "attention/lengths"
//% endif

// The means are carried at half their size, so that rounding cannot make one overflow.
struct Partial {
    half_means: vec4<f32>,
    peak: f32,
    total: f32,
}

var<workgroup> findings: array<Partial, 256>;

fn merged(a: Partial, b: Partial) -> Partial {
    let peak = max(a.peak, b.peak);
    let weights = vec2(a.total * exp2(rise(a.peak, peak)), b.total * exp2(rise(b.peak, peak)));
    let total = weights.x + weights.y;
    let share = select(weights.y / total, 0f, magnitude_bits(weights.y) == 0u);
    // The two factors sum to 1 however the division rounds.
    return Partial(a.half_means * sub_f32(1f, share) + b.half_means * share, peak, total);
}

fn partial_of(row: Offsets, value: u32, plane: u32) -> Partial {
    let at = moved(moved(row, plane, params.axes[PLANES].strides), value, params.axes[VALUES].strides);
    let means = means_vector(at{{ pick[1] }}, 1u);
    let own = plane_statistics_vector(at{{ pick[2] }}, 1u);
    return Partial(opaque(0.5f) * vec4(means[0], means[1], means[2], means[3]), own[0], own[1]);
}

//% call for_each_group()
    let teams = 256u / params.team;
    let item = group * teams + thread % teams;
    let member = thread / teams;
    let vectors = (params.axes[VALUES].len + 3u) / 4u;
    let value = item % vectors * 4u;
    let row = offsets_along(Offsets(), min(item, params.items - 1u) / vectors, VALUES + 1u, params.rank);
    let planes = params.axes[PLANES].len;

//% if HAS_LENGTHS
    // It is read beside the planes, and checked at the end.
    var given: vec2<u32>;
    if value == 0u {
        given = given_length(row);
    }
//% endif
    var own = Partial(vec4(0f), lowest_peak(), 0f);
    // Two planes are read at once, since each read would otherwise wait for the one before.
    for (var first = member; first < planes; first += 2u * params.team) {
        let second = partial_of(row, value, min(first + params.team, planes - 1u));
        own = merged(own, partial_of(row, value, first));
        if first + params.team < planes {
            own = merged(own, second);
        }
    }
    for (var keep = params.team / 2u; keep > 0u; keep /= 2u) {
        findings[thread] = own;
        workgroupBarrier();
        if member < keep {
            own = merged(own, findings[thread + keep * teams]);
        }
        workgroupBarrier();
    }
    if member != 0u || item >= params.items {
        return;
    }
    store_means(row, value, own.half_means, select(opaque(0.5f), 0f, magnitude_bits(own.total) == 0u));
    if value == 0u {
        store_statistics(row, own.peak, own.total);
//% if HAS_LENGTHS
        check_length(given);
//% endif
    }
//% endcall
