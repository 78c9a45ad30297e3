//! A frame loop on a device and buffers of your own. Your shader emits particles, a formula moves them,
//! `compress_into` culls the dead, and their count feeds your indirect dispatch. Those calls are one recorded program.
//!
//! `cargo run --release --example own_device`

use std::error::Error;
use std::time::{Duration, Instant};

use widetile::wgpu::{self, BufferUsages};
use widetile::{DType, Gpu, Tensor};

const FRAMES: usize = 1000;
/// These two are as in particles.wgsl.
const GROUP: usize = 64;
const LONGEST_LIFE: usize = 16;
const MOST_BIRTHS: usize = 20 * GROUP;
const CAPACITY: usize = LONGEST_LIFE * MOST_BIRTHS;
const STEP: f32 = 1.0;
/// The byte of `counts` that follows those which the shaders read.
const BIRTHS_OFFSET: u64 = 16;

/// The emitter swells and fades, so that from 64 to 20,000 particles are alive.
fn births(frame: usize) -> usize {
    let swell = (frame as f32 / 40.0).sin().powi(2);
    ((swell * MOST_BIRTHS as f32) as usize).max(1).next_multiple_of(GROUP)
}

/// The application's buffers, seen as tensors.
struct Scene {
    /// A row for each particle: its position and life, and then how fast each of those changes.
    particles: Tensor,
    groups: Tensor,
    alive: Tensor,
    /// How many this frame adds. A program's scalars are fixed, so what varies lies in a buffer.
    births: Tensor,
    /// 0, 1, 2 and so on.
    slots: Tensor,
}

impl Scene {
    /// The host never learns the count, so every slot takes part.
    fn update(&self) -> widetile::Result<()> {
        let Self { particles, groups, alive, births, slots } = self;
        let (state, rates) = (particles.slice(1, ..4)?, particles.slice(1, 4..)?);
        (state.expr() + rates.expr() * STEP).run_into(&state)?;
        // Slots past the count hold what earlier frames left there.
        let survives = slots.expr().lt(alive.expr() + births) & particles.select(1, 3)?.expr().gt(0);
        let count = particles.compress_into(0, &survives.run()?, particles)?;
        alive.copy_from(&count)?;
        (count.expr() + (GROUP as u32 - 1)).floor_div(GROUP as u32).run_into(groups)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    // Any device works. This descriptor asks for what the fastest kernels use.
    let (device, queue) = pollster::block_on(adapter.request_device(&Gpu::device_descriptor(&adapter)))?;
    let gpu = Gpu::from_wgpu(&adapter, device.clone(), queue.clone())?;

    let buffer = |size: usize, usage| {
        let (size, usage) = (size as u64, usage | BufferUsages::STORAGE);
        device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    };
    let (particles, drawn) =
        (buffer(32 * CAPACITY, BufferUsages::empty()), buffer(32, BufferUsages::empty()));
    let counts = buffer(32, BufferUsages::INDIRECT | BufferUsages::COPY_DST);
    let emit = Shader::new(&device, "emit", &[&particles, &counts]);
    let draw = Shader::new(&device, "draw", &[&particles, &counts, &drawn]);

    let words = Tensor::from_buffer(&gpu, &counts, 0, &[5], &[1], DType::U32)?;
    words.write(&[0u32, 1, 1, 0, 0])?;
    let scene = Scene {
        particles: Tensor::from_buffer(&gpu, &particles, 0, &[CAPACITY, 8], &[8, 1], DType::F32)?,
        groups: words.select(0, 0)?,
        alive: words.select(0, 3)?,
        births: words.select(0, 4)?,
        slots: Tensor::arange(&gpu, 0, CAPACITY as u32, 1, DType::U32)?,
    };
    let start = Instant::now();
    let (update, ()) = gpu.record(|| scene.update())?;
    println!("Recording took {:.1?} on {gpu:?}:\n{}\n", start.elapsed(), update.explain());

    let before = (gpu.pipeline_count(), gpu.memory());
    let (start, mut slowest) = (Instant::now(), Duration::ZERO);
    for frame in 0..FRAMES {
        let (frame_start, births) = (Instant::now(), births(frame) as u32);
        queue.write_buffer(&counts, BIRTHS_OFFSET, &births.to_le_bytes());
        emit.run(&device, &queue, |pass| pass.dispatch_workgroups(births / GROUP as u32, 1, 1));
        update.run()?;
        draw.run(&device, &queue, |pass| pass.dispatch_workgroups_indirect(&counts, 0));
        slowest = slowest.max(frame_start.elapsed());
        if (gpu.pipeline_count(), gpu.memory()) != before {
            return Err(format!("frame {frame} built a pipeline, or took memory").into());
        }
    }
    gpu.sync()?;
    println!(
        "{FRAMES} frames took {:.1?}, the slowest {slowest:.1?}, and built no pipeline and took no memory.",
        start.elapsed()
    );

    let drawn = Tensor::from_buffer(&gpu, &drawn, 0, &[2], &[1], DType::U32)?.to_vec::<u32>()?;
    if drawn != expected() {
        return Err(format!("{drawn:?} were drawn, and not {:?}", expected()).into());
    }
    println!("{} particles were drawn in all, which is right, as is the sum of their heights.", drawn[0]);
    Ok(())
}

/// What `draw` should have counted. A particle is drawn at each age from 1 until its life ends.
fn expected() -> [u32; 2] {
    let born = (0..FRAMES).flat_map(|frame| (0..births(frame)).map(move |id| (frame, id)));
    born.fold([0, 0], |[count, heights], (frame, id)| {
        let (frames, speed) = ((id % LONGEST_LIFE).min(FRAMES - frame) as u32, 1 + id as u32 % 3);
        [count + frames, heights + speed * frames * (frames + 1) / 2]
    })
}

/// An entry point of particles.wgsl, with its buffers.
struct Shader {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
}

impl Shader {
    fn new(device: &wgpu::Device, entry_point: &str, buffers: &[&wgpu::Buffer]) -> Self {
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::include_wgsl!("particles.wgsl")),
            entry_point: Some(entry_point),
            compilation_options: Default::default(),
            cache: None,
        });
        let entries = (0..).zip(buffers);
        let entries = entries
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() });
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &Vec::from_iter(entries),
        });
        Self { pipeline, bindings }
    }

    fn run(&self, device: &wgpu::Device, queue: &wgpu::Queue, dispatch: impl FnOnce(&mut wgpu::ComputePass)) {
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        dispatch(&mut pass);
        drop(pass);
        queue.submit([encoder.finish()]);
    }
}
