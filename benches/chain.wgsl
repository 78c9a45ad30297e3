// One link of the chain that `programs.rs` times, as one would write it by hand.

@group(0) @binding(0) var<storage, read> before: array<f32>;
@group(0) @binding(1) var<storage, read_write> after: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    after[id.x] = before[id.x] + 1f;
}
