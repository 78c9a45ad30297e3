// The downsweep of an LSD radix sort pass. A workgroup of 256 takes one chunk of one line, in tiles of ITEMS elements
// a thread. It ranks a tile by one 8-bit digit, reorders it in workgroup memory, and scatters it from the offsets in
// `starts`. The host guarantees that ITEMS is odd, to avoid bank conflicts, and at most 15, so that counts fit 4 bits.
//
// Between passes an element is a record of WORDS words: KEY_WORDS of its bits, and then its index. The FIRST_PASS reads
// `src` instead of `records`. The LAST_PASS writes, instead of `dst`, `values` if WRITES_VALUES and `indices` if
// WRITES_INDICES.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "common/piece"
//% include "common/workgroup_sum"
//% include "sort/keys"

const TILE = 256u * ITEMS;
// A tag packs an element's slot in the tile, its digit, and, while it is sorted, its rank among its thread's tags.
const DIGIT_SHIFT = 12u;
const SLOT_MASK = 0xfffu;
const RANK_SHIFT = 20u;

// Holds the tags, the 8 x 256 padded counters, and each word of the records, in turn.
var<workgroup> exchange: array<u32, max(TILE, 2048u + 64u)>;
// The output position of each digit's next element.
var<workgroup> digit_offsets: array<u32, 256>;

fn padded(slot: u32) -> u32 { return slot + slot / 32u; }

// A stable counting sort of the tags by the four bits from `shift`, with packed counters as in CUB's BlockRadixRank.
// Each thread has eight counter words: word v counts its tags of value v in the low half, and of v + 8 in the high.
fn sort_tags(thread: u32, shift: u32) {
    var counts = vec2(0u);
//% for i in range(ITEMS)
    var tag{{ i }} = exchange[thread * ITEMS + {{ i }}u];
    {
        let is_high = ((tag{{ i }} >> shift) & 8u) != 0u;
        let bit = ((tag{{ i }} >> shift) & 7u) * 4u;
        tag{{ i }} |= ((select(counts.x, counts.y, is_high) >> bit) & 15u) << RANK_SHIFT;
        counts += select(vec2(1u << bit, 0u), vec2(0u, 1u << bit), is_high);
    }
//% endfor
    workgroupBarrier();
//% for value in range(8)
    exchange[padded(thread) + {{ 264 * value }}u] = ((counts.x >> {{ 4 * value }}u) & 15u) | (((counts.y >> {{ 4 * value }}u) & 15u) << 16u);
//% endfor
    workgroupBarrier();
    let own = padded(8u * thread);
//% for i in range(8)
    let counter{{ i }} = exchange[own + {{ i }}u];
//% endfor
    let sums = sum_threads(counter0{% for i in range(1, 8) %} + counter{{ i }}{% endfor %}, thread);
    var before = sums.x + (sums.y << 16u);
//% for i in range(8)
    exchange[own + {{ i }}u] = before;
    before += counter{{ i }};
//% endfor
    workgroupBarrier();
//% for i in range(ITEMS)
    let starts{{ i }} = exchange[padded(thread) + ((tag{{ i }} >> shift) & 7u) * 264u];
    let slot{{ i }} = ((starts{{ i }} >> (((tag{{ i }} >> shift) & 8u) * 2u)) & 0xffffu) + (tag{{ i }} >> RANK_SHIFT);
//% endfor
    workgroupBarrier();
//% for i in range(ITEMS)
    exchange[slot{{ i }}] = tag{{ i }} & ((1u << RANK_SHIFT) - 1u);
//% endfor
    workgroupBarrier();
}

alias Record = array<u32, WORDS>;

fn bits_in(record: Record) -> Acc { return from_words(record[0], record[KEY_WORDS - 1u]); }

// In the first pass a record has no index yet. `write_record` adds it, which saves exchanging it.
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

