// The last dispatch of every pass. It hands on the batch's number, which proves that the pass ran.

@group(0) @binding(0) var<uniform> batch: vec4<u32>;
@group(1) @binding(0) var<storage, read_write> mark: u32;

@compute @workgroup_size(1)
fn main() {
    mark = batch.x;
}
