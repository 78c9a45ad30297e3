// Direct convolution and pooling, for depthwise filters, stencils and pools. COMBINE is "products", "max" or "mean".
//
// Each of 256 threads computes ROWS x COLS results, and neighbouring threads follow the input's memory. The innermost
// ROW_TAPS x COL_TAPS of the filter are written out, and with LOOPS a loop takes the other terms. Where the footprints of a
// thread's results overlap, ROW_STEP and COL_STEP say how many taps apart they start, and each element is read once.
// With TEAMS, a team of threads shares the terms of one result instead.
//
// With SKIPS_PADDING the weights are masked too, so that one which is not finite leaves the padding alone. With
// IS_FALLBACK the kernel runs only if `check` says that there is such a weight.
//
// `params.axes` holds the axes of the results, then those of the loop, and then one row's step and one column's.
// The last operands of `Offsets` are x, the filters, and the coordinate on each spatial axis, counted from the
// first result's first tap. The host guarantees coordinates under 2^28.
//% from "common/entry" import for_each_group
//% from "monoid/attempts" import thread_attempts, workgroup_attempts
//% include "common/prelude"
//% include "monoid/monoid"
//% if TEAMS
//% include "common/workgroup_reduce"
//% endif
//% set x_at, w_at, z_at, y_at, col_at = pick[epilogue.inputs | length + 1:epilogue.inputs | length + 6]
//% set rows, cols = range(ROWS), range(COLS)
//% set read_rows, read_cols = range((ROWS - 1) * ROW_STEP + ROW_TAPS), range((COLS - 1) * COL_STEP + COL_TAPS)

// All ones where a coordinate lies in the input, and zero in the padding. One unsigned comparison finds both borders.
// The rank's upper bits are a zero that a compiler cannot see. It would otherwise repeat the comparisons for every element.
//% for axis in range(3)
fn mask_{{ axis }}(coordinate: u32) -> u32 {
    return select(0u, ~0u, coordinate + params.firsts_{{ axis }} < params.lens_{{ axis }}) + (params.rank >> 8u);
}
//% endfor

// An element as a state, whose identity is all zeros.
fn state_at(at: u32, mask: u32) -> State {
    let state = lift(x_load(params.corner + at));
//% if not PADDED
    return state;
//% elif accumulator == "f32" and COMBINE != "max"
    return from_bits(bits_of(state) & mask);
//% else
    return state & State(mask);
//% endif
}

//% if COMBINE == "mean"
// How many of a window's taps count along one axis, if the first lies at `coordinate`.
//% for axis in range(3)
fn count_{{ axis }}(coordinate: u32) -> f32 {
    if params.counted_taps_{{ axis }} == 0u {
        return 1f;
    }
    let ends = max(vec2(params.counted_from_{{ axis }}, params.counted_to_{{ axis }}), vec2(coordinate)) - coordinate;
    let taps = min((ends + params.counted_dilations_{{ axis }} - 1u) / params.counted_dilations_{{ axis }}, vec2(params.counted_taps_{{ axis }}));
    return f32(taps.y - taps.x);
}
//% endfor
//% endif

//% macro combine_terms()
//% for row in rows
    {% for col in cols %}var state{{ row }}_{{ col }} = IDENTITY; {% endfor %}
