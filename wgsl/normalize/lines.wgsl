// Normalises lines that a team of the 256 threads can hold in registers, and so reads each just once.
// The first STEPS_BEFORE of the formula give an element. The rest take that, the line's statistics, and the
// operands after the inputs. The host guarantees that the output's vectors are whole and aligned.
//% include "common/prelude"
//% include "reduce/blocks"
//% set abreast = LANES if ACROSS else 1
//% set later = operands[INPUTS + 1:]

fn after(v{{ STEPS_BEFORE - 1 }}: f32, {% for i in range(STATISTICS + later | length) %}x{{ INPUTS + i }}: f32, {% endfor %}) -> f32 {
//% for step in steps[STEPS_BEFORE:]
    let v{{ STEPS_BEFORE + loop.index0 }} = {{ step.value }};
//% endfor
    return v{{ steps | length - 1 }};
}

fn write_vector(spot: Spot, elements: array<Element, LANES>, found: array<array<f32, STATISTICS>, {{ abreast }}>) {
//% for o in later
    let {{ o.name }}_lanes = {{ o.name }}_vector(spot.at{{ pick[INPUTS + loop.index] }}, lane_strides(){{ pick[INPUTS + loop.index] }});
//% endfor
    let results = array(
//% for j in range(LANES)
        after(elements[{{ j }}].value, {% for i in range(STATISTICS) %}found[{{ j % abreast }}][{{ i }}], {% endfor %}{% for o in later %}{{ o.name }}_lanes[{{ j }}], {% endfor %}),
//% endfor
    );
    if spot.real_lanes != 0u {
        dst_store_vector(spot.at{{ pick[0] }}, 1u, results);
    }
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let group = group_number(id);
    if group >= params.end_group {
        return;
    }
//% for r in range(ROWS)
    let line{{ r }} = line_of(group, {{ r }}u, thread);
    let reads{{ r }} = read_block(line{{ r }}, line{{ r }}.first);
//% endfor
//% for r in range(ROWS)
    let elements{{ r }} = block_elements(reads{{ r }});
    let totals{{ r }} = team_totals(totals_of(elements{{ r }}), thread);
    let found{{ r }} = array({% for line in range(abreast) %}statistics(totals{{ r }}[{{ line }}]), {% endfor %});
//% for i in range(ITEMS)
    write_vector(reads{{ r }}.spots[{{ i }}], elements{{ r }}[{{ i }}], found{{ r }});
//% endfor
//% endfor
}
