// A scaling brings operands into the range of f16 fragments, and takes the sums out again. Each has these parts.
// `begin_scaling` and `end_scaling` may find that a block does not fit, and flag it for the fallback kernel.
// This one is for operands that need no scaling.

//% macro functions()
fn begin_scaling(block: Block, group: u32, thread: u32, lane: u32) -> bool { return true; }
fn end_scaling(group: u32, thread: u32) -> bool { return true; }
fn unscaled(sum: f32, block: Block, row: u32, col: u32) -> f32 { return sum; }
//% endmacro

// Readies `a_step` and `b_step`, and waits until their stage is free.
//% macro scale_step(down, across)
//% if STAGES == 1
        workgroupBarrier();
//% endif
//% endmacro
