// A fused softmax or norm that reads each line once. A team of the 256 threads keeps its line in registers, as one tile
// of `reduce/fragments`. The prologue gives an element, and the epilogue takes that and the line's statistics. The host
// guarantees that a line fits one tile, and that the output's rows are whole aligned vectors unless TAILS.
// With PREFETCHES the weight and the bias are read along with the line, which takes registers and saves a wait.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "common/tails"
//% set PACKED_BYTES = false
//% set SUMS_IN_U32 = false
//% include "reduce/fragments"
//% set vector_lines = LANES if ACROSS else 1

fn normalise(reads: Reads, thread: u32) {
//% if PREFETCHES
    // The condition always holds. Without it, a compiler would move these reads down to their use.
    var later: array<epilogue_Fetched, ITEMS>;
    if thread < opaque_bits(256u) {
        later = array({% for i in range(ITEMS) %}epilogue_fetch(reads.cursors[{{ i }}].at, lane_strides()), {% endfor %});
    }
//% endif
    let elements = decoded(reads);
    let totals = team_totals(totals_of(elements), thread);
    let found = array({% for line in range(vector_lines) %}statistics(totals[{{ line }}]), {% endfor %});
//% for i in range(ITEMS)
    {
        let results = epilogue_values(
            array({% for j in range(LANES) %}elements[{{ i }}][{{ j }}].value, {% endfor %}),
//% for k in range(STATISTICS)
            array({% for j in range(LANES) %}found[{{ j % vector_lines }}][{{ k }}], {% endfor %}),
//% endfor
            {{ "later[" ~ i ~ "]" if PREFETCHES else "epilogue_fetch(reads.cursors[" ~ i ~ "].at, lane_strides())" }},
        );
//% if TAILS and not (WHOLE_MIDDLE and 0 < i < ITEMS - 1)
        dst_store_within(reads.cursors[{{ i }}].at{{ pick[0] }}, reads.cursors[{{ i }}].position, reads.cursors[{{ i }}].row_len, results);
//% else
        if reads.cursors[{{ i }}].row_len != 0u {
            dst_store_vector(reads.cursors[{{ i }}].at{{ pick[0] }}, 1u, results);
        }
//% endif
    }
//% endfor
}

//% call for_each_group()
//% for r in range(ROWS)
    let line{{ r }} = line_of(group, {{ r }}u, thread);
    let reads{{ r }} = read_fragment(line{{ r }}, line{{ r }}.first);
//% endfor
//% for r in range(ROWS)
    normalise(reads{{ r }}, thread);
//% endfor
//% endcall
