// A raking block scan of the totals of a tile's vectors, for a float sum, in up to three levels: a thread sums ITEMS
// vectors serially, then one sums up to 16 of those rakes, and then one sums a line's groups of rakes. The levels'
// prefixes stay apart, so that each element can add them innermost first. `scan/sum_carry` says why.
//% set rakes = 256 // LINES
//% set group = [16, rakes] | min
//% set lengths = [ITEMS, group] + ([rakes // group] if rakes > group else [])
// For each level, how many vectors an entry stands for, and where its entries start. The last has each line's total.
//% set spans = [1, ITEMS, ITEMS * group, ITEMS * rakes]
//% set starts = [0, 256 * ITEMS, 256 * ITEMS + 256, 256 * ITEMS + 256 + 256 // group]
//% set levels = lengths | length

var<workgroup> tile: array<Partial, {{ (starts[levels] + LINES) * 33 // 32 }}>;

//% if SHORT
// The first vector of vector `index`'s line. `params.line_reciprocal` is 2^21 over the vectors of a line.
fn line_start_of(index: u32) -> u32 { return ((index * params.line_reciprocal) >> 21u) * (params.len / LANES); }
//% endif

// Replaces each entry of each level by its exclusive prefix within its rake.
fn scan_vectors(thread: u32) {
//% for length in lengths
//% set level = loop.index0
    if thread < {{ 256 * ITEMS // spans[level + 1] }}u {
        let first = thread * {{ length }}u;
//% for i in range(length)
        let entry{{ i }} = tile[slot({{ starts[level] + i }}u + first)];
//% endfor
        var total = EMPTY;
//% for i in range(length)
//% if SHORT and level == 0
        total = select_partial(total, EMPTY, line_start_of(first + {{ i }}u) == first + {{ i }}u);
//% endif
//% if DOWNSWEEP
        tile[slot({{ starts[level] + i }}u + first)] = total;
//% endif
//% if SHORT and level > 0
        total = select_partial(total, EMPTY, line_start_of((first + {{ i + 1 }}u) * {{ spans[level] }}u - 1u) >= (first + {{ i }}u) * {{ spans[level] }}u);
//% endif
        total = scan_op(total, entry{{ i }});
//% endfor
        tile[slot({{ starts[level + 1] }}u + thread)] = total;
    }
    workgroupBarrier();
//% endfor
}

// After `scan_vectors`, the total of this thread's line in the tile.
fn tile_total(thread: u32) -> Partial { return tile[slot({{ starts[levels] }}u + thread % LINES)]; }

// A vector's prefix within its line and segment at each level, and whether that segment starts in the tile.
struct Prefixes {
    sums: array<f32, {{ levels }}>,
    flag: u32,
}

fn prefixes_of(index: u32) -> Prefixes {
    var prefix = Prefixes();
//% for level in range(levels)
    {
        var entry = tile[slot({{ starts[level] }}u + index / {{ spans[level] }}u)];
//% if SHORT and level > 0
        entry = select_partial(entry, EMPTY, line_start_of(index) >= index / {{ spans[level] }}u * {{ spans[level] }}u);
//% endif
        prefix.sums[{{ level }}] = select_state(state_of(entry), IDENTITY, prefix.flag != 0u);
        prefix.flag |= flag_of(entry);
    }
//% endfor
    return prefix;
}

// An element's result, from its running sum within its vector.
fn running_sum(carry: Carry, prefix: Prefixes, partial: Partial, near_end: bool) -> f32 {
    var sum = state_of(partial);
//% for level in range(levels)
    sum = combine(prefix.sums[{{ level }}], sum);
//% endfor
    sum = select_state(sum, state_of(partial), flag_of(partial) != 0u);
    return {{ "sum" if SHORT else "plus_carry(carry, " ~ ("Partial(sum, prefix.flag | partial.flag)" if SEGMENTS else "sum") ~ ", near_end)" }};
}
