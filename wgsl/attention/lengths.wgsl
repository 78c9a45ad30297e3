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
//% else
fn length_of(at: Offsets) -> vec2<u32> { return vec2(params.capacity_low, params.capacity_high); }
//% endif
