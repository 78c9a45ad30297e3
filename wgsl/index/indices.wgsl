// A caller's indices, which may count from the end of their axis or lie outside it.

fn axis_len() -> vec2<u32> { return vec2(params.len_low, params.len_high); }

// `params.sign_bit` is 0 where no index counts from the end. A negative one is then past any axis.
fn from_start(index: vec2<u32>) -> vec2<u32> {
    return add_u64(index, select(vec2(0u), axis_len(), (index.y & params.sign_bit) != 0u));
}

fn is_outside(index: vec2<u32>) -> bool {
    let counted = from_start(index);
    return select(counted.y > params.len_high, counted.x >= params.len_low, counted.y == params.len_high);
}

// With CHECKS, reports an out-of-range `index` to the host.
fn check(index: vec2<u32>) {
//% if CHECKS
    if is_outside(index) {
        report_bad_index(bad_index(index, axis_len(), params.sign_bit != 0u));
    }
//% endif
}
