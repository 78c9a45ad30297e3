// Each of 256 threads writes one index as counted from the axis's start, or the axis's length if it lies
// outside. Equal keys then name the same element, and sort by few bits.
//% from "common/entry" import for_each_item
//% include "common/prelude"
//% include "index/indices"

//% call for_each_item()
    let at = offsets(item);
    let index = indices_load(at[1]);
    check(index);
    dst_store(at[0], select(from_start(index), axis_len(), is_outside(index)));
//% endcall
