//! What the planner knows of a device, as plain data.

use std::sync::Arc;

use wgpu::{Backend, CooperativeScalarType, DeviceType, Features};

use super::speeds::{self, MAX_PASS_COST, MIN_PASS_COST, Speeds};
use crate::{Error, Result};

pub(crate) const MATRIX_FEATURES: Features =
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SHADER_F16).union(Features::SUBGROUP);

/// The bytes of the uniform buffer that holds the parameters of one batch's dispatches.
pub(crate) const UNIFORM_BYTES: u64 = 64 << 10;
/// The most bytes that one dispatch's parameters take.
pub(crate) const MAX_PARAMS_BYTES: u64 = 1536;
/// The most bytes that a kernel reads or writes at once.
pub(crate) const WIDEST_ACCESS: u64 = 32;
/// The most bytes in a page or a window on any device, which keeps a kernel's indices under 2^30.
const MAX_PAGE: u64 = 1 << 30;
/// The most bytes in one scratch tensor.
const MAX_SCRATCH: u64 = 240 << 20;
/// Below this many elements, a specialised kernel would cost a pipeline and save nothing.
const SMALL_ELEMENTS: u64 = 1 << 16;
/// A rare mix of dtypes counts as small up to this many times that size, since there are over a thousand mixes to build.
const RARE_DTYPES_FACTOR: u64 = 64;

/// The families of device that have their own built-in speeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Apple,
    Discrete,
    Integrated,
    Software,
}

impl Class {
    fn of(info: &wgpu::AdapterInfo) -> Self {
        match info.device_type {
            _ if info.name.starts_with("Apple") => Self::Apple,
            DeviceType::Cpu => Self::Software,
            DeviceType::DiscreteGpu => Self::Discrete,
            _ => Self::Integrated,
        }
    }

    pub fn speeds(self) -> &'static Speeds {
        match self {
            Self::Apple => &speeds::APPLE,
            Self::Discrete => &speeds::DISCRETE,
            Self::Integrated => &speeds::INTEGRATED,
            Self::Software => &speeds::SOFTWARE,
        }
    }
}

/// The cooperative matrices that a device offers, all with f32 sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Matrices {
    pub side: u32,
    pub subgroup: u32,
    pub f16: bool,
    pub f32: bool,
}

