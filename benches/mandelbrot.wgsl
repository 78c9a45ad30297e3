// The loop that `formulas.rs` builds with `Expr::repeat`, as one would write it by hand.

const SIDE = 4096u;

@group(0) @binding(0) var<storage, read_write> counts: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) pixel: vec3<u32>) {
    let c = vec2<f32>(pixel.xy) * (3f / f32(SIDE)) - vec2(2f, 1.5f);
    var z = vec2(0f);
    var steps = 0u;
    for (; steps < 256u && dot(z, z) <= 4f; steps++) {
        z = vec2(z.x * z.x - z.y * z.y, z.x * z.y * 2f) + c;
    }
    counts[pixel.y * SIDE + pixel.x] = steps;
}
