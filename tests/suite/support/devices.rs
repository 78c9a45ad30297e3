//! One adapter, opened as three devices.

use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};

use widetile::{Gpu, wgpu};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// The adapter's own limits and features.
    Native,
    /// WebGPU's default limits, and no features.
    Plain,
    /// 16 KiB bindings, 64 KiB buffers and 8 workgroups a dimension, so that small tensors are split.
    Lowered,
}

pub const PROFILES: [Profile; 3] = [Profile::Native, Profile::Plain, Profile::Lowered];

pub static ADAPTER: LazyLock<wgpu::Adapter> = LazyLock::new(|| {
    let descriptor = wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let adapters = wgpu::Instance::new(descriptor.with_env());
    let mut adapters = pollster::block_on(adapters.enumerate_adapters(wgpu::Backends::all())).into_iter();
    let chosen = Profile::Native.gpu().adapter_info();
    adapters.find(|adapter| adapter.get_info() == *chosen).expect("the adapter that Gpu::new chose")
});

impl Profile {
    /// The device that tests share, with its pipelines.
    pub fn gpu(self) -> &'static Gpu {
        static OPEN: [OnceLock<Gpu>; 3] = [const { OnceLock::new() }; 3];
        let open = || if self == Self::Native { configured(Gpu::new().unwrap()) } else { self.open() };
        OPEN[self as usize].get_or_init(open)
    }

    /// A second shared device, which tests take in turns. It serves those of bad indices, which any `sync` would hear of.
    /// NVIDIA's driver opens only some 64 devices in one process.
    pub fn in_turn(self) -> MutexGuard<'static, Gpu> {
        static OPEN: [OnceLock<Mutex<Gpu>>; 3] = [const { OnceLock::new() }; 3];
        let turn = OPEN[self as usize].get_or_init(|| self.open().into()).lock();
        let gpu = turn.unwrap_or_else(std::sync::PoisonError::into_inner);
        _ = gpu.sync();
        gpu
    }

    /// A device of its own, for a test that counts memory or destroys it.
    pub fn open(self) -> Gpu {
        let mut descriptor = Gpu::device_descriptor(&ADAPTER);
        match self {
            Self::Native => {}
            Self::Plain => descriptor = wgpu::DeviceDescriptor::default(),
            Self::Lowered => {
                descriptor.required_limits.max_storage_buffer_binding_size = 16 << 10;
                descriptor.required_limits.max_buffer_size = 64 << 10;
                descriptor.required_limits.max_compute_workgroups_per_dimension = 8;
            }
        }
        open_with(&descriptor).unwrap()
    }
}

pub fn open_with(descriptor: &wgpu::DeviceDescriptor) -> widetile::Result<Gpu> {
    let (device, queue) = pollster::block_on(ADAPTER.request_device(descriptor)).unwrap();
    keep(&device);
    Gpu::from_wgpu(&ADAPTER, device, queue).map(configured)
}

/// The device that tests share for the fewest bindings: four in a kernel, of 16 KiB, and no features.
pub fn four_bindings() -> &'static Gpu {
    static OPEN: LazyLock<Gpu> = LazyLock::new(|| {
        let count = 4;
        let mut descriptor = wgpu::DeviceDescriptor::default();
        descriptor.required_limits = wgpu::Limits {
            max_storage_buffers_per_shader_stage: count,
            // The limit above is raised to these.
            max_storage_buffers_in_vertex_stage: count,
            max_storage_buffers_in_fragment_stage: count,
            max_storage_buffer_binding_size: 16 << 10,
            ..descriptor.required_limits
        };
        open_with(&descriptor).unwrap()
    });
    &OPEN
}

/// `WIDETILE_PORTABLE=1` holds every device to the portable kernels, which bind no written buffer twice.
pub fn is_portable() -> bool {
    std::env::var_os("WIDETILE_PORTABLE").is_some()
}

fn configured(gpu: Gpu) -> Gpu {
    gpu.set_portable_kernels(is_portable());
    gpu
}

/// NVIDIA's driver can deadlock if a device is dropped while another test's thread ends.
pub fn keep(device: &wgpu::Device) {
    std::mem::forget(device.clone());
}

pub fn gpus() -> [&'static Gpu; 3] {
    PROFILES.map(Profile::gpu)
}

/// Runs a test that takes gigabytes, one at a time, and gives its memory back.
pub fn alone(test: impl FnOnce(&Gpu)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    test(Profile::Native.gpu());
    Profile::Native.gpu().trim().unwrap();
}
