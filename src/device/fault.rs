//! The device's errors.

use std::sync::Arc;

use super::bad_index::BadIndex;
use crate::Error;

/// What went wrong on the device, before it is tied to a public call.
#[derive(Clone, Debug)]
pub(crate) enum Fault {
    Lost,
    OutOfMemory,
    Compile {
        kernel: Arc<str>,
        cause: Arc<str>,
    },
    Index(Arc<BadIndex>),
    /// What is wrong with a program's output before its first run.
    NotRun,
    Other(Arc<str>),
}

impl Fault {
    pub fn other(cause: impl ToString) -> Self {
        Self::Other(cause.to_string().into())
    }

    pub(super) fn of(error: wgpu::Error) -> Self {
        if matches!(error, wgpu::Error::OutOfMemory { .. }) { Self::OutOfMemory } else { Self::other(error) }
    }

    /// The same fault, met while building `kernel`.
    pub fn in_kernel(self, kernel: &str) -> Self {
        match self {
            Self::Other(cause) => Self::Compile { kernel: kernel.into(), cause },
            other => other,
        }
    }

    /// The error that the call `op` returns. It must reach the caller, since this marks a bad index as returned.
    pub fn during(&self, op: &'static str) -> Error {
        match self {
            Self::Lost => Error::DeviceLost { op },
            Self::OutOfMemory => Error::WorkFailed { op, cause: "the device ran out of memory".into() },
            Self::Compile { kernel, cause } => {
                Error::Compile { op, kernel: kernel.to_string(), cause: cause.to_string() }
            }
            Self::Index(bad) => bad.report(),
            Self::NotRun => Error::NotRun { op },
            Self::Other(cause) => Error::WorkFailed { op, cause: cause.to_string() },
        }
    }
}
