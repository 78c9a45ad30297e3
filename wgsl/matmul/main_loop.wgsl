// The software-pipelined loop over K that both tile kernels share. Each step is prefetched into registers PREFETCH
// steps early, staged in workgroup memory, and multiplied. With two STAGES that memory is double-buffered.
//
// The last step along K, which may be partial, goes first. The loop itself then never meets the end of K. A dense
// operand is staged as it was fetched. Any other is decoded first, and can be masked only after that.
// Patches come with their zeros, and are decoded early, so that a scaling can take them as it does a dense operand.
//% from "matmul/sides" import a, b

//% macro start_prefetching()
    let last = (block.depth - 1u) / TILE_K * TILE_K;
//% for side in [a, b]
//% set x = side.name
    let {{ x }}_corner = {{ x }}_moved({{ x }}_start(block), corner[{{ side.axis }}], 0u);
    var {{ x }}_next0 = {{ x }}_prefetch({{ x }}_moved({{ x }}_corner, 0u, last), thread);
//% if side.loader == "dense"
    {{ x }}_next0 = {{ x }}_first_terms({{ x }}_next0, block.depth - last, thread);
//% endif
//% for turn in range(1, PREFETCH)
    var {{ x }}_next{{ turn }} = {{ x }}_prefetch({{ x }}_moved({{ x }}_corner, 0u, {{ turn - 1 }}u * TILE_K), thread);
//% endfor
//% endfor
//% endmacro

// The body is written out PREFETCH times, so that each step in flight has registers of its own. It gets the `stage`
// to fill, and each step that is dense or of patches as `a_step` or `b_step`.
//% macro for_each_step()
    for (var first = 0u; first < block.depth; first += PREFETCH * TILE_K) {
//% for turn in range(PREFETCH)
    {
        let k = first + {{ turn }}u * TILE_K;
//% if turn > 0
        if k >= block.depth {
            break;
        }
//% endif
        let stage = k / TILE_K % STAGES;
//% for side in [a, b] if side.loader == "dense"
        var {{ side.name }}_step = {{ side.name }}_next{{ turn }};
//% endfor
//% for side in [a, b] if side.loader == "patches"
        var {{ side.name }}_step = {{ side.name }}_decode_step({{ side.name }}_next{{ turn }});
//% endfor
{{ caller(turn) }}
    }
//% endfor
    }
//% endmacro

// Stages the step, and starts the reads for a later one, which are in flight while the kernel multiplies.
// Every thread must have finished with what the stage held.
//% macro stage_step(turn)
//% for side in [a, b]
//% set x = side.name
//% if side.loader not in ["dense", "patches"]
        var {{ x }}_step = {{ x }}_decode_step({{ x }}_next{{ turn }});
        // The first step is the ragged one: `k - TILE_K` wraps there, so that the minimum is `last`. Deriving the count
        // from k keeps the compiler from hoisting its masks, which would then hold registers for the whole loop.
        let {{ x }}_terms = block.depth - min(k - TILE_K, last);
        if {{ x ~ "_terms < TILE_K" if turn == 0 else "false" }} {
            {{ x }}_step = {{ x }}_first_terms({{ x }}_step, {{ x }}_terms, thread);
        }
//% endif
        {{ x }}_stage({{ x }}_step, stage, thread);
//% endfor
        workgroupBarrier();
        if k + PREFETCH * TILE_K < block.depth {
            a_next{{ turn }} = a_prefetch(a_moved(a_corner, 0u, k + (PREFETCH - 1u) * TILE_K), thread);
            b_next{{ turn }} = b_prefetch(b_moved(b_corner, 0u, k + (PREFETCH - 1u) * TILE_K), thread);
        }
//% endmacro
