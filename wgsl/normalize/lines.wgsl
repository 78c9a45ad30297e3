// Normalises lines that a team of the 256 threads can hold in registers, and so reads each just once.
// The prologue gives an element, and the epilogue takes that and the line's statistics. The host guarantees that
// the output's rows are whole aligned vectors, unless TAILS.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "common/tails"
//% set BYTES = false
//% set SUMS_IN_U32 = false
//% include "reduce/blocks"
//% set abreast = LANES if ACROSS else 1

fn normalise(reads: Reads, thread: u32) {
    let elements = block_elements(reads);
    let totals = team_totals(totals_of(elements), thread);
    let found = array({% for line in range(abreast) %}statistics(totals[{{ line }}]), {% endfor %});
//% for i in range(ITEMS)
    {
        let results = epilogue_values(
            array({% for j in range(LANES) %}elements[{{ i }}][{{ j }}].value, {% endfor %}),
//% for k in range(STATISTICS)
            array({% for j in range(LANES) %}found[{{ j % abreast }}][{{ k }}], {% endfor %}),
//% endfor
            epilogue_fetch(reads.spots[{{ i }}].at, lane_strides()),
        );
//% if TAILS and not (WHOLE_MIDDLE and 0 < i < ITEMS - 1)
        dst_store_within(reads.spots[{{ i }}].at{{ pick[0] }}, reads.spots[{{ i }}].place, reads.spots[{{ i }}].row_len, results);
//% else
        if reads.spots[{{ i }}].row_len != 0u {
            dst_store_vector(reads.spots[{{ i }}].at{{ pick[0] }}, 1u, results);
        }
//% endif
    }
//% endfor
}

//% call for_each_group()
//% for r in range(ROWS)
    let line{{ r }} = line_of(group, {{ r }}u, thread);
    let reads{{ r }} = read_block(line{{ r }}, line{{ r }}.first);
//% endfor
//% for r in range(ROWS)
    normalise(reads{{ r }}, thread);
//% endfor
//% endcall
