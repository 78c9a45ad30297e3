//! The device's memory: pages, their pool and its budget, staging, and the storage behind a tensor.

mod bind_groups;
mod budget;
mod health;
mod page;
mod pool;
mod staging;
mod storage;

pub(crate) use bind_groups::{BindGroups, bind_group};
pub(crate) use budget::default_budget;
pub(crate) use health::Contents;
pub(crate) use page::{Page, Span};
pub use pool::MemoryUsage;
pub(crate) use pool::{Allocation, Fit, Pool};
pub(crate) use staging::{Staging, StagingPool, bytes_per_thread, fill_and_unmap};
pub(crate) use storage::{Memory, Storage};
