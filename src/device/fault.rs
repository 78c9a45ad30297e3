//! The device's errors.

use std::sync::Arc;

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
    /// `op` was given an index that is out of range for an axis of `len`.
    Index {
        op: &'static str,
        index: i128,
        len: u64,
    },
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
            passing => passing,
        }
    }

    pub fn during(&self, op: &'static str) -> Error {
        match self {
            Self::Lost => Error::DeviceLost { op },
            Self::OutOfMemory => Error::WorkFailed { op, cause: "the device ran out of memory".into() },
            Self::Compile { kernel, cause } => {
                Error::Compile { op, kernel: kernel.to_string(), cause: cause.to_string() }
            }
            &Self::Index { op, index, len } => Error::Index { op, index, len },
            Self::Other(cause) => Error::WorkFailed { op, cause: cause.to_string() },
        }
    }
}
