// Stores those of a run that lie in a line of `len`. The run's first element is the line's `first`,
// which has wrapped if it lies before the line. A run that crosses an end goes through `edges`, which
// is the output bound once more, to be stored an element at a time.
fn dst_store_within(at: u32, first: u32, len: u32, values: dst_Values) {
    if first < len && first + {{ dst.run }}u <= len {
        dst_store_run(at, 1u, values);
        return;
    }
//% for i in range(dst.run) if edges is defined
    if first + {{ i }}u < len {
        edges_store(at + {{ i }}u, values[{{ i }}]);
    }
//% endfor
}
