//! What only the inside of the crate can stage: devices that fail, and devices that are not here.

mod failures;
mod shaders;
mod workload;

pub(super) use workload::note_source;
