// One step of the cooperative kernel on f32 in halves: high times high, and the two cross products. Low times
// low is under 2^-22 of the term. Matrix units round towards zero, and a long sum in them drifts. So the high
// products start from zero in each step, and an ordinary add takes them up. The cross products are too small to matter.
//% set turns = range(0, TILE_K, 2 * SIDE) | list
//% for turn in turns
//% for n in range(across)
        let b_high{{ turn }}_{{ n }} = b_fragment(slot, share_col + {{ n * SIDE }}u, {{ turn }}u);
        let b_low{{ turn }}_{{ n }} = b_fragment(slot, share_col + {{ n * SIDE }}u, {{ turn + SIDE }}u);
//% endfor
//% endfor
//% for m in range(down)
        {% for n in range(across) %}var fresh{{ m }}_{{ n }} = zeros; {% endfor %}
//% for turn in turns
        let a_high{{ turn }}_{{ m }} = a_fragment(slot, share_row + {{ m * SIDE }}u, {{ turn }}u);
        let a_low{{ turn }}_{{ m }} = a_fragment(slot, share_row + {{ m * SIDE }}u, {{ turn + SIDE }}u);
//% for into, left, right in [("cross", "high", "low"), ("fresh", "high", "high"), ("cross", "low", "high")]
//% for n in range(across)
        {{ into }}{{ m }}_{{ n }} = coopMultiplyAdd(a_{{ left }}{{ turn }}_{{ m }}, b_{{ right }}{{ turn }}_{{ n }}, {{ into }}{{ m }}_{{ n }});
//% endfor
//% endfor
//% endfor
        {% for n in range(across) %}sum{{ m }}_{{ n }} = sum{{ m }}_{{ n }} + fresh{{ m }}_{{ n }}; {% endfor %}
//% endfor
