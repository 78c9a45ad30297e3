// The head of one turn of a tile kernel's loop over K, which is written out AHEAD times. It stages
// one step in workgroup memory and starts the reads for a later one, which are in flight while the
// kernel multiplies.
        let k = first + {{ ahead }}u * TILE_K;
//% if ahead > 0
        if k >= block.depth {
            break;
        }
//% endif
        let slot = k / TILE_K % STAGES;
//% if narrows is defined and narrows
        a_next{{ ahead }} = a_measure(a_next{{ ahead }}, params.rows - first_row, thread);
        b_next{{ ahead }} = b_measure(b_next{{ ahead }}, params.cols - first_col, thread);
        workgroupBarrier();
        let shrink = raise_scales();
        if shrink != 1f {
//% for m in range(down)
            {% for n in range(across) %}sum{{ m }}_{{ n }} = sum{{ m }}_{{ n }} * shrink; {% endfor %}
//% endfor
        }
        a_next{{ ahead }} = a_narrow(a_next{{ ahead }});
        b_next{{ ahead }} = b_narrow(b_next{{ ahead }});
//% elif STAGES == 1
        workgroupBarrier();
//% endif
        a_stage(a_next{{ ahead }}, slot, thread);
        b_stage(b_next{{ ahead }}, slot, thread);
        workgroupBarrier();
        if k + AHEAD * TILE_K < block.depth {
            a_next{{ ahead }} = a_step(a_corner + (k + (AHEAD - 1u) * TILE_K) * params.a_depth, thread);
            b_next{{ ahead }} = b_step(b_corner + (k + (AHEAD - 1u) * TILE_K) * params.b_depth, thread);
        }
