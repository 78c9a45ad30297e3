// Scans one `Part` from each of a workgroup's first SCANNERS threads, in order. They form LINES equal teams.
var<workgroup> spine: array<array<Part, SCANNERS>, 2>;

// Leaves in `spine[0]` each thread's part joined with those of the `reach` threads before it.
// Every thread must call this.
fn scan_threads(own: Part, thread: u32, reach: u32) {
    let takes_part = SCANNERS == 256u || thread < SCANNERS;
    var value = settled_part(own);
//% for gap in [1, 4, 16, 64] if gap * LINES < SCANNERS
//% set side = loop.revindex % 2
    if takes_part {
        spine[{{ side }}][thread] = value;
    }
    workgroupBarrier();
//% for i in [1, 2, 3]
    if takes_part && {{ i * gap }}u <= reach {
        value = join(spine[{{ side }}][thread - {{ i * gap }}u], value);
    }
//% endfor
    value = settled_part(value);
//% endfor
    if takes_part {
        spine[0][thread] = value;
    }
    workgroupBarrier();
}
