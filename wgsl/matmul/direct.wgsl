// GEMM straight from memory, for short K and small matrices, where staging would cost more than it saves.
// Each of 256 threads computes ROWS rows by one vector of columns, and a workgroup may span many matrices. A thread's
// rows are spread out, and so are the columns of a strided vector, which keeps accesses coalesced.
// The host guarantees that a's vector divides K.
//% from "common/entry" import for_each_item
//% from "matmul/sides" import a
//% include "common/prelude"
//% include "matmul/parts"

//% call for_each_item()
    let block = block_of(item, 1u);
//% if dst.fetch == "strided"
    let col = block.col;
    let spacing = params.col_blocks;
//% elif TAILS
    // The host makes `row_blocks` a multiple of the vector, so all of this thread's rows are misaligned alike.
    let lead = (params.dst_origin + moved(block.at, block.row, params.axes[0].strides){{ pick[0] }}) % {{ dst.lanes }}u;
    let col = block.col * {{ dst.lanes }}u - lead;
    let spacing = 1u;
//% else
    let col = block.col * {{ dst.lanes }}u;
    let spacing = 1u;
//% endif

//% for m in range(ROWS)
    let row{{ m }} = block.row + {{ m }}u * params.row_blocks;
    var sums{{ m }} = b_Values();
//% endfor
    for (var k = 0u; k < block.depth; k += {{ a.lanes }}u) {
//% for m in range(ROWS)
        let a{{ m }} = a_decode(a_fetch(a_moved(a_start(block), row{{ m }}, k), 1u));
//% endfor
//% for j in range(a.lanes)
        let b{{ j }} = b_decode(b_fetch(b_moved(b_start(block), col, k + {{ j }}u), spacing));
//% for m in range(ROWS)
//% for n in range(dst.lanes)
        sums{{ m }}[{{ n }}] = times_plus(a{{ m }}[{{ j }}], b{{ j }}[{{ n }}], sums{{ m }}[{{ n }}]);
//% endfor
//% endfor
//% endfor
    }
//% for m in range(ROWS)
    store_results(block, row{{ m }}, col, spacing, sums{{ m }});
//% endfor
//% endcall
