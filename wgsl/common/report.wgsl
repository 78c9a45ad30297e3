// Reports an index that is out of range to the host, which reads it in `queue/receipt.rs`.

const INDEX_IS_BAD = 0x80000000u;
const INDEX_IS_SIGNED = 0x40000000u;

// An index, and the length of its axis. No length reaches the top two bits, which hold the flags.
fn bad_index(index: vec2<u32>, len: vec2<u32>, is_signed: bool) -> vec4<u32> {
    return vec4(index, len.x, len.y | INDEX_IS_BAD | select(0u, INDEX_IS_SIGNED, is_signed));
}

// Only the first thread to set the flag writes its own.
fn report_bad_index(bad: vec4<u32>) {
    let at = params.report_origin;
    if atomicLoad(&report_cells[at + 3u]) == 0u {
        if atomicOr(&report_cells[at + 3u], INDEX_IS_BAD) == 0u {
            atomicStore(&report_cells[at], bad.x);
            atomicStore(&report_cells[at + 1u], bad.y);
            atomicStore(&report_cells[at + 2u], bad.z);
            atomicOr(&report_cells[at + 3u], bad.w);
        }
    }
}