//% endfor
//% if LOOPS
    for (var term = {{ "member.rank" if TEAMS else "0u" }}; term < params.terms; term += {{ "params.team_size" if TEAMS else "1u" }}) {
        let here = offsets_along(at, term, params.rank, params.rank + params.term_axes);
//% else
    {
        let here = at;
//% endif
//% for j in read_cols
        let across{{ j }} = {{ j // COL_STEP }}u * params.col_stride + {{ j % COL_STEP }}u * params.col_dilation;
        let col_mask{{ j }} = mask_0(here{{ z_at }}) & mask_2(here{{ col_at }} + across{{ j }});
//% endfor
//% for tap in range(ROW_TAPS * COL_TAPS) if COMBINE == "products"
        let weight{{ tap }} = w_load(here{{ w_at }} + {{ tap // COL_TAPS }}u * params.weight_row_step + {{ tap % COL_TAPS }}u * params.weight_col_step);
//% endfor
//% for i in read_rows
        {
            let down = {{ i // ROW_STEP }}u * params.row_stride + {{ i % ROW_STEP }}u * params.row_dilation;
            let row_mask = mask_1(here{{ y_at }} + down);
            let row_at = here{{ x_at }} + down * params.row_step;
//% for j in read_cols
            let value{{ j }} = state_at(row_at + across{{ j }} * params.col_step, row_mask & col_mask{{ j }});
//% endfor
//% for row in rows if i - row * ROW_STEP in range(ROW_TAPS)
//% for tap in range(COL_TAPS)
//% for col in cols
//% set state, value = "state%d_%d" | format(row, col), "value" ~ (col * COL_STEP + tap)
//% set weight = "weight" ~ ((i - row * ROW_STEP) * COL_TAPS + tap)
//% if SKIPS_PADDING
            {{ state }} = times_plus(from_bits(bits_of({{ weight }}) & row_mask & col_mask{{ col * COL_STEP + tap }}), {{ value }}, {{ state }});
//% elif COMBINE == "products"
            {{ state }} = times_plus({{ weight }}, {{ value }}, {{ state }});
//% else
            {{ state }} = combine({{ state }}, {{ value }});
//% endif
//% endfor
//% endfor
//% endfor
        }
//% endfor
    }
//% for row in rows
//% for col in cols
    {
        let state = {{ "team_total(state0_0, thread)" if TEAMS else "state%d_%d" | format(row, col) }};
//% if COMBINE == "mean"
        let count = count_0(at{{ z_at }}) * count_1(at{{ y_at }} + {{ row }}u * params.row_stride) * count_2(at{{ col_at }} + {{ col }}u * params.col_stride);
        // A second attempt keeps the first one's finite results.
        if !is_retry || is_finite_f32(results{{ row }}[{{ col }}]) == 0u {
            results{{ row }}[{{ col }}] = div_f32(state, count * from_bits(params.count) * term_scale);
        }
        watch(state);
//% elif COMBINE == "max"
        results{{ row }}[{{ col }}] = finish(state);
//% else
        // A sum starts from +0. Fast math may drop that start, and leave -0 where every product is -0.
        results{{ row }}[{{ col }}] = plus({{ "opaque(0f)" if accumulator == "f32" else "ZERO" }}, state);
//% endif
    }
//% endfor
//% endfor
//% endmacro

// Stores those of one row's results that exist. An output that is stored in aligned vectors has whole ones.
fn store_row(at: Offsets, results: array<Acc, COLS>) {
    if at{{ y_at }} >= params.row_end {
        return;
    }
    let strides = params.axes[params.rank + params.term_axes + 1u].strides;
//% for col in cols
    let exists{{ col }} = at{{ col_at }} + {{ col }}u * params.col_stride < params.col_end;
//% endfor
//% if epilogue.checks
    live_lanes = 0u{% for col in cols %} | (u32(exists{{ col }}) << {{ col }}u){% endfor %};
//% endif
    let values = epilogue_values(results, epilogue_fetch(at, strides));
//% if dst.fetch == "strided"
//% for col in cols
    if exists{{ col }} {
        dst_store(at{{ pick[0] }} + {{ col }}u * strides{{ pick[0] }}, values[{{ col }}]);
    }
//% endfor
//% else
    dst_store_vector(at{{ pick[0] }}, 1u, values);
//% endif
}

//% call for_each_group()
//% if IS_FALLBACK
    if magnitude_bits(check_load(0u)) < infinity_bits() {
        return;
    }
//% endif
//% if TEAMS
    let member = member_of(thread);
    let item = group * params.teams + member.team;
//% else
    let item = group * 256u + thread;
    if item >= params.items {
        return;
    }
//% endif
    let at = offsets(item);
    {% for row in rows %}var results{{ row }}: array<Acc, COLS>; {% endfor %}
//% set attempts = workgroup_attempts if TEAMS else thread_attempts
//% call attempts()
//% if TEAMS and MAY_OVERFLOW
    workgroupBarrier();
//% endif
{{ combine_terms() }}
//% endcall
//% if TEAMS
    if item >= params.items || member.rank != 0u {
        return;
    }
//% endif
//% for row in rows
    store_row(moved(at, {{ row }}u, params.axes[params.rank + params.term_axes].strides), results{{ row }});
//% endfor
//% endcall
