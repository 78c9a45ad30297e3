// A batched elementwise map, with one broadcast input that is too large for the cache. Each of 256 threads loads one
// vector of LANES from that input, `whole`, and reuses it for ITEMS batch items, which it loads PREFETCH at a time.
// FIRST_IS_SHARED says that `whole` is the formula's first argument. Each item has bindings of its own, since a
// large batch spans many pages. The host guarantees that all vectors are whole and aligned.
//% from "common/entry" import for_each_item
//% include "common/prelude"

//% call for_each_item()
    let at = offsets(item * LANES);
    let for_all = whole_vector(at.z, 1u);
//% for i in range(ITEMS)
//% for next in range(ITEMS) if i % PREFETCH == 0 and next // PREFETCH == i // PREFETCH
    let fetched{{ next }} = own{{ next }}_fetch(at.y, 1u);
//% endfor
    let for_one{{ i }} = own{{ i }}_values(fetched{{ i }});
    dst{{ i }}_store_vector(at.x, 1u, formula_of_vectors(
        {{ "for_all, for_one" ~ i if FIRST_IS_SHARED else "for_one" ~ i ~ ", for_all" }},
    ));
//% endfor
//% endcall
