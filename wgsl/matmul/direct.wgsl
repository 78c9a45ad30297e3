// For short K and small matrices, where staging would cost more than it saves. Each of 256 threads
// takes ROWS rows by one vector of columns, straight from memory, and a workgroup may span many
// matrices. A thread's rows are spread out, and so are the columns of a scattered vector, which keeps
// neighbouring threads on neighbouring addresses. The host guarantees that a's vector divides K.
//% from "common/entry" import for_each_item
//% include "common/prelude"
//% include "matmul/block"

//% call for_each_item()
    let block = block_of(item, 1u);
//% if dst.fetch == "strided"
    let col = block.col;
    let spacing = params.col_blocks;
//% elif edges is defined
    // The host makes `row_blocks` a multiple of the vector, so all of this thread's rows start alike.
    let lead = (params.dst_origin + block.at.x + block.row * params.dst_row) % {{ dst.lanes }}u;
    let col = block.col * {{ dst.lanes }}u - lead;
    let spacing = 1u;
//% else
    let col = block.col * {{ dst.lanes }}u;
    let spacing = 1u;
//% endif

//% for m in range(ROWS)
    let row{{ m }} = block.row + {{ m }}u * params.row_blocks;
    var sums{{ m }} = dst_Values();
//% endfor
    for (var k = 0u; k < block.depth; k += {{ a.lanes }}u) {
//% for m in range(ROWS)
        let a{{ m }} = a_vector(block.at.y + row{{ m }} * params.a_side + k * params.a_depth, params.a_depth);
//% endfor
//% for j in range(a.lanes)
        let b{{ j }} = b_vector(block.at.z + col * params.b_side + (k + {{ j }}u) * params.b_depth, spacing * params.b_side);
//% for m in range(ROWS)
//% for n in range(dst.lanes)
        sums{{ m }}[{{ n }}] = times_plus(a{{ m }}[{{ j }}], b{{ j }}[{{ n }}], sums{{ m }}[{{ n }}]);
//% endfor
//% endfor
//% endfor
    }
//% for m in range(ROWS)
    emit(block, row{{ m }}, col, spacing, sums{{ m }});
//% endfor
//% endcall
