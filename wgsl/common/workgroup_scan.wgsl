// An inclusive block scan (Kogge-Stone, radix 4, double-buffered) of one `Partial` from each of the first RAKERS
// threads. Those are shared equally among LINES lines.
var<workgroup> scan_buffers: array<array<Partial, RAKERS>, 2>;

// Leaves in `scan_buffers[0]` each thread's value combined with those of the `reach` threads before it. Every thread
// must call this.
fn block_scan(own: Partial, thread: u32, reach: u32) {
    let takes_part = RAKERS == 256u || thread < RAKERS;
    var value = renormalised_partial(own);
//% for gap in [1, 4, 16, 64] if gap * LINES < RAKERS
//% set side = loop.revindex % 2
    if takes_part {
        scan_buffers[{{ side }}][thread] = value;
    }
    workgroupBarrier();
//% for i in [1, 2, 3]
    if takes_part && {{ i * gap }}u <= reach {
        value = scan_op(scan_buffers[{{ side }}][thread - {{ i * gap }}u], value);
    }
//% endfor
    value = renormalised_partial(value);
//% endfor
    if takes_part {
        scan_buffers[0][thread] = value;
    }
    workgroupBarrier();
}
