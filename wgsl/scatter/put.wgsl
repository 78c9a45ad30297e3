// A scatter without conflicts. Each of 256 threads writes one vector of `src` at its index, and with COMBINES first
// combines it with `dst` by the monoid. With HAS_RUNS only the last of each run of equal indices writes, as flagged
// in `ends`. With CHECKS, an out-of-range index is reported. The host guarantees that threads which write the same
// element write the same bits, and combine nothing.
//% from "common/entry" import for_each_item
//% include "common/prelude"
//% include "index/indexed"
//% if COMBINES
//% include "monoid/monoid"
//% endif

//% call for_each_item()
    let at = offsets(item * {{ dst.lanes }}u);
//% if HAS_RUNS
    if ends_load(at[3]) == 0u {
        return;
    }
//% endif
    let index = indices_load(at[2]);
    // Both reads are in flight at once. Without a condition, a compiler would move this one to after the index is checked.
    let strides = params.axes[0].strides;
    var fetched: src_Fetched;
    if params.piece_len != 0u {
        fetched = src_fetch(at[1], strides[1]);
    }
    let position = position_of(index);
    if position >= params.piece_len {
        check(index);
        return;
    }
    let address = at[0] + position * params.indexed_stride;
    var values = src_values(fetched);
//% if COMBINES
    let before = dst_vector(address, strides[0]);
//% for i in range(dst.lanes)
//% if BOXES
    values[{{ i }}] = plus_boxed(before[{{ i }}], values[{{ i }}]);
//% else
    values[{{ i }}] = finish(combine(lift(before[{{ i }}]), lift(values[{{ i }}])));
//% endif
//% endfor
//% elif dst.cell == "atomic" and dst.dtype and not HAS_RUNS
    // Skip a store that changes nothing, or duplicate indices would all contend for one atomic word.
    if ((dst_raw(address).x ^ dst_encode(values[0]).x) & {{ 256 ** dst.size - 1 }}u) == 0u {
        return;
    }
//% endif
    dst_store_vector(address, strides[0], values);
//% endcall
