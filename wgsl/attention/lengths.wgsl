// How many keys count for the batch item at `at`. A negative length is above the capacity too, as an unsigned number.
//% if HAS_LENGTHS
fn given_length(at: Offsets) -> vec2<u32> { return lengths_load(at{{ pick[LENGTHS] }}); }

fn is_bad_length(given: vec2<u32>) -> bool {
    return select(given.y > params.capacity_high, given.x > params.capacity_low, given.y == params.capacity_high);
}

fn length_of(at: Offsets) -> vec2<u32> {
    let given = given_length(at);
    return select(given, vec2(0u), is_bad_length(given));
}

// A kernel that stores partial results leaves this to their merge.
//% if CHECKS_LENGTHS
fn check_length(given: vec2<u32>) {
    if is_bad_length(given) {
        let capacity = vec2(params.capacity_low, params.capacity_high);
        report_bad_index(bad_index(given, capacity, {{ "true" if lengths.dtype[0] == "i" else "false" }}));
    }
}
//% endif
//% else
fn length_of(at: Offsets) -> vec2<u32> { return vec2(params.capacity_low, params.capacity_high); }
//% endif
