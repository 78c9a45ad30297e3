//! The device's memory: pages, their pool and its budget, staging, and the storage behind a tensor.

mod bind_groups;
mod budget;
mod health;
mod loans;
mod page;
mod pool;
mod staging;
mod storage;

pub(crate) use bind_groups::{BindGroups, bind_group};
pub(crate) use budget::default_budget;
pub(crate) use health::Contents;
pub(crate) use page::{Page, Span};
pub use pool::MemoryUsage;
pub(crate) use pool::{Allocation, Pool};
pub(crate) use staging::{Staging, StagingPool, fill_and_unmap, share_of};
pub(crate) use storage::{Memory, Storage};
