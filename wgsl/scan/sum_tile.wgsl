// Scans the totals of a tile's vectors for a running sum of floats, by raking at up to three levels: a thread sums
// RAKE vectors in turn, then one sums up to 16 rakes, and then one sums a line's groups of those. The levels stay
// apart, so that each element can add them from the inside out. `scan/sum_carry` says why.
//% set rakes = 256 // LINES
//% set group = [16, rakes] | min
//% set lengths = [ITEMS, group] + ([rakes // group] if rakes > group else [])
// For each level, how many vectors an entry stands for, and where its entries start. The last has each line's total.
//% set spans = [1, ITEMS, ITEMS * group, ITEMS * rakes]
//% set starts = [0, 256 * ITEMS, 256 * ITEMS + 256, 256 * ITEMS + 256 + 256 // group]
//% set levels = lengths | length

var<workgroup> tile: array<Part, {{ (starts[levels] + LINES) * 33 // 32 }}>;

//% if SHORT
// The first vector of the line that vector `index` is in. `params.per_line` is 2^21 over the vectors of a line.
fn line_start_of(index: u32) -> u32 { return ((index * params.per_line) >> 21u) * (params.len / LANES); }
//% endif

// Replaces each entry of each level by the total of those before it in its run.
fn scan_vectors(thread: u32) {
//% for length in lengths
//% set level = loop.index0
    if thread < {{ 256 * ITEMS // spans[level + 1] }}u {
        let first = thread * {{ length }}u;
//% for i in range(length)
        let entry{{ i }} = tile[slot({{ starts[level] + i }}u + first)];
//% endfor
        var total = NO_PART;
//% for i in range(length)
//% if SHORT and level == 0
        total = either_part(total, NO_PART, line_start_of(first + {{ i }}u) == first + {{ i }}u);
//% endif
//% if DOWNSWEEP
        tile[slot({{ starts[level] + i }}u + first)] = total;
//% endif
//% if SHORT and level > 0
        total = either_part(total, NO_PART, line_start_of((first + {{ i + 1 }}u) * {{ spans[level] }}u - 1u) >= (first + {{ i }}u) * {{ spans[level] }}u);
//% endif
        total = join(total, entry{{ i }});
//% endfor
        tile[slot({{ starts[level + 1] }}u + thread)] = total;
    }
    workgroupBarrier();
//% endfor
}

// After `scan_vectors`, the total of this thread's line in the tile.
fn tile_total(thread: u32) -> Part { return tile[slot({{ starts[levels] }}u + thread % LINES)]; }

// What comes before a vector in its line and segment at each level, and whether that segment starts in the tile.
struct Earlier {
    sums: array<f32, {{ levels }}>,
    breaks: u32,
}

fn before_vector(index: u32) -> Earlier {
    var earlier = Earlier();
//% for level in range(levels)
    {
        var entry = tile[slot({{ starts[level] }}u + index / {{ spans[level] }}u)];
//% if SHORT and level > 0
        entry = either_part(entry, NO_PART, line_start_of(index) >= index / {{ spans[level] }}u * {{ spans[level] }}u);
//% endif
        earlier.sums[{{ level }}] = either(state_of(entry), IDENTITY, earlier.breaks != 0u);
        earlier.breaks |= breaks_of(entry);
    }
//% endfor
    return earlier;
}

// The line's running sum, from `part`, which is that of a vector.
fn summed(carry: Carry, earlier: Earlier, part: Part, near_end: bool) -> f32 {
    var sum = state_of(part);
//% for level in range(levels)
    sum = combine(earlier.sums[{{ level }}], sum);
//% endfor
    sum = either(sum, state_of(part), breaks_of(part) != 0u);
    return {{ "sum" if SHORT else "carried(carry, " ~ ("Total(sum, earlier.breaks | part.breaks)" if SEGMENTS else "sum") ~ ", near_end)" }};
}
