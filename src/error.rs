//! The crate's one error type.

use std::path::PathBuf;

use crate::DType;

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused, or why its work failed.
///
/// Every variant holds `op`, the name of the call that returned it, or in [`Index`](Self::Index) of the
/// one at fault. A refused call changes nothing and leaves the [`Gpu`](crate::Gpu) usable.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's summary names its fields")]
pub enum Error {
    /// No adapter could be opened; `cause` says what was tried.
    #[error(
        "{op}: no usable GPU adapter ({cause}). Install a Vulkan driver, or Mesa's software one \
         (`apt install mesa-vulkan-drivers`), and check WGPU_BACKEND and WGPU_ADAPTER_NAME"
    )]
    #[non_exhaustive]
    NoAdapter { op: &'static str, cause: String },

    /// The device's `limit` is `found`, below the `needed` minimum.
    #[error("{op}: the device's {limit} is {found}, and at least {needed} is needed")]
    #[non_exhaustive]
    DeviceLimit { op: &'static str, limit: &'static str, needed: u64, found: u64 },

    /// The queue was not opened together with the device.
    #[error("{op}: the queue belongs to another device")]
    #[non_exhaustive]
    ForeignQueue { op: &'static str },

    /// The shapes `lhs` and `rhs` break the op's `rule`.
    #[error("{op}: shapes {lhs:?} and {rhs:?} do not fit: {rule}")]
    #[non_exhaustive]
    ShapeMismatch { op: &'static str, lhs: Vec<usize>, rhs: Vec<usize>, rule: &'static str },

    /// `shape` has no such `axis`.
    #[error("{op}: axis {axis} is out of range for shape {shape:?}")]
    #[non_exhaustive]
    Axis { op: &'static str, axis: isize, shape: Vec<usize> },

    /// `axes` names one axis of `shape` twice.
    #[error("{op}: {axes:?} names an axis of shape {shape:?} twice")]
    #[non_exhaustive]
    RepeatedAxis { op: &'static str, axes: Vec<isize>, shape: Vec<usize> },

    /// The op picks one element along `axis` of `shape`, and there is none.
    #[error("{op}: axis {axis} of shape {shape:?} is empty, so there is no element to pick")]
    #[non_exhaustive]
    EmptyAxis { op: &'static str, axis: usize, shape: Vec<usize> },

    /// `axes` does not name each axis of `shape` once.
    #[error("{op}: {axes:?} must name each axis of shape {shape:?} once")]
    #[non_exhaustive]
    Permutation { op: &'static str, axes: Vec<isize>, shape: Vec<usize> },

    /// `len` indices from `start` leave `axis` of `shape`.
    #[error("{op}: {len} indices from {start} are out of range on axis {axis} of shape {shape:?}")]
    #[non_exhaustive]
    OutOfRange { op: &'static str, shape: Vec<usize>, axis: usize, start: i128, len: usize },

    /// `op` was given `index`, which is out of range for an axis of `len`. That is found on the device, so
    /// the error comes from a later call that uses the result.
    #[error("{op}: index {index} is out of range for an axis of length {len}, so its result is spoiled")]
    #[non_exhaustive]
    Index { op: &'static str, index: i128, len: u64 },

    /// A step of zero never advances.
    #[error("{op}: the step must not be 0")]
    #[non_exhaustive]
    ZeroStep { op: &'static str },

    /// The view with this `shape` and these `strides` would have to be copied first.
    #[error("{op}: shape {shape:?} with strides {strides:?} needs a copy; call contiguous() first")]
    #[non_exhaustive]
    NeedsCopy { op: &'static str, shape: Vec<usize>, strides: Vec<i64> },

    /// Host data of length `found` was given where `shape` takes `expected`, counted in `unit`.
    #[error("{op}: shape {shape:?} takes {expected} {unit}, and the data has {found}")]
    #[non_exhaustive]
    DataLength { op: &'static str, shape: Vec<usize>, expected: u64, found: u64, unit: &'static str },

    /// `rank` is above the `limit` on the number of axes.
    #[error("{op}: rank {rank} is above the limit of {limit}")]
    #[non_exhaustive]
    Rank { op: &'static str, rank: usize, limit: usize },

    /// The lengths in `shape` multiply to more than can be addressed.
    #[error("{op}: shape {shape:?} is too large: its non-zero lengths multiply to 2^59 or more")]
    #[non_exhaustive]
    TooManyElements { op: &'static str, shape: Vec<usize> },

    /// The work would have to be cut into more than `limit` pieces to fit the device.
    #[error("{op}: the work needs more than {limit} pieces on this device; make several smaller calls")]
    #[non_exhaustive]
    TooManyPieces { op: &'static str, limit: u64 },

    /// An axis of length `len` does not fit a `usize`, which has 32 bits in a browser.
    #[error("{op}: an axis of {len} elements is longer than this target's usize can count")]
    #[non_exhaustive]
    AxisLength { op: &'static str, len: u64 },

    /// The tensor holds `found` where the call asked for `expected`.
    #[error("{op}: expected {expected}, and the tensor holds {found}; use cast() to convert")]
    #[non_exhaustive]
    DTypeMismatch { op: &'static str, expected: DType, found: DType },

    /// No dtype holds every value of both `lhs` and `rhs`.
    #[error("{op}: no dtype holds both {lhs} and {rhs}; cast() one of them first")]
    #[non_exhaustive]
    Promotion { op: &'static str, lhs: DType, rhs: DType },

    /// An `input` of this dtype would lose its meaning in a `result` of that one.
    #[error("{op}: {input} inputs cannot give a {result} result; cast() the result instead")]
    #[non_exhaustive]
    ResultDType { op: &'static str, input: DType, result: DType },

    /// The op is not defined for `dtype`.
    #[error("{op}: not defined for {dtype}")]
    #[non_exhaustive]
    UnsupportedDType { op: &'static str, dtype: DType },

    /// A formula holds no tensor, so it has no device to run on.
    #[error("{op}: a formula needs at least one tensor; use Tensor::full() for a constant")]
    #[non_exhaustive]
    NoTensor { op: &'static str },

    /// There are no tensors to join, so the result has no shape, dtype or device.
    #[error("{op}: needs at least one tensor")]
    #[non_exhaustive]
    NoParts { op: &'static str },

    /// A formula has more than `limit` functions and casts.
    #[error("{op}: the formula has more than {limit} operations; run() part of it first")]
    #[non_exhaustive]
    FormulaSize { op: &'static str, limit: usize },

    /// The op was given an `option` that it has no use for.
    #[error("{op}: takes no {option}")]
    #[non_exhaustive]
    UnusedOption { op: &'static str, option: &'static str },

    /// The scalar `value`, given as the argument `name`, is not a value of `dtype`.
    #[error("{op}: {name} is {value}, which {dtype} cannot hold")]
    #[non_exhaustive]
    ScalarValue { op: &'static str, name: &'static str, value: String, dtype: DType },

    /// The argument `name` is `value`, which is below zero or NaN.
    #[error("{op}: {name} is {value}, and must be 0 or more")]
    #[non_exhaustive]
    Negative { op: &'static str, name: &'static str, value: f64 },

    /// Two elements of the output, with this `shape` and these `strides`, may share memory.
    #[error("{op}: the output, of shape {shape:?} with strides {strides:?}, overlaps itself")]
    #[non_exhaustive]
    SelfOverlap { op: &'static str, shape: Vec<usize>, strides: Vec<i64> },

    /// Two outputs of one call may share memory.
    #[error("{op}: its two outputs may overlap; give each its own memory")]
    #[non_exhaustive]
    OutputsOverlap { op: &'static str },

    /// The tensors belong to different [`Gpu`](crate::Gpu)s.
    #[error("{op}: the tensors belong to different Gpus")]
    #[non_exhaustive]
    DifferentGpus { op: &'static str },

    /// `requested` bytes were refused, with `in_use` bytes of the `budget` already taken.
    #[error(
        "{op}: out of GPU memory: {requested} bytes were asked for, with {in_use} in use and a \
         budget of {budget}"
    )]
    #[non_exhaustive]
    OutOfMemory { op: &'static str, requested: u64, in_use: u64, budget: u64 },

    /// Reading a tensor back would take `requested` bytes of host memory, which is too much.
    #[error("{op}: refused to take {requested} bytes of host memory; read a narrower view")]
    #[non_exhaustive]
    HostMemory { op: &'static str, requested: u64 },

    /// The device was lost or destroyed. Open a new [`Gpu`](crate::Gpu).
    #[error("{op}: the device was lost or destroyed; open a new Gpu")]
    #[non_exhaustive]
    DeviceLost { op: &'static str },

    /// Queued work failed for this `cause`, and spoiled what it wrote.
    #[error("{op}: work on the device failed: {cause}")]
    #[non_exhaustive]
    WorkFailed { op: &'static str, cause: String },

    /// The device could not build `kernel`; `cause` is its message.
    #[error("{op}: the device could not build the kernel {kernel}: {cause}")]
    #[non_exhaustive]
    Compile { op: &'static str, kernel: String, cause: String },

    /// The call would have to wait, which a browser does not allow.
    #[error("{op}: cannot wait on this target; use the async form")]
    #[non_exhaustive]
    CannotWait { op: &'static str },

    /// The call was made from a wgpu callback, which runs in the middle of a submission or a wait.
    #[error("{op}: cannot be called from a wgpu callback; send the work to your own loop")]
    #[non_exhaustive]
    InCallback { op: &'static str },

    /// A caller's buffer lacks the usage flag named by `missing`.
    #[error("{op}: the buffer was created without BufferUsages::{missing}")]
    #[non_exhaustive]
    BufferUsage { op: &'static str, missing: &'static str },

    /// The byte `offset`, `shape` and `strides` break a `rule` for a caller's buffer of `size` bytes.
    #[error(
        "{op}: shape {shape:?} with strides {strides:?} at byte {offset} does not fit a buffer of \
         {size} bytes: {rule}"
    )]
    #[non_exhaustive]
    BufferLayout {
        op: &'static str,
        shape: Vec<usize>,
        strides: Vec<i64>,
        offset: u64,
        size: u64,
        rule: &'static str,
    },

    /// The file at `path` could not be read or written, for this `cause`.
    #[error("{op}: {}: {cause}", path.display())]
    #[non_exhaustive]
    File { op: &'static str, path: PathBuf, cause: String },

    /// The library caught itself about to break an `invariant`, and ran nothing. This is a bug.
    #[error("{op}: a bug in widetile broke the rule that {invariant}; please report it")]
    #[non_exhaustive]
    Internal { op: &'static str, invariant: &'static str },
}

impl Error {
    pub(crate) fn shapes(op: &'static str, lhs: &[usize], rhs: &[usize], rule: &'static str) -> Self {
        Self::ShapeMismatch { op, lhs: lhs.to_vec(), rhs: rhs.to_vec(), rule }
    }

    /// For a public call that is made of others, so that the error names the one that the user made.
    pub(crate) fn renamed(mut self, name: &'static str) -> Self {
        let op = match &mut self {
            Self::Index { .. } => return self,
            Self::NoAdapter { op, .. }
            | Self::DeviceLimit { op, .. }
            | Self::ForeignQueue { op, .. }
            | Self::ShapeMismatch { op, .. }
            | Self::Axis { op, .. }
            | Self::RepeatedAxis { op, .. }
            | Self::EmptyAxis { op, .. }
            | Self::Permutation { op, .. }
            | Self::OutOfRange { op, .. }
            | Self::ZeroStep { op, .. }
            | Self::NeedsCopy { op, .. }
            | Self::DataLength { op, .. }
            | Self::Rank { op, .. }
            | Self::TooManyElements { op, .. }
            | Self::TooManyPieces { op, .. }
            | Self::AxisLength { op, .. }
            | Self::DTypeMismatch { op, .. }
            | Self::Promotion { op, .. }
            | Self::ResultDType { op, .. }
            | Self::UnsupportedDType { op, .. }
            | Self::NoTensor { op, .. }
            | Self::NoParts { op, .. }
            | Self::FormulaSize { op, .. }
            | Self::UnusedOption { op, .. }
            | Self::ScalarValue { op, .. }
            | Self::Negative { op, .. }
            | Self::SelfOverlap { op, .. }
            | Self::OutputsOverlap { op, .. }
            | Self::DifferentGpus { op, .. }
            | Self::OutOfMemory { op, .. }
            | Self::HostMemory { op, .. }
            | Self::DeviceLost { op, .. }
            | Self::WorkFailed { op, .. }
            | Self::Compile { op, .. }
            | Self::CannotWait { op, .. }
            | Self::InCallback { op, .. }
            | Self::BufferUsage { op, .. }
            | Self::BufferLayout { op, .. }
            | Self::File { op, .. }
            | Self::Internal { op, .. } => op,
        };
        *op = name;
        self
    }
}
