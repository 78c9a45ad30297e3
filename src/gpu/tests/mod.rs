//! What only the inside of the crate can stage: devices that fail, and devices that are not here.

mod failures;
mod helpers;
mod shaders;
mod workload;

pub(super) use workload::note_source;

impl super::Gpu {
    /// A device that is never dropped: NVIDIA's driver can deadlock if one is while another test's thread ends.
    pub(crate) fn for_test() -> Self {
        let gpu = Self::new().unwrap();
        std::mem::forget(gpu.device().clone());
        gpu
    }
}