fn write_record(at: Offsets, position: u32, ordered: Record, along: u32) {
    var record = ordered;
//% if FIRST_PASS
    let index = add_u64(vec2(params.first_low, params.first_high), vec2(along, 0u));
//% for word in range(WORDS - KEY_WORDS)
    record[KEY_WORDS + {{ word }}u] = index[{{ word }}];
//% endfor
//% endif
//% if not LAST_PASS
    dst_store_vector(at[0] + position * WORDS, 1u, record);
//% endif
//% if LAST_PASS and WRITES_VALUES
    values_store(at[0] + position * params.values_stride, bits_in(record));
//% endif
//% if LAST_PASS and WRITES_INDICES
    indices_store(at[1] + position * params.indices_stride, vec2(record[KEY_WORDS], {{ "record[3]" if WORDS == 4 else "0u" }}));
//% endif
}

//% call for_each_group()
    let line = group / params.chunks;
    let chunk = group - line * params.chunks;
    let at = offsets(line);
    digit_offsets[thread] = position_in_piece(starts_load(at[3] + chunk * params.chunk_stride + thread * params.digit_stride));
    let end = min(params.len, (chunk + 1u) * params.chunk_len);
    for (var tile = chunk * params.chunk_len; tile < end; tile += TILE) {
//% for i in range(ITEMS)
        let slot{{ i }} = {{ 256 * i }}u + thread;
        var record{{ i }} = read_record(at[2] + min(tile + slot{{ i }}, end - 1u) * params.src_stride);
//% endfor
        // Slots past the end get the largest digit, so that they stay last.
//% for i in range(ITEMS)
        let digit{{ i }} = byte_of(key_of(bits_in(record{{ i }})), params.shift);
        exchange[slot{{ i }}] = (select(255u, digit{{ i }}, tile + slot{{ i }} < end) << DIGIT_SHIFT) | slot{{ i }};
//% endfor
        workgroupBarrier();
        for (var shift = DIGIT_SHIFT; shift < RANK_SHIFT; shift += 4u) {
            sort_tags(thread, shift);
        }

        // Subtract from each digit's offset the slot of its first element, so that offset + slot is an output position.
        // `tail_flags` marks this thread's elements that are the last of their digit, and so set its next offset.
        var tail_flags = 0u;
//% for i in range(ITEMS)
        let tag{{ i }} = exchange[slot{{ i }}];
        let following{{ i }} = exchange[min(slot{{ i }} + 1u, TILE - 1u)] >> DIGIT_SHIFT;
        if following{{ i }} != tag{{ i }} >> DIGIT_SHIFT {
            digit_offsets[following{{ i }}] -= slot{{ i }} + 1u;
            tail_flags |= {{ 2 ** i }}u;
        }
//% endfor
        tail_flags |= u32(thread == 255u) << (ITEMS - 1u);
        workgroupBarrier();
//% for i in range(ITEMS)
        let position{{ i }} = digit_offsets[tag{{ i }} >> DIGIT_SHIFT] + slot{{ i }};
//% endfor
//% for word in range((src.size + 3) // 4 if FIRST_PASS else WORDS)
//% for i in range(ITEMS)
        exchange[slot{{ i }}] = record{{ i }}[{{ word }}];
//% endfor
        workgroupBarrier();
//% for i in range(ITEMS)
        record{{ i }}[{{ word }}] = exchange[tag{{ i }} & SLOT_MASK];
//% endfor
        workgroupBarrier();
//% endfor
//% for i in range(ITEMS)
        if (tail_flags & {{ 2 ** i }}u) != 0u {
            digit_offsets[tag{{ i }} >> DIGIT_SHIFT] = position{{ i }} + 1u;
        }
        if tile + slot{{ i }} < end && position{{ i }} < params.piece_len {
            write_record(at, position{{ i }}, record{{ i }}, tile + (tag{{ i }} & SLOT_MASK));
        }
//% endfor
    }
//% endcall
