// Turns a scatter's indices into sort keys, one for each of 256 threads. A key counts from the axis's start, and is the
// axis's length for an out-of-range index, which CHECKS reports. Duplicates then have equal keys, of few digits.
//% from "common/entry" import for_each_item
//% include "common/prelude"
//% include "index/indices"

//% call for_each_item()
    let at = offsets(item);
    let index = indices_load(at[1]);
    check(index);
    dst_store(at[0], select(from_start(index), axis_len(), is_outside(index)));
//% endcall
