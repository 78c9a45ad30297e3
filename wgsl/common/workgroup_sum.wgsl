// The workgroup scan, for one count from each of 256 threads.
//% set SCANNERS = 256
//% set LINES = 1
const SCANNERS = 256u;
alias Part = u32;

fn settled_part(count: u32) -> u32 { return count; }
fn join(a: u32, b: u32) -> u32 { return a + b; }

//% include "common/workgroup_scan"

// The sum over the threads before this one, and that over all. Every thread must call this.
fn sum_threads(own: u32, thread: u32) -> vec2<u32> {
    scan_threads(own, thread, thread);
    return vec2(spine[0][thread] - own, spine[0][255]);
}
