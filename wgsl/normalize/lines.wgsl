// Normalises lines that a team of the 256 threads can hold in registers, and so reads each just once.
// The first STEPS_BEFORE of the formula give an element. The rest take that, the line's statistics, and the
// operands after the inputs. The host guarantees that the output's rows are whole aligned vectors, unless it
// binds `edges`.
//% from "common/entry" import for_each_group
//% include "common/prelude"
//% include "common/edges"
//% include "reduce/blocks"
//% set abreast = LANES if ACROSS else 1
//% set later = operands | selectattr("name", "startingwith", "option") | list

fn after(v{{ STEPS_BEFORE - 1 }}: f32, {% for i in range(STATISTICS + later | length) %}x{{ INPUTS + i }}: f32, {% endfor %}) -> f32 {
//% for step in steps[STEPS_BEFORE:]
    let v{{ STEPS_BEFORE + loop.index0 }} = {{ step.value }};
//% endfor
    return v{{ steps | length - 1 }};
}

fn normalise(reads: Reads, thread: u32) {
    let elements = block_elements(reads);
    let totals = team_totals(totals_of(elements), thread);
    let found = array({% for line in range(abreast) %}statistics(totals[{{ line }}]), {% endfor %});
//% for i in range(ITEMS)
    {
//% for o in later
        let {{ o.name }} = {{ o.name }}_vector(reads.spots[{{ i }}].at{{ pick[INPUTS + loop.index] }}, lane_strides(){{ pick[INPUTS + loop.index] }});
//% endfor
        let results = array(
//% for j in range(LANES)
            after(elements[{{ i }}][{{ j }}].value, {% for k in range(STATISTICS) %}found[{{ j % abreast }}][{{ k }}], {% endfor %}{% for o in later %}{{ o.name }}[{{ j }}], {% endfor %}),
//% endfor
        );
//% if edges is defined and not (WHOLE_MIDDLE and 0 < i < ITEMS - 1)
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
