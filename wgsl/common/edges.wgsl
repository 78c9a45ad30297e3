// Stores those of a vector that lie in a line of `len`. The vector's first element is the line's `first`,
// which has wrapped if it lies before the line. A vector that crosses an end goes through `edges`, which
// is the output bound once more, to be stored an element at a time.
fn dst_store_within(at: u32, first: u32, len: u32, values: dst_Values) {
    if first < len && first + {{ dst.lanes }}u <= len {
        dst_store_vector(at, 1u, values);
        return;
    }
//% for i in range(dst.lanes) if edges is defined
    if first + {{ i }}u < len {
        edges_store(at + {{ i }}u, values[{{ i }}]);
    }
//% endfor
}

// What this thread has stored there, read through the binding that stored it.
//% if edges is defined
fn dst_load_within(at: u32, first: u32, len: u32) -> dst_Values {
    if first < len && first + {{ dst.lanes }}u <= len {
        return dst_vector(at, 1u);
    }
    return array({% for i in range(dst.lanes) %}edges_load(at + {{ i }}u), {% endfor %});
}
//% endif
