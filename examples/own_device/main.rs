//! A frame loop on a device and buffers of your own. Your shader emits particles, a formula moves them,
//! `compress_into` culls the dead, and their count feeds your indirect dispatch.
//!
//! `cargo run --release --example own_device`

use std::error::Error;
use std::time::{Duration, Instant};

use widetile::ops::Compress;
use widetile::wgpu::{self, BufferUsages};
use widetile::{DType, Expr, Gpu, Tensor};

const FRAMES: usize = 1000;
/// These two are as in particles.wgsl.
const GROUP: usize = 64;
const LONGEST_LIFE: usize = 16;
const MOST_BIRTHS: usize = 20 * GROUP;
const CAPACITY: usize = LONGEST_LIFE * MOST_BIRTHS;
const STEP: f32 = 1.0;

/// The emitter swells and fades, so that the loop meets lengths from 64 to 20,000.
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
    /// 0, 1, 2 and so on.
    slots: Tensor,
}

impl Scene {
    /// A step of `particles`, and the view to write it into.
    fn advance(particles: &Tensor) -> widetile::Result<(Expr, Tensor)> {
        let (state, rates) = (particles.slice(1, ..4)?, particles.slice(1, 4..)?);
        Ok((state.expr() + rates.expr() * STEP, state))
    }

    /// Slots past the count hold what earlier frames left there.
    fn survives(&self, particles: &Tensor, births: usize) -> widetile::Result<Expr> {
        let slots = self.slots.narrow(0, 0, particles.shape()[0])?;
        Ok(slots.expr().lt(self.alive.expr() + births as u32) & particles.select(1, 3)?.expr().gt(0))
    }

    /// The host never learns the count. It knows that no more than `len` particles can be alive.
    fn update(&self, len: usize, births: usize) -> widetile::Result<()> {
        let particles = self.particles.narrow(0, 0, len)?;
        let (step, state) = Self::advance(&particles)?;
        step.run_into(&state)?;
        let count = particles.compress_into(0, &self.survives(&particles, births)?.run()?, &particles)?;
        self.alive.copy_from(&count)?;
        (count.expr() + (GROUP as u32 - 1)).floor_div(GROUP as u32).run_into(&self.groups)
    }

    fn warm_up(&self) -> widetile::Result<()> {
        let (step, state) = Self::advance(&self.particles)?;
        step.warm_up_all_sizes_into(&state)?;
        let survives = self.survives(&self.particles, 0)?;
        survives.warm_up_all_sizes()?;
        Compress::new(&self.particles, 0, &survives.run()?).warm_up_all_sizes_into(&self.particles)?;
        // The counts have one size, so a frame with no births builds the rest.
        self.update(1, 0)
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
    let counts = buffer(32, BufferUsages::INDIRECT);
    let emit = Shader::new(&device, "emit", &[&particles, &counts]);
    let draw = Shader::new(&device, "draw", &[&particles, &counts, &drawn]);

    let words = Tensor::from_buffer(&gpu, &counts, 0, &[4], &[1], DType::U32)?;
    words.write(&[0u32, 1, 1, 0])?;
    let scene = Scene {
        particles: Tensor::from_buffer(&gpu, &particles, 0, &[CAPACITY, 8], &[8, 1], DType::F32)?,
        groups: words.select(0, 0)?,
        alive: words.select(0, 3)?,
        slots: Tensor::arange(&gpu, 0, CAPACITY as u32, 1, DType::U32)?,
    };
    eprintln!("Building the pipelines for every length, on {gpu:?}.");
    let start = Instant::now();
    scene.warm_up()?;
    let (pipelines, in_use) = (gpu.pipeline_count(), gpu.memory().in_use);
    println!("Warm-up built {pipelines} pipelines in {:.1?}.", start.elapsed());

    let (start, mut slowest, mut most_pooled) = (Instant::now(), Duration::ZERO, [0; 2]);
    for frame in 0..FRAMES {
        let frame_start = Instant::now();
        emit.run(&device, &queue, |pass| pass.dispatch_workgroups((births(frame) / GROUP) as u32, 1, 1));
        scene.update((frame.saturating_sub(LONGEST_LIFE - 1)..=frame).map(births).sum(), births(frame))?;
        draw.run(&device, &queue, |pass| pass.dispatch_workgroups_indirect(&counts, 0));
        slowest = slowest.max(frame_start.elapsed());
        if (gpu.pipeline_count(), gpu.memory().in_use) != (pipelines, in_use) {
            return Err(format!("frame {frame} built a pipeline, or kept memory").into());
        }
        let half = &mut most_pooled[2 * frame / FRAMES];
        *half = gpu.memory().pooled.max(*half);
    }
    gpu.sync()?;
    println!(
        "{FRAMES} frames took {:.1?}, the slowest {slowest:.1?}, and built no pipeline.",
        start.elapsed()
    );
    println!("Each left {in_use} bytes in use. The pool's most, in each half of the run: {most_pooled:?}.");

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
