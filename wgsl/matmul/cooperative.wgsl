// GEMM on cooperative matrices (tensor cores, or simdgroup matrices), with f32 sums. Fragments are SIDE x SIDE, of
// FRAGMENT. A workgroup computes a block tile of TILE_M x TILE_N, TILE_K terms a step, and each subgroup a warp tile
// of SUBTILE_M x SUBTILE_N. The host guarantees subgroups of SUBGROUP threads.
//
// Matrix loads and stores are never bounds-checked, so they touch only whole tiles of workgroup memory. Those are
// arrays of scalars, since Metal accepts no others, unless VECTORS says that the device takes arrays of four.
enable f16;
enable wgpu_cooperative_matrix;
diagnostic(off, derivative_uniformity);
//% from "common/entry" import for_each_group_of_subgroups
//% from "matmul/main_loop" import start_prefetching, for_each_step, stage_step
//% from "matmul/multiply/" ~ MULTIPLY import start_sums, multiply_step, finish_sums
//% from "matmul/scaling/" ~ SCALING import functions as scaling_functions, scale_step
//% from "matmul/sides" import a, b
//% include "common/prelude"
//% include "matmul/parts"
//% set down, across = range(SUBTILE_M // SIDE), range(SUBTILE_N // SIDE)

const CELL = {{ 4 if VECTORS else 1 }}u;
const PADDING = {{ 8 if FRAGMENT == "f16" else 4 }}u;
const FRAGMENTS_ACROSS = SUBTILE_N / SIDE;

//% for side in [a, b]
//% include "matmul/staging/fragments"
//% endfor
{{ scaling_functions() }}

// WGSL cannot read a fragment's elements, so sums reach the epilogue through a patch of memory for each subgroup.
const PATCH = SIDE * SIDE;
var<workgroup> patches: array<f32, THREADS / SUBGROUP * PATCH>;

fn store_patch(block: Block, first: u32, corner: vec2<u32>, lane: u32) {
//% for i in range(0, SIDE * SIDE, SUBGROUP * dst.lanes)
    let index{{ i }} = {{ i }}u + lane * {{ dst.lanes }}u;
    if {{ "true" if SUBGROUP * dst.lanes <= SIDE * SIDE else "index0 < PATCH" }} {
        let at = corner + vec2(index{{ i }} / SIDE, index{{ i }} % SIDE);
        store_results(block, at.x, at.y, 1u, array(
//% for j in range(dst.lanes)
            unscaled(patches[first + index{{ i }} + {{ j }}u], block, at.x, at.y + {{ j }}u),
//% endfor
        ));
    }
//% endfor
}

//% call for_each_group_of_subgroups()
    let block = block_of(group, 8u);
    let corner = vec2(block.row * TILE_M, block.col * TILE_N);
    let warp = vec2(subgroup / (TILE_N / SUBTILE_N) * SUBTILE_M, subgroup % (TILE_N / SUBTILE_N) * SUBTILE_N);
    let own_patch = subgroup * PATCH;

{{ start_prefetching() }}
    if !begin_scaling(block, group, thread, lane) {
        return;
    }
//% if b.loader == "blocks"
    fill_code_table(thread);
//% endif
    // Metal is not known to zero a matrix that is declared without a value.
    for (var index = thread; index < PATCH; index += THREADS) {
        patches[index] = 0f;
    }
    workgroupBarrier();
    let zeros = coopLoadT<coop_mat{{ SIDE }}x{{ SIDE }}<f32, C>>(&patches[0], SIDE);
{{ start_sums(down, across) }}
//% call(turn) for_each_step()
{{ scale_step(down, across) }}
{{ stage_step(turn) }}
{{ multiply_step(down, across) }}
//% endcall
{{ finish_sums(down, across) }}
    if !end_scaling(group, thread) {
        return;
    }

    // Each pass stores EPILOGUE_FRAGMENTS of the warp tile. A long epilogue takes one, which keeps the kernel quick to build.
    let rows = {{ "SUBTILE_M" if SCALING == "per_line" else "min(SUBTILE_M, params.rows - corner.x)" }};
    for (var done = 0u; done < (rows + SIDE - 1u) / SIDE * FRAGMENTS_ACROSS; done += EPILOGUE_FRAGMENTS) {
        let first = corner + warp + SIDE * vec2(done / FRAGMENTS_ACROSS, done % FRAGMENTS_ACROSS);
//% for n in range(EPILOGUE_FRAGMENTS)
        workgroupBarrier();
        switch done {
//% for i in range(0, down | length * across | length, EPILOGUE_FRAGMENTS)
            {{ "case " ~ i ~ "u" if i > 0 else "default" }}: { coopStoreT(sum{{ i // across | length }}_{{ i % across | length + n }}, &patches[own_patch], SIDE); }
//% endfor
        }
        workgroupBarrier();
        store_patch(block, own_patch, first + vec2(0u, {{ n * SIDE }}u), lane);
//% endfor
    }
//% endcall
