// Reads one group of 32 weights from the panels that `src/ops/weights/panels.rs` describes. `cells` names their array.
// A block has BLOCK_GROUPS groups, codes of LOW_BITS and HIGH_BITS, and a header of HEADER_BYTES.

// A group as it was read. Byte j of an item of codes has weight j in its low nibble, and weight j + 16 in its high one.
struct Packed {
    // Only codes of 8 bits take the second.
    low: array<vec4<u32>, 2>,
    high: vec4<u32>,
    header: array<u32, 5>,
    // Its number within its block.
    group: u32,
    // Where the header's last bytes lie in their word.
    shift: u32,
}

// How much of each kind a block has: items of 16 bytes, and then words and bytes.
const LOW_ITEMS = BLOCK_GROUPS * LOW_BITS / 4u;
const CODE_ITEMS = LOW_ITEMS + BLOCK_GROUPS * HIGH_BITS / 4u;
const ITEMS = CODE_ITEMS + HEADER_BYTES / 16u;
const WORDS = HEADER_BYTES % 16u / 4u;
const LAST_BYTES = HEADER_BYTES % 4u;

fn packed_word(index: u32) -> u32 { return {{ cells }}[index / 4u][index % 4u]; }

// Group number `later` after the one that has this row and this column. That first one's number must be a multiple of a power
// of two above `later`. A compiler then sees what such groups have in common, and reads it once.
// A position past the edge gives some other group, so any is safe to read.
fn fetch_group(position: vec2<u32>, later: u32) -> Packed {
    let blocks = params.stored_blocks;
    let stored_row = min(position.x, params.stored_rows - 1u);
    let row = stored_row % PANEL;
    let height = min(PANEL, params.stored_rows - (stored_row - row));
    let panel = stored_row / PANEL * blocks * (PANEL * (16u * CODE_ITEMS + HEADER_BYTES) / 16u);
    let block = min(position.y / (32u * BLOCK_GROUPS) + later / BLOCK_GROUPS, blocks - 1u);
    let section = blocks * height;
    let first = position.y / 32u % BLOCK_GROUPS;
    let further = later % BLOCK_GROUPS;

    var packed: Packed;
    packed.group = first | further;
    let low = panel + row + (block * LOW_ITEMS + first * LOW_BITS / 4u) * height;
//% for i in range(2 if LOW_BITS == 8 else 1)
    packed.low[{{ i }}] = {{ cells }}[low + (further * LOW_BITS / 4u + {{ i }}u) * height];
//% endfor
//% if HIGH_BITS
    let high = panel + LOW_ITEMS * section + row + (block * (CODE_ITEMS - LOW_ITEMS) + first * HIGH_BITS / 4u) * height;
    packed.high = {{ cells }}[high + further * HIGH_BITS / 4u * height];
//% endif
//% if HEADER_BYTES >= 16
    let item = {{ cells }}[panel + CODE_ITEMS * section + row + block * height];
    packed.header = array(item.x, item.y, item.z, item.w, 0u);
//% endif
    let words = 4u * (panel + ITEMS * section);
//% for i in range(HEADER_BYTES % 16 // 4)
    packed.header[{{ HEADER_BYTES // 16 * 4 + i }}] = packed_word(words + row + (block * WORDS + {{ i }}u) * height);
//% endfor
//% if HEADER_BYTES % 4
    // The word is kept whole, since shifting it here would wait for the read. `last_bytes` takes this row's part.
    let byte = (row + block * height) * LAST_BYTES;
    packed.header[{{ HEADER_BYTES // 4 }}] = packed_word(words + WORDS * section + byte / 4u);
    packed.shift = byte % 4u * 8u;
//% endif
    return packed;
}

// The header's last byte or two, in the low bits.
fn last_bytes(packed: Packed) -> u32 { return packed.header[{{ [HEADER_BYTES // 4, 4] | min }}] >> packed.shift; }
