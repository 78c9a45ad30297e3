// The second half of a radix pass. A workgroup of 256 takes one chunk of one line, a tile at a time. It
// orders the tile by one byte of its keys, and sends each element after the earlier ones of that digit,
// whose first goes where `starts` says. ITEMS is odd, which spreads a thread's neighbours over the banks,
// and at most 15, so that its counts fit four bits each.
//
// Between passes an element is a record of WORDS words: KEY_WORDS of its bits, and then its index. The
// first pass reads `src` instead of `records`, and the last writes `values` and `indices` instead of `dst`.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "common/piece"
//% include "common/workgroup_sum"
//% include "sort/keys"

const TILE = 256u * ITEMS;
// A tag is an element's slot in the tile, with its digit above that.
const DIGIT_SHIFT = 12u;
const SLOT_MASK = 0xfffu;
const RANK_SHIFT = 20u;

// Tags, counters and each word of the records take turns here.
var<workgroup> held: array<u32, max(TILE, 2048u + 64u)>;
// Where each digit's next element goes.
var<workgroup> next: array<u32, 256>;

fn padded(slot: u32) -> u32 { return slot + slot / 32u; }

// Orders the tags in `held` by four of their bits. A counter holds how many of one thread's tags have
// one of the first eight values in its low half, and one of the other eight in its high half.
fn order_tags(thread: u32, shift: u32) {
    var counts = vec2(0u);
//% for i in range(ITEMS)
    var tag{{ i }} = held[thread * ITEMS + {{ i }}u];
    {
        let is_high = ((tag{{ i }} >> shift) & 8u) != 0u;
        let bit = ((tag{{ i }} >> shift) & 7u) * 4u;
        tag{{ i }} |= ((select(counts.x, counts.y, is_high) >> bit) & 15u) << RANK_SHIFT;
        counts += select(vec2(1u << bit, 0u), vec2(0u, 1u << bit), is_high);
    }
//% endfor
    workgroupBarrier();
//% for value in range(8)
    held[padded(thread) + {{ 264 * value }}u] = ((counts.x >> {{ 4 * value }}u) & 15u) | (((counts.y >> {{ 4 * value }}u) & 15u) << 16u);
//% endfor
    workgroupBarrier();
    let own = padded(8u * thread);
//% for i in range(8)
    let counter{{ i }} = held[own + {{ i }}u];
//% endfor
    let sums = sum_threads(counter0{% for i in range(1, 8) %} + counter{{ i }}{% endfor %}, thread);
    var before = sums.x + (sums.y << 16u);
//% for i in range(8)
    held[own + {{ i }}u] = before;
    before += counter{{ i }};
//% endfor
    workgroupBarrier();
//% for i in range(ITEMS)
    let starts{{ i }} = held[padded(thread) + ((tag{{ i }} >> shift) & 7u) * 264u];
    let slot{{ i }} = ((starts{{ i }} >> (((tag{{ i }} >> shift) & 8u) * 2u)) & 0xffffu) + (tag{{ i }} >> RANK_SHIFT);
//% endfor
    workgroupBarrier();
//% for i in range(ITEMS)
    held[slot{{ i }}] = tag{{ i }} & ((1u << RANK_SHIFT) - 1u);
//% endfor
    workgroupBarrier();
}

alias Record = array<u32, WORDS>;

fn bits_in(record: Record) -> Acc { return from_words(record[0], record[KEY_WORDS - 1u]); }

// The index of an element of `src` is added once it has moved.
fn read_record(at: u32) -> Record {
//% if FIRST_PASS
    let bits = src_load(at);
    var record = Record();
    record[0] = low_word(bits);
//% if accumulator == "u64"
    record[1] = bits.y;
//% endif
    return record;
//% else
    return records_vector(at, 1u);
//% endif
}

fn write_record(at: Offsets, place: u32, ordered: Record, along: u32) {
    var record = ordered;
//% if FIRST_PASS
    let index = add_u64(vec2(params.first_low, params.first_high), vec2(along, 0u));
//% for word in range(WORDS - KEY_WORDS)
    record[KEY_WORDS + {{ word }}u] = index[{{ word }}];
//% endfor
//% endif
//% if not LAST_PASS
    dst_store_vector(at[0] + place * WORDS, 1u, record);
//% endif
//% if LAST_PASS and WRITES_VALUES
    values_store(at[0] + place * params.values_stride, bits_in(record));
//% endif
//% if LAST_PASS and WRITES_INDICES
    indices_store(at[1] + place * params.indices_stride, vec2(record[KEY_WORDS], {{ "record[3]" if WORDS == 4 else "0u" }}));
//% endif
}

//% call for_each_group()
    let line = group / params.chunks;
    let chunk = group - line * params.chunks;
    let at = offsets(line);
    next[thread] = place_in_piece(starts_load(at[3] + chunk * params.chunk_stride + thread * params.digit_stride));
    let end = min(params.len, (chunk + 1u) * params.chunk_len);
    for (var tile = chunk * params.chunk_len; tile < end; tile += TILE) {
//% for i in range(ITEMS)
        let slot{{ i }} = {{ 256 * i }}u + thread;
        var record{{ i }} = read_record(at[2] + min(tile + slot{{ i }}, end - 1u) * params.src_stride);
//% endfor
        // What lies past the end gets the last digit, and so stays last.
//% for i in range(ITEMS)
        let digit{{ i }} = byte_of(key_of(bits_in(record{{ i }})), params.shift);
        held[slot{{ i }}] = (select(255u, digit{{ i }}, tile + slot{{ i }} < end) << DIGIT_SHIFT) | slot{{ i }};
//% endfor
        workgroupBarrier();
        for (var shift = DIGIT_SHIFT; shift < RANK_SHIFT; shift += 4u) {
            order_tags(thread, shift);
        }

        // Each digit's place goes back by the slot of its first element, so that adding a slot gives a place.
        var lasts = 0u;
//% for i in range(ITEMS)
        let tag{{ i }} = held[slot{{ i }}];
        let following{{ i }} = held[min(slot{{ i }} + 1u, TILE - 1u)] >> DIGIT_SHIFT;
        if following{{ i }} != tag{{ i }} >> DIGIT_SHIFT {
            next[following{{ i }}] -= slot{{ i }} + 1u;
            lasts |= {{ 2 ** i }}u;
        }
//% endfor
        lasts |= u32(thread == 255u) << (ITEMS - 1u);
        workgroupBarrier();
//% for i in range(ITEMS)
        let place{{ i }} = next[tag{{ i }} >> DIGIT_SHIFT] + slot{{ i }};
//% endfor
//% for word in range((src.size + 3) // 4 if FIRST_PASS else WORDS)
//% for i in range(ITEMS)
        held[slot{{ i }}] = record{{ i }}[{{ word }}];
//% endfor
        workgroupBarrier();
//% for i in range(ITEMS)
        record{{ i }}[{{ word }}] = held[tag{{ i }} & SLOT_MASK];
//% endfor
        workgroupBarrier();
//% endfor
//% for i in range(ITEMS)
        if (lasts & {{ 2 ** i }}u) != 0u {
            next[tag{{ i }} >> DIGIT_SHIFT] = place{{ i }} + 1u;
        }
        if tile + slot{{ i }} < end && place{{ i }} < params.piece_len {
            write_record(at, place{{ i }}, record{{ i }}, tile + (tag{{ i }} & SLOT_MASK));
        }
//% endfor
    }
//% endcall
