//! Apple silicon, for tests on a machine that has none.

use super::profile::{Class, Matrices, Profile};

/// What an M-series GPU reports.
pub(crate) const APPLE: Profile = Profile {
    class: Class::Apple,
    tuned: None,
    page: 1 << 30,
    window: 1 << 30,
    align: 32,
    grid_side: 65535,
    pass_cost: 1 << 31,
    most_pipelines: 1024,
    workgroup_bytes: 32 << 10,
    workgroup_threads: 1024,
    storage_bindings: 28,
    may_bind_twice: true,
    mappable_pages: true,
    half_words: true,
    int64: true,
    f16_conversions: true,
    matrices: Some(Matrices { side: 8, subgroup: 32, f16: true, f32: true }),
};

/// Has lavapipe take the kernels that a Mac would, at its own subgroup width and within the limits
/// that it was opened with. It runs 8x8 matrices of f32, though it lists only those of f16.
#[cfg(apple_stand_in)]
pub(crate) fn pose_as_apple(own: Profile) -> Profile {
    Profile {
        class: APPLE.class,
        pass_cost: APPLE.pass_cost,
        workgroup_bytes: own.workgroup_bytes.min(APPLE.workgroup_bytes),
        storage_bindings: own.storage_bindings.min(APPLE.storage_bindings),
        matrices: own.matrices.map(|matrices| Matrices { f32: true, ..matrices }),
        ..own
    }
}
