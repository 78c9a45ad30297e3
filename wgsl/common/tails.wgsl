// Stores rows that start or end inside an aligned vector. With TAILS the output is bound a second time as `tails`,
// through which the partial vectors at a row's head and tail are stored an element at a time.

// Stores the lanes of a vector that lie inside a row of `len`. Lane 0 is element `first` of the row, which is a
// wrapped negative number if the vector starts before the row.
fn dst_store_within(at: u32, first: u32, len: u32, values: dst_Values) {
    if first < len && first + {{ dst.lanes }}u <= len {
        dst_store_vector(at, 1u, values);
        return;
    }
//% for i in range(dst.lanes) if TAILS
    if first + {{ i }}u < len {
        tails_store(at + {{ i }}u, values[{{ i }}]);
    }
//% endfor
}

// What this thread has stored there, read through the binding that stored it.
//% if TAILS
fn dst_load_within(at: u32, first: u32, len: u32) -> dst_Values {
    if first < len && first + {{ dst.lanes }}u <= len {
        return dst_vector(at, 1u);
    }
    return array({% for i in range(dst.lanes) %}tails_load(at + {{ i }}u), {% endfor %});
}
//% endif
