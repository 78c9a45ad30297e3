// What every matmul kernel is built from: a loader for each operand, and the epilogue. The kernel adds the multiply.
//
// A loader says where an operand's elements come from. For the operand `a`, it defines:
//
//     a_Cursor                          A position in the operand.
//     a_start(block)                    The position of line 0 and term 0 of a block's batch item and slice.
//     a_moved(cursor, lines, terms)     A position further on.
//     a_fetch(cursor, spacing)          Starts the reads for one vector, whose lanes are `spacing` apart.
//     a_decode(fetched)                 Turns that `a_Fetched` into `a_Values`. A kernel may multiply in between.
//
// Kernels fetch past the operand's edges and discard what they get, so any position must be safe to read.
//% from "matmul/sides" import a, b
//% include "common/tails"
//% include "matmul/block"
//% include "matmul/epilogue"
//% for side in [a, b]
//% set x = side.name
alias {{ x }}_Values = array<Acc, {{ side.lanes }}>;
//% include "matmul/loader/" ~ side.loader
//% endfor