impl Matrices {
    /// Whether fragments can be loaded from arrays of vectors. Metal's cannot, and they are all 8x8.
    pub fn takes_vectors(&self) -> bool {
        self.side == 16
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Profile {
    pub class: Class,
    /// The measured speeds, which replace those of the class.
    pub tuned: Option<Arc<Speeds>>,
    /// The size of a storage's pages, a power of two.
    pub page: u64,
    /// The most bytes in one binding.
    pub window: u64,
    /// Where a binding may start: at least the widest access that a kernel makes.
    pub align: u64,
    /// The most workgroups along one dimension of a dispatch.
    pub grid_side: u32,
    /// The most work in one pass. A byte moved costs 1, and a multiply-add 1/8.
    pub pass_cost: u64,
    /// The most pipelines to keep. A program can write any number of formulas, and each has its own.
    pub most_pipelines: usize,
    pub workgroup_bytes: u32,
    pub workgroup_threads: u32,
    pub storage_bindings: u32,
    /// Whether one buffer may be bound twice for writing. Browsers refuse it, and Metal's language
    /// does not promise that it works.
    pub may_bind_twice: bool,
    /// Whether the host can write straight into a page.
    pub mappable_pages: bool,
    /// Whether kernels can address 16 bits at a time.
    pub half_words: bool,
    /// Whether kernels can multiply 64-bit integers.
    pub int64: bool,
    /// Whether the device's own f16 conversions may be tried.
    pub f16_conversions: bool,
    /// Whether its compiler may take a common factor out of nested fused multiply-adds, as Mesa 22.3 does.
    pub factors_fma: bool,
    /// Whether the threads of one subgroup can wait for each other alone.
    pub subgroup_barriers: bool,
    pub matrices: Option<Matrices>,
}

impl Profile {
    pub(crate) fn of(adapter: &wgpu::Adapter, device: &wgpu::Device, op: &'static str) -> Result<Self> {
        let (info, limits, features) = (adapter.get_info(), device.limits(), device.features());
        check_limits(&limits, op)?;
        let class = Class::of(&info);
        let page = MAX_PAGE.min(1 << limits.max_buffer_size.ilog2());
        let align = u64::from(limits.min_storage_buffer_offset_alignment).max(WIDEST_ACCESS);
        let allows_long_passes = class == Class::Discrete && info.backend != Backend::Metal;
        Ok(Self {
            class,
            tuned: None,
            page,
            window: page.min(limits.max_storage_buffer_binding_size) / align * align,
            align,
            grid_side: limits.max_compute_workgroups_per_dimension.min(65535),
            pass_cost: if allows_long_passes { MAX_PASS_COST } else { MIN_PASS_COST },
            most_pipelines: 1024,
            workgroup_bytes: limits.max_compute_workgroup_storage_size,
            workgroup_threads: limits
                .max_compute_invocations_per_workgroup
                .min(limits.max_compute_workgroup_size_x),
            storage_bindings: limits
                .max_storage_buffers_per_shader_stage
                .min(limits.max_buffers_and_acceleration_structures_per_shader_stage.saturating_sub(1))
                .min(limits.max_bindings_per_bind_group),
            may_bind_twice: info.backend != Backend::BrowserWebGpu,
            mappable_pages: has_unified_memory(&info)
                && features.contains(Features::MAPPABLE_PRIMARY_BUFFERS),
            half_words: features.contains(Features::SHADER_I16),
            int64: features.contains(Features::SHADER_INT64),
            f16_conversions: true,
            // A browser does not say which driver it runs on.
            factors_fma: info.backend == Backend::BrowserWebGpu
                || (info.driver_info.contains("Mesa") && class != Class::Apple),
            subgroup_barriers: features.contains(Features::SUBGROUP_BARRIER),
            matrices: features.contains(MATRIX_FEATURES).then(|| matrices(adapter)).flatten(),
        })
    }

    /// The same device, held to the kernels that run everywhere.
    pub fn portable(self) -> Self {
        Self {
            may_bind_twice: false,
            half_words: false,
            int64: false,
            f16_conversions: false,
            matrices: None,
            ..self
        }
    }

    /// The same device, planned for at these speeds.
    pub fn tuned_to(self, speeds: Arc<Speeds>) -> Self {
        Self { pass_cost: speeds.pass_cost(), tuned: Some(speeds), ..self }
    }

    pub fn speeds(&self) -> &Speeds {
        self.tuned.as_deref().unwrap_or(self.class.speeds())
    }

    pub fn cores(&self) -> u64 {
        self.speeds().cores.into()
    }

    /// The largest power of two of bytes that fits a window. It divides the page, so aligned blocks never cross one.
    pub fn tiling_window(&self) -> usize {
        1 << self.window.ilog2()
    }

    /// The most bytes in one scratch tensor, which then lies in one window.
    pub fn scratch(&self) -> u64 {
        self.window.min(MAX_SCRATCH)
    }

    /// Whether work is small enough for the general kernels. Small windows lower the bound, or no piece would reach
    /// it.
    pub fn is_small(&self, elements: u64) -> bool {
        elements < (self.window / 32).min(SMALL_ELEMENTS)
    }

    /// Whether work takes a general kernel, which gets its dtypes as data.
    pub fn is_general(&self, elements: u64, has_common_dtypes: bool) -> bool {
        self.is_small(if has_common_dtypes { elements } else { elements / RARE_DTYPES_FACTOR })
    }
}

pub(crate) fn has_unified_memory(info: &wgpu::AdapterInfo) -> bool {
    matches!(info.device_type, DeviceType::IntegratedGpu | DeviceType::Cpu)
}

/// The cooperative matrices that the kernel could use on `adapter`, if the device were opened with their features.
pub(crate) fn matrices(adapter: &wgpu::Adapter) -> Option<Matrices> {
    let info = adapter.get_info();
    // The kernel is laid out for one subgroup width, which wgpu cannot pin. Metal reports a range
    // for every GPU; there the self-test and each pipeline's own report confirm the width.
    let subgroup = match Class::of(&info) {
        Class::Apple if info.backend == Backend::Metal => 32,
        // At any other width lavapipe still lists its shapes, and crashes when they are used.
        Class::Software if info.subgroup_max_size != 8 => return None,
        _ if info.subgroup_min_size == info.subgroup_max_size && info.subgroup_max_size <= 32 => {
            info.subgroup_max_size
        }
        _ => return None,
    };
    let offered = adapter.cooperative_matrix_properties();
    let offers = |side, inputs| {
        offered.iter().any(|shape| {
            [shape.m_size, shape.n_size, shape.k_size] == [side; 3]
                && (shape.ab_type, shape.cr_type) == (inputs, CooperativeScalarType::F32)
        })
    };
    [16, 8]
        .map(|side| Matrices {
            side,
            subgroup,
            f16: offers(side, CooperativeScalarType::F16),
            f32: offers(side, CooperativeScalarType::F32),
        })
        .into_iter()
        .find(|matrices| matrices.f16 || matrices.f32)
}

fn check_limits(limits: &wgpu::Limits, op: &'static str) -> Result<()> {
    macro_rules! at_least {
        ($($limit:ident: $needed:expr,)*) => {[$((stringify!($limit), $needed, u64::from(limits.$limit))),*]};
    }
    let minimums = at_least! {
        max_buffer_size: UNIFORM_BYTES,
        max_storage_buffer_binding_size: (16 << 10).max(4 * u64::from(limits.min_storage_buffer_offset_alignment)),
        max_uniform_buffer_binding_size: MAX_PARAMS_BYTES,
        max_storage_buffers_per_shader_stage: 4,
        max_dynamic_uniform_buffers_per_pipeline_layout: 1,
        max_bind_groups: 2,
        max_compute_invocations_per_workgroup: 256,
        max_compute_workgroup_size_x: 256,
        max_compute_workgroup_storage_size: 16352,
        max_compute_workgroups_per_dimension: 1,
    };
    let too_low = minimums.into_iter().find(|&(_, needed, found)| found < needed);
    too_low.map_or(Ok(()), |(limit, needed, found)| Err(Error::DeviceLimit { op, limit, needed, found }))
}
