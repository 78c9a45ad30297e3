// The multiply of `Precision::Split`. Each f32 is a high and a low f16, and fragments along K hold those in turn.
// It takes high times high, and the two cross products. Low times low is under 2^-22 of the term, and is left out.
//
// Matrix units round towards zero, so a long sum in them drifts. The high products therefore start from zero in each
// step, and an ordinary add takes them up. The cross products are too small for their drift to matter.

//% macro start_sums(down, across)
//% for m in down
    {% for n in across %}var sum{{ m }}_{{ n }} = zeros; var cross{{ m }}_{{ n }} = zeros; {% endfor %}
//% endfor
//% endmacro

//% macro multiply_step(down, across)
//% set pairs = range(0, TILE_K, 2 * SIDE)
//% for k in pairs
//% for n in across
        let b_high{{ k }}_{{ n }} = b_fragment(stage, warp.y + {{ n * SIDE }}u, {{ k }}u);
        let b_low{{ k }}_{{ n }} = b_fragment(stage, warp.y + {{ n * SIDE }}u, {{ k + SIDE }}u);
//% endfor
//% endfor
//% for m in down
        {% for n in across %}var fresh{{ m }}_{{ n }} = zeros; {% endfor %}
//% for k in pairs
        let a_high{{ k }}_{{ m }} = a_fragment(stage, warp.x + {{ m * SIDE }}u, {{ k }}u);
        let a_low{{ k }}_{{ m }} = a_fragment(stage, warp.x + {{ m * SIDE }}u, {{ k + SIDE }}u);
//% for into, left, right in [("cross", "high", "low"), ("fresh", "high", "high"), ("cross", "low", "high")]
//% for n in across
        {{ into }}{{ m }}_{{ n }} = coopMultiplyAdd(a_{{ left }}{{ k }}_{{ m }}, b_{{ right }}{{ k }}_{{ n }}, {{ into }}{{ m }}_{{ n }});
//% endfor
//% endfor
//% endfor
        {% for n in across %}sum{{ m }}_{{ n }} = sum{{ m }}_{{ n }} + fresh{{ m }}_{{ n }}; {% endfor %}
//% endfor
//% endmacro

//% macro finish_sums(down, across)
//% for m in down
    {% for n in across %}sum{{ m }}_{{ n }} = sum{{ m }}_{{ n }} + cross{{ m }}_{{ n }} * (1f / f32(LOW_SCALE)); {% endfor %}
//% endfor
//% endmacro
