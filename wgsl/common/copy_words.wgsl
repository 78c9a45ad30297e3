// Each of 256 threads copies 16 bytes. The host guarantees that both operands are dense and aligned.
//% from "common/entry" import for_each_item
//% include "common/prelude"

//% call for_each_item()
    dst_store_words(4u * item, src_fetch(4u * item, 1u));
//% endcall
