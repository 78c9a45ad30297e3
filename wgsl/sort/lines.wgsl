// A stable block merge sort. A workgroup of 256 sorts a tile of whole lines, each padded to 2^`params.line_shift`,
// which the host guarantees to be from ITEMS to the tile. Each thread sorts ITEMS neighbours in registers, and runs
// are then merged in pairs by merge path. Padding has the largest key and follows its line, so it stays last.
//
// For top-k a merged run is truncated to `params.longest_run`, which halves the threads that go on.
// WRITES_VALUES and WRITES_INDICES say which outputs there are.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "sort/keys"

const TILE = 256u * ITEMS;

// Holds the keys, and then their indices in their lines, in turn. A merge reads up to two slots past its runs.
var<workgroup> exchange: array<Acc, TILE + TILE / 32u + 2u>;

// One slot of padding in every 32 avoids bank conflicts between threads, which each take ITEMS neighbours.
fn padded(slot: u32) -> u32 { return slot + slot / 32u; }

// The merge path search: how many of the first `diagonal` merged keys come from the run at `a`, and not the next run.
fn merge_path(a: u32, run: u32, diagonal: u32) -> u32 {
    var high = min(diagonal, run);
    var low = diagonal - high;
    while low < high {
        let middle = (low + high) / 2u;
        let is_too_many = is_before(exchange[padded(a + run + diagonal - 1u - middle)], exchange[padded(a + middle)]);
        high = select(high, middle, is_too_many);
        low = select(middle + 1u, low, is_too_many);
    }
    return low;
}

//% macro store_blocked(name)
    if first < live {
//% for i in range(ITEMS)
        exchange[padded(first) + {{ i }}u] = Acc({{ name }}{{ i }});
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
    var index{{ i }} = along + {{ i }}u;
    let bits{{ i }} = src_load(start + min(index{{ i }}, params.len - 1u) * params.src_stride);
    var key{{ i }} = select(Acc(0xffffffffu), key_of(bits{{ i }}), index{{ i }} < params.len);
    var source{{ i }} = 0u;
//% endfor
    // An odd-even transposition sort. It swaps only neighbours, so it is stable.
//% for round in range(ITEMS)
//% for i in range(round % 2, ITEMS - 1, 2)
    {
        let swaps = is_before(key{{ i + 1 }}, key{{ i }});
//% for name in ["key", "index"]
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
{{ store_blocked("key") }}
        let truncates = u32(run == params.longest_run);
        let merged = (2u * run) >> truncates;
        let merges = first < (live >> truncates);
        if merges {
            let before = first & (merged - 1u);
            let a = (first - before) << truncates;
            let b = a + run;
            var i = a + merge_path(a, run, before);
            var j = a + b + before - i;
            var x = exchange[padded(i)];
            var y = exchange[padded(j)];
//% for i in range(ITEMS)
            {
                let is_second = i >= b || (j < b + run && is_before(y, x));
                key{{ i }} = select(x, y, is_second);
                source{{ i }} = select(i, j, is_second);
                let next = exchange[padded(source{{ i }} + 1u)];
                x = select(next, x, is_second);
                y = select(y, next, is_second);
                i += u32(!is_second);
                j += u32(is_second);
            }
//% endfor
        }
        workgroupBarrier();
{{ store_blocked("index") }}
        if merges {
//% for i in range(ITEMS)
            index{{ i }} = low_word(exchange[padded(source{{ i }})]);
//% endfor
        }
        workgroupBarrier();
        run = merged;
        live >>= truncates;
    }

    // A key has lost a zero's sign and a NaN's bits, so values are read again.
{{ store_blocked("index") }}
    for (var slot = thread; slot < live; slot += 256u) {
        let line = first_line + (slot >> firstTrailingBit(run));
        let rank = slot & (run - 1u);
        if line < params.lines && rank < params.wanted {
            let at = offsets(line);
            let index = low_word(exchange[padded(slot)]);
//% if WRITES_VALUES
            values_store(at[0] + rank * params.values_stride, src_load(at[2] + index * params.src_stride));
//% endif
//% if WRITES_INDICES
            indices_store(at[1] + rank * params.indices_stride, vec2(index, 0u));
//% endif
        }
    }
//% endcall
