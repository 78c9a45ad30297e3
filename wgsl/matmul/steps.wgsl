// The head of a tile kernel's loop over K. It stages one step in workgroup memory and starts the
// reads for the next, which are in flight while the kernel multiplies.
        let slot = k / TILE_K % STAGES;
//% if STAGES == 1
        workgroupBarrier();
//% endif
        a_stage(a_next, slot, block.depth - k, thread);
        b_stage(b_next, slot, block.depth - k, thread);
        workgroupBarrier();
        if k + TILE_K < block.depth {
            a_next = a_step(a_corner + (k + TILE_K) * params.a_depth, thread);
            b_next = b_step(b_corner + (k + TILE_K) * params.b_depth, thread);
        }
