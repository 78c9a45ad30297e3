// A workgroup of 256 sorts a tile of whole lines, each padded to 2^`params.line_shift`, which the host
// guarantees to be from ITEMS to the tile. A thread sorts ITEMS neighbours, and runs are then merged in
// pairs. A run never grows past `params.longest_run`, so the fewer results are wanted the fewer threads go on.
// The padding has the last key and starts behind each line, where a stable sort leaves it.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "sort/keys"

const TILE = 256u * ITEMS;

// Keys and their places in their lines take turns here. A merge reads up to two past its runs.
var<workgroup> held: array<Acc, TILE + TILE / 32u + 2u>;

// A spare slot in every 32 spreads the threads' own stretches over the banks.
fn padded(slot: u32) -> u32 { return slot + slot / 32u; }

// How many of the first `count` of two merged runs come from the first, which starts at `a`.
fn taken_from_first(a: u32, run: u32, count: u32) -> u32 {
    var high = min(count, run);
    var low = count - high;
    while low < high {
        let middle = (low + high) / 2u;
        let is_too_many = is_before(held[padded(a + run + count - 1u - middle)], held[padded(a + middle)]);
        high = select(high, middle, is_too_many);
        low = select(middle + 1u, low, is_too_many);
    }
    return low;
}

//% macro hold(name)
    if first < live {
//% for i in range(ITEMS)
        held[padded(first) + {{ i }}u] = Acc({{ name }}{{ i }});
//% endfor
    }
    workgroupBarrier();
//% endmacro

//% call for_each_group()
    let first = thread * ITEMS;
    let first_line = group * (TILE >> params.line_shift);
    let along = first & ((1u << params.line_shift) - 1u);
    let start = offsets(min(first_line + (first >> params.line_shift), params.lines - 1u))[2];
//% for i in range(ITEMS)
    var place{{ i }} = along + {{ i }}u;
    let bits{{ i }} = src_load(start + min(place{{ i }}, params.len - 1u) * params.src_stride);
    var key{{ i }} = select(Acc(0xffffffffu), key_of(bits{{ i }}), place{{ i }} < params.len);
    var source{{ i }} = 0u;
//% endfor
    // Only neighbours change places, which keeps equal keys in order.
//% for round in range(ITEMS)
//% for i in range(round % 2, ITEMS - 1, 2)
    {
        let swaps = is_before(key{{ i + 1 }}, key{{ i }});
//% for name in ["key", "place"]
        let {{ name }} = {{ name }}{{ i }};
        {{ name }}{{ i }} = select({{ name }}, {{ name }}{{ i + 1 }}, swaps);
        {{ name }}{{ i + 1 }} = select({{ name }}{{ i + 1 }}, {{ name }}, swaps);
//% endfor
    }
//% endfor
//% endfor

    var run = ITEMS;
    var live = TILE;
    for (var covered = ITEMS; covered < (1u << params.line_shift); covered *= 2u) {
{{ hold("key") }}
        let drops = u32(run == params.longest_run);
        let merged = (2u * run) >> drops;
        let merges = first < (live >> drops);
        if merges {
            let before = first & (merged - 1u);
            let a = (first - before) << drops;
            let b = a + run;
            var i = a + taken_from_first(a, run, before);
            var j = a + b + before - i;
            var x = held[padded(i)];
            var y = held[padded(j)];
//% for i in range(ITEMS)
            {
                let is_second = i >= b || (j < b + run && is_before(y, x));
                key{{ i }} = select(x, y, is_second);
                source{{ i }} = select(i, j, is_second);
                let next = held[padded(source{{ i }} + 1u)];
                x = select(next, x, is_second);
                y = select(y, next, is_second);
                i += u32(!is_second);
                j += u32(is_second);
            }
//% endfor
        }
        workgroupBarrier();
{{ hold("place") }}
        if merges {
//% for i in range(ITEMS)
            place{{ i }} = low_word(held[padded(source{{ i }})]);
//% endfor
        }
        workgroupBarrier();
        run = merged;
        live >>= drops;
    }

    // A key has lost a zero's sign and a NaN's bits, so values are read again.
{{ hold("place") }}
    for (var slot = thread; slot < live; slot += 256u) {
        let line = first_line + (slot >> firstTrailingBit(run));
        let rank = slot & (run - 1u);
        if line < params.lines && rank < params.wanted {
            let at = offsets(line);
            let place = low_word(held[padded(slot)]);
//% if WRITES_VALUES
            values_store(at[0] + rank * params.values_stride, src_load(at[2] + place * params.src_stride));
//% endif
//% if WRITES_INDICES
            indices_store(at[1] + rank * params.indices_stride, vec2(place, 0u));
//% endif
        }
    }
//% endcall
