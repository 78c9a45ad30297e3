//! Ops between two shaders of your own, on a device of your own. Only the last buffer is read back.
//!
//! `cargo run --release --example own_device`

use std::error::Error;

use widetile::{DType, Gpu, Tensor, wgpu};

const SIDE: usize = 64;

const SHADERS: &str = "
@group(0) @binding(0) var<storage, read_write> values: array<f32>;

// A 64 x 64 matrix with ones on and below its diagonal.
@compute @workgroup_size(64)
fn triangle(@builtin(global_invocation_id) id: vec3<u32>) {
    values[id.x] = f32(id.x % 64u <= id.x / 64u);
}

@compute @workgroup_size(64)
fn negate(@builtin(global_invocation_id) id: vec3<u32>) {
    values[id.x] = -values[id.x];
}
";

fn main() -> Result<(), Box<dyn Error>> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    // Any device works. This descriptor asks for what the fastest kernels use.
    let (device, queue) = pollster::block_on(adapter.request_device(&Gpu::device_descriptor(&adapter)))?;
    let gpu = Gpu::from_wgpu(&adapter, device.clone(), queue.clone())?;

    let buffer = device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: (4 * SIDE * SIDE) as u64,
        usage: wgpu::BufferUsages::STORAGE,
        mapped_at_creation: false,
    });
    run_shader(&device, &queue, "triangle", &buffer);

    let triangle = Tensor::from_buffer(&gpu, &buffer, 0, &[SIDE, SIDE], &[SIDE as i64, 1], DType::F32)?;
    let result = triangle.matmul(&triangle.transpose(0, 1)?)?.add(0.5)?.cumsum(-1)?;

    // A new result under 1 GiB is row-major from the start of one buffer.
    run_shader(&device, &queue, "negate", &result.buffers()?.pages[0]);

    println!("{result}");
    // Element (row, col) of the product is min(row, col) + 1.
    let expected =
        |index: usize| -(0..=index % SIDE).map(|col| col.min(index / SIDE) as f32 + 1.5).sum::<f32>();
    if !result.to_vec::<f32>()?.into_iter().eq((0..SIDE * SIDE).map(expected)) {
        return Err("the result is wrong".into());
    }
    println!("Every element is right.");
    Ok(())
}

fn run_shader(device: &wgpu::Device, queue: &wgpu::Queue, entry_point: &str, buffer: &wgpu::Buffer) {
    let source = wgpu::ShaderSource::Wgsl(SHADERS.into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: Some(entry_point),
        compilation_options: Default::default(),
        cache: None,
    });
    let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }],
    });
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &bindings, &[]);
    pass.dispatch_workgroups(SIDE as u32, 1, 1);
    drop(pass);
    queue.submit([encoder.finish()]);
}
