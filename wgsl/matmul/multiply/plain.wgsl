// The multiply of the cooperative kernel: one matrix instruction for each pair of fragments.

//% macro start_sums(down, across)
//% for m in down
    {% for n in across %}var sum{{ m }}_{{ n }} = zeros; {% endfor %}
//% endfor
//% endmacro

//% macro multiply_step(down, across)
//% for k in range(0, TILE_K, SIDE)
//% for m in down
        let a{{ k }}_{{ m }} = a_fragment(stage, warp.x + {{ m * SIDE }}u, {{ k }}u);
//% endfor
//% for n in across
        let b{{ k }}_{{ n }} = b_fragment(stage, warp.y + {{ n * SIDE }}u, {{ k }}u);
//% for m in down
        sum{{ m }}_{{ n }} = coopMultiplyAdd(a{{ k }}_{{ m }}, b{{ k }}_{{ n }}, sum{{ m }}_{{ n }});
//% endfor
//% endfor
//% endfor
//% endmacro

//% macro finish_sums(down, across)
//% endmacro
