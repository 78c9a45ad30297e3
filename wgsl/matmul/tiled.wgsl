// GEMM on register tiles, which runs on any device and takes any strides and dtypes.
// A workgroup of THREADS computes a block tile of TILE_M x TILE_N, TILE_K terms a step. Each thread keeps a thread
// tile of SUBTILE_M x SUBTILE_N sums in registers, as quads that are spread evenly over the block tile.
// With ONLY_FALLBACKS it computes just the blocks that a scaled kernel has flagged in `fallbacks`.
//% from "common/entry" import for_each_group
//% from "matmul/main_loop" import start_prefetching, for_each_step, stage_step
//% from "matmul/sides" import a, b
//% include "common/prelude"
//% include "matmul/parts"
//% for side in [a, b]
//% include "matmul/staging/quads"
//% endfor
//% set quads = range(SUBTILE_N // 4)

const THREADS_DOWN = TILE_M / SUBTILE_M;
const THREADS_ACROSS = TILE_N / SUBTILE_N;

//% call for_each_group(THREADS)
//% if ONLY_FALLBACKS
    if fallbacks_word(params.fallbacks_origin + group) == 0u {
        return;
    }
//% endif
    let block = block_of(group, 8u);
    let corner = vec2(block.row * TILE_M, block.col * TILE_N);
    // 32 neighbouring threads form a warp tile of 4 x 8, which reads the fewest distinct quads.
    let down = thread / (4u * THREADS_ACROSS) * 4u + thread / 8u % 4u;
    let across = thread / 32u % (THREADS_ACROSS / 8u) * 8u + thread % 8u;

//% for m in range(SUBTILE_M)
    {% for n in quads %}var sums{{ m }}_{{ n }} = Quad(); {% endfor %}
//% endfor
{{ start_prefetching() }}
//% call(turn) for_each_step()
//% if STAGES == 1
        workgroupBarrier();
//% endif
{{ stage_step(turn) }}
        for (var term = 0u; term < TILE_K; term += UNROLL) {
            let a_first = stage * TILE_K * a_PITCH + down;
            let b_first = stage * TILE_K * b_PITCH + across;
//% for u in range(UNROLL)
//% for m in range(SUBTILE_M // 4)
            let a{{ u }}_{{ m }} = a_tile[a_first + a_row(term + {{ u }}u) + {{ m }}u * THREADS_DOWN];
//% endfor
//% for n in quads
            let b{{ u }}_{{ n }} = b_tile[b_first + b_row(term + {{ u }}u) + {{ n }}u * THREADS_ACROSS];
//% endfor
//% for m in range(SUBTILE_M)
//% for n in quads
            sums{{ m }}_{{ n }} = quad_times_plus(a{{ u }}_{{ m // 4 }}[{{ m % 4 }}], b{{ u }}_{{ n }}, sums{{ m }}_{{ n }});
//% endfor
//% endfor
//% endfor
        }
//% endcall

    // Each pass stores EPILOGUE_ROWS of the thread tile, and moves the later rows up. A long epilogue takes few rows
    // at a time, which keeps the kernel quick to build.
//% if EPILOGUE_ROWS < SUBTILE_M
    for (var done = 0u; done < SUBTILE_M; done += EPILOGUE_ROWS) {
//% else
    {
        const done = 0u;
//% endif
//% for m in range(SUBTILE_M)
//% for n in quads
//% if m < EPILOGUE_ROWS
//% for first in range(0, 4, dst.lanes)
        store_results(
            block,
            corner.x + 4u * (down + (done + {{ m }}u) / 4u * THREADS_DOWN) + (done + {{ m }}u) % 4u,
            corner.y + 4u * (across + {{ n }}u * THREADS_ACROSS) + {{ first }}u,
            1u,
            array({% for j in range(dst.lanes) %}sums{{ m }}_{{ n }}[{{ first + j }}], {% endfor %}),
        );
//% endfor
//% else
        sums{{ m - EPILOGUE_ROWS }}_{{ n }} = sums{{ m }}_{{ n }};
//% endif
//% endfor
//% endfor
    }
//% endcall
