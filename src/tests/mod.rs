//! What only the inside of the crate can stage: devices that fail, and devices that are not here.

mod batching;
mod failures;
mod filling;
mod formulas;
mod helpers;
mod holding;
mod recordings;
mod shaders;
mod workload;

use std::cell::Cell;

pub(crate) use filling::Touched;

use crate::Gpu;
use crate::device::Profile;

thread_local! {
    static CHANGE: Cell<Option<fn(&mut Profile)>> = const { Cell::new(None) };
}

/// The profile for the device that this thread is opening.
pub(crate) fn staged(mut profile: Profile) -> Profile {
    CHANGE.take().inspect(|change| change(&mut profile));
    profile
}

impl Gpu {
    /// A device that is never dropped: NVIDIA's driver can deadlock if one is while another test's thread ends.
    pub(crate) fn for_test() -> Self {
        let gpu = Self::new().unwrap();
        std::mem::forget(gpu.device().clone());
        gpu
    }

    pub(crate) fn for_test_with(change: fn(&mut Profile)) -> Self {
        CHANGE.set(Some(change));
        Self::for_test()
    }
}
