//! Builds kernel variants into pipelines, and caches the most recently used.

use std::num::NonZero;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::fast::RandomState;
use lru::LruCache;
use wgpu::{BindGroupLayout, BufferBindingType};

use super::render;
use super::variant::{Kernel, Role, Variant};
use crate::device::{AsyncError, Device, Fault};
use crate::lock::lock;

pub(crate) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    /// The layout of its operands' bind group.
    pub layout: BindGroupLayout,
    /// A bit for each writable binding. Pipelines that agree on these can share bind groups.
    pub writable: u64,
    /// The error that a browser may report for building the pipeline.
    pub build_error: AsyncError,
}

/// An entry is built outside the cache's lock, so that one thread's compile does not hold up the others' ops.
type Entry = Arc<OnceLock<Result<Arc<Pipeline>, Fault>>>;

pub(crate) struct Pipelines {
    device: Device,
    pub uniforms_layout: BindGroupLayout,
    /// Queued work holds its own pipelines, so any may be dropped to make room.
    built: Mutex<LruCache<Variant, Entry, RandomState>>,
}

impl Pipelines {
    pub fn new(device: Device, capacity: usize) -> Result<Self, Fault> {
        let uniforms_layout = device.guarded(|| layout(&device, [BufferBindingType::Uniform]))?;
        let capacity = NonZero::new(capacity).unwrap_or(NonZero::<usize>::MIN);
        let built = LruCache::with_hasher(capacity, RandomState::default()).into();
        Ok(Self { device, uniforms_layout, built })
    }

    pub fn len(&self) -> usize {
        lock(&self.built).len()
    }

    /// The pipeline, if it has been built.
    pub fn ready(&self, kernel: &Kernel) -> Option<Arc<Pipeline>> {
        let mut built = lock(&self.built);
        let pipeline = built.get(&kernel.variant)?.get()?.as_ref().ok()?;
        pipeline.build_error.fault().is_none().then(|| pipeline.clone())
    }

    /// The kernel that leaves a pass's completion mark.
    pub fn marker(&self) -> Result<Arc<Pipeline>, Fault> {
        self.build("common/mark", include_str!("../../wgsl/common/mark.wgsl"), &[true])
    }

    pub fn get(&self, kernel: &Kernel) -> Result<Arc<Pipeline>, Fault> {
        let variant = &kernel.variant;
        let entry = lock(&self.built).get_or_insert_ref(variant, Entry::default).clone();
        let build = || self.build_kernel(kernel).map_err(|fault| fault.in_kernel(&variant.to_string()));
        let pipeline = entry.get_or_init(build).clone();
        let checked =
            pipeline.and_then(|pipeline| pipeline.build_error.fault().cloned().map_or(Ok(pipeline), Err));
        checked.inspect_err(|fault| {
            // Only a compile error is cached. Any other fault may be transient, so the next call tries again.
            if !matches!(fault, Fault::Compile { .. }) {
                lock(&self.built).pop(variant);
            }
        })
    }

    #[cfg(target_family = "wasm")]
    pub fn unresolved_errors(&self) -> Vec<AsyncError> {
        let built = lock(&self.built);
        let errors = built.iter().filter_map(|(_, entry)| Some(&entry.get()?.as_ref().ok()?.build_error));
        errors.filter(|error| !error.is_resolved()).cloned().collect()
    }

    fn build_kernel(&self, kernel: &Kernel) -> Result<Arc<Pipeline>, Fault> {
        let variant = &kernel.variant;
        log::debug!("building {variant}");
        let source = render::render(kernel).map_err(Fault::other)?;
        let bound = variant.slots.iter().filter(|slot| slot.is_bound());
        let writable: Vec<_> = bound.map(|slot| slot.role != Role::Input).collect();
        let pipeline = self.build(&variant.to_string(), &source, &writable)?;
        let reports_width =
            self.device.raw.features().contains(wgpu::Features::COMPUTE_PIPELINE_SUBGROUP_SIZE);
        if let (Some(assumed), true) = (variant.subgroup_width(), reports_width)
            && let Some(actual) = self.device.guarded(|| pipeline.raw.get_subgroup_size())?
            && actual != assumed
        {
            return Err(Fault::other(format_args!("its subgroups are {actual} wide, not {assumed}")));
        }
        Ok(pipeline)
    }

    fn build(&self, label: &str, source: &str, writable: &[bool]) -> Result<Arc<Pipeline>, Fault> {
        let device = &self.device.raw;
        // The prefix tells our shaders from the caller's, in a debugger and under `scripts/as-msl`.
        let shader_label = format!("widetile {label}");
        let create = || {
            let descriptor = wgpu::ShaderModuleDescriptor {
                label: Some(&shader_label),
                source: wgpu::ShaderSource::Wgsl(source.into()),
            };
            // SAFETY: the source is one of our own templates, and no caller's text reaches it. Each
            // kernel keeps its accesses within its operands' reach, its loops end after a count
            // that the host bounds, and its divisors are at least 1. `Recorder::launch` checks each
            // reach against its binding, in release builds too.
            let module = unsafe {
                device.create_shader_module_trusted(descriptor, wgpu::ShaderRuntimeChecks::unchecked())
            };
            let bindings =
                writable.iter().map(|writable| BufferBindingType::Storage { read_only: !writable });
            let layout = layout(&self.device, bindings);
            let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label: None,
                bind_group_layouts: &[Some(&self.uniforms_layout), Some(&layout)],
                immediate_size: 0,
            });
            let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(label),
                layout: Some(&pipeline_layout),
                module: &module,
                entry_point: Some("main"),
                // On Metal one thread would clear all of workgroup memory. Our kernels write it before they read it.
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            });
            (raw, layout)
        };
        let kernel = label.to_owned();
        let ((raw, layout), build_error) =
            self.device.guarded_with_async_error(create, move |fault| fault.in_kernel(&kernel))?;
        let writable = writable.iter().fold(0, |bits, &writable| bits << 1 | u64::from(writable));
        Ok(Arc::new(Pipeline { raw, layout, writable, build_error }))
    }
}

fn layout(device: &Device, bindings: impl IntoIterator<Item = BufferBindingType>) -> BindGroupLayout {
    let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: ty == BufferBindingType::Uniform,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = (0..).zip(bindings).map(entry).collect();
    device.raw.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
}
