// A block prefix sum of one count from each of 256 threads.
//% set RAKERS = 256
//% set LINES = 1
const RAKERS = 256u;
alias Partial = u32;

fn renormalised_partial(count: u32) -> u32 { return count; }
fn scan_op(a: u32, b: u32) -> u32 { return a + b; }

//% include "common/workgroup_scan"

// This thread's exclusive prefix sum, and the workgroup's total. Every thread must call this.
fn sum_threads(own: u32, thread: u32) -> vec2<u32> {
    block_scan(own, thread, thread);
    return vec2(scan_buffers[0][thread] - own, scan_buffers[0][255]);
}
