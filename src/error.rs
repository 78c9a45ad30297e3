//! The crate's one error type.

use std::fmt;
use std::path::PathBuf;

use crate::DType;

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused, or why its work failed.
///
/// Every variant holds [`op`](Self::op), the name of the call. A refused call changes nothing and leaves
/// the [`Gpu`](crate::Gpu) usable. `Debug` prints the message, as `Display` does.
#[derive(Clone, thiserror::Error)]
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
    #[error("{op}: {}", mismatch(lhs, rhs, rule, found.as_deref()))]
    #[non_exhaustive]
    ShapeMismatch {
        op: &'static str,
        lhs: Vec<usize>,
        rhs: Vec<usize>,
        rule: &'static str,
        #[doc(hidden)]
        found: Option<Box<str>>,
    },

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
    #[error("{op}: {} out of range on axis {axis} of shape {shape:?}", asked_for(*start, *len))]
    #[non_exhaustive]
    OutOfRange { op: &'static str, shape: Vec<usize>, axis: usize, start: i128, len: usize },

    /// `op` was given `index`, which is out of range for an axis of `len`. That is found on the device, so
    /// the error comes from a later call. A new result that depends on the index stays an error. A tensor that was
    /// written into can be used again once this error has been returned.
    #[error("{op}: index {index} is out of range for an axis of length {len}")]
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

    /// The view's rows do not all start at a multiple of so many `bytes` in their storage.
    #[error("{op}: each row must start at a multiple of {bytes} bytes in its storage; call copy() first")]
    #[non_exhaustive]
    Misaligned { op: &'static str, bytes: u64 },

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

    /// The work would have to be cut into more than `limit` pieces to fit the device. The limit is lower
    /// for work with many operands, axes or steps.
    #[error("{op}: the work needs more than {limit} pieces on this device; make several smaller calls")]
    #[non_exhaustive]
    TooManyPieces { op: &'static str, limit: u64 },

    /// At all its sizes the call has more kernels than the `limit` that a device keeps.
    #[error("{op}: its sizes take more than {limit} pipelines; warm_up() the shapes that you use")]
    #[non_exhaustive]
    TooManyPipelines { op: &'static str, limit: usize },

    /// An axis of length `len` does not fit a `usize`, which has 32 bits in a browser.
    #[error("{op}: an axis of {len} elements is longer than this target's usize can count")]
    #[non_exhaustive]
    AxisLength { op: &'static str, len: u64 },

    /// The tensor holds `found` where the call asked for `expected`. Indices may be of any integer dtype, for
    /// which `expected` is i64.
    #[error("{op}: {}; use cast() to convert", wrong_dtype(*expected, *found, *are_indices))]
    #[non_exhaustive]
    DTypeMismatch {
        op: &'static str,
        expected: DType,
        found: DType,
        #[doc(hidden)]
        are_indices: bool,
    },

    /// No dtype holds every value of both `lhs` and `rhs`.
    #[error("{op}: no dtype holds both {lhs} and {rhs}; cast() one of them first")]
    #[non_exhaustive]
    Promotion { op: &'static str, lhs: DType, rhs: DType },

    /// An `input` of this dtype would lose its meaning in a `result` of that one.
    #[error("{op}: {input} inputs cannot give a {result} result; {advice}")]
    #[non_exhaustive]
    ResultDType {
        op: &'static str,
        input: DType,
        result: DType,
        #[doc(hidden)]
        advice: Box<str>,
    },

    /// The op is not defined for `dtype`.
    #[error("{op}: {}", unsupported(*dtype, *rule))]
    #[non_exhaustive]
    UnsupportedDType {
        op: &'static str,
        dtype: DType,
        #[doc(hidden)]
        rule: Option<&'static str>,
    },

    /// A formula holds no tensor, so it has no device to run on.
    #[error("{op}: a formula needs at least one tensor; use Tensor::full() for a constant")]
    #[non_exhaustive]
    NoTensor { op: &'static str },

    /// The argument of a `then` or a `scores` was used outside the closure that it was given to.
    #[error(
        "{op}: the argument of then() or scores() has no value outside its own closure; run() a product to use it elsewhere"
    )]
    #[non_exhaustive]
    EscapedArgument { op: &'static str },

    /// A variable of a loop was used outside the closure that it was given to.
    #[error("{op}: a variable of repeat() has no value outside its own closure; use what repeat() returns")]
    #[non_exhaustive]
    EscapedVariable { op: &'static str },

    /// A loop depends on a variable of the loop around it.
    #[error(
        "{op}: loops do not nest; count the steps of both in one loop, or run() the inner one at each step"
    )]
    #[non_exhaustive]
    NestedLoop { op: &'static str },

    /// A `part` of a loop's state has the dtype `start`, and a step would make it `next`.
    #[error(
        "{op}: part {part} of the state starts as {start}, and a step makes it {next}; cast() one of them"
    )]
    #[non_exhaustive]
    StateDType { op: &'static str, part: usize, start: DType, next: DType },

    /// A loop was given a `limit` above the `most` that one may have.
    #[error("{op}: the limit is {limit}, and may be at most {most}")]
    #[non_exhaustive]
    LoopLimit { op: &'static str, limit: usize, most: usize },

    /// The bits of a `from` cannot be taken as a `to`, which has another size.
    #[error("{op}: {from} has {} bits and {to} has {}; use cast(), or view_dtype() on a tensor", 8 * from.size(), 8 * to.size())]
    #[non_exhaustive]
    DTypeSize { op: &'static str, from: DType, to: DType },

    /// There are no tensors to join, so the result has no shape, dtype or device.
    #[error("{op}: needs at least one tensor")]
    #[non_exhaustive]
    NoParts { op: &'static str },

    /// A formula has more than `limit` functions and casts.
    #[error("{op}: the formula has more than {limit} operations; run() part of it first")]
    #[non_exhaustive]
    FormulaSize { op: &'static str, limit: usize },

    /// `name` is not that of a [`WeightFormat`](crate::WeightFormat).
    #[error("{op}: {name:?} is not one of the formats {known}")]
    #[non_exhaustive]
    UnknownFormat {
        op: &'static str,
        name: String,
        #[doc(hidden)]
        known: Box<str>,
    },

    /// The op was given an `option` that it has no use for.
    #[error("{op}: takes no {option}")]
    #[non_exhaustive]
    UnusedOption { op: &'static str, option: &'static str },

    /// The `option` of a convolution or a pool does not suit its tensors or its other options, for this `cause`.
    #[error("{op}: {option} {cause}")]
    #[non_exhaustive]
    InvalidOption { op: &'static str, option: &'static str, cause: String },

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
    #[error("{op}: two of its outputs may overlap; give each its own memory")]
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

    /// The call would read, wait or record inside [`Gpu::record`](crate::Gpu::record), where nothing runs.
    #[error(
        "{op}: cannot read, wait or record inside Gpu::record, where nothing runs; call it after the program's run()"
    )]
    #[non_exhaustive]
    InRecord { op: &'static str },

    /// The tensor was made inside [`Gpu::record`](crate::Gpu::record), and its program has not run or was never
    /// finished.
    #[error("{op}: the tensor was made inside Gpu::record, and has no values until its program has run")]
    #[non_exhaustive]
    NotRun { op: &'static str },

    /// The device cannot time its work.
    #[error(
        "{op}: the device has no timestamps. One that you open yourself needs Features::TIMESTAMP_QUERY, where its \
         adapter offers that"
    )]
    #[non_exhaustive]
    NoTimestamps { op: &'static str },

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

    /// A [`Tuning`](crate::Tuning) could not be measured, read or applied, for this `cause`.
    #[error("{op}: {cause}")]
    #[non_exhaustive]
    Tuning { op: &'static str, cause: String },

    /// The library caught itself about to break an `invariant`, and ran nothing. This is a bug.
    #[error("{op}: a bug in widetile broke the rule that {invariant}; please report it")]
    #[non_exhaustive]
    Internal { op: &'static str, invariant: &'static str },
}

/// The `op` field that every variant has, by reference or by mutable reference as `$error` is.
macro_rules! op_of {
    ($error:expr) => {
        op_of! { $error;
            NoAdapter DeviceLimit ForeignQueue ShapeMismatch Axis RepeatedAxis EmptyAxis Permutation OutOfRange
            Index ZeroStep NeedsCopy Misaligned DataLength Rank TooManyElements TooManyPieces TooManyPipelines AxisLength
            DTypeMismatch Promotion ResultDType UnsupportedDType NoTensor EscapedArgument
            EscapedVariable NestedLoop StateDType LoopLimit DTypeSize NoParts FormulaSize UnknownFormat UnusedOption
            ScalarValue Negative SelfOverlap OutputsOverlap DifferentGpus OutOfMemory HostMemory DeviceLost
            WorkFailed Compile CannotWait InCallback InRecord NotRun NoTimestamps BufferUsage BufferLayout File Tuning
            InvalidOption Internal
        }
    };
    ($error:expr; $($variant:ident)*) => {
        match $error {
            $(Error::$variant { op, .. })|* => op,
        }
    };
}

impl Error {
    /// The name of the call that returned this, or for [`Index`](Self::Index) of the one at fault.
    ///
    /// ```
    /// # let gpu = widetile::Gpu::new()?;
    /// let row = widetile::Tensor::from_slice(&gpu, &[1, 2, 3], &[3])?;
    /// assert_eq!(row.select(0, 3).unwrap_err().op(), "select");
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn op(&self) -> &'static str {
        op_of!(self)
    }

    pub(crate) fn shapes(op: &'static str, lhs: &[usize], rhs: &[usize], rule: &'static str) -> Self {
        Self::ShapeMismatch { op, lhs: lhs.to_vec(), rhs: rhs.to_vec(), rule, found: None }
    }

    /// A shape mismatch whose message has `found`, which says how `rule` was broken, in place of the two shapes.
    pub(crate) fn one_shape(
        op: &'static str,
        [shape, wanted]: [&[usize]; 2],
        rule: &'static str,
        found: String,
    ) -> Self {
        Self::ShapeMismatch { op, lhs: shape.to_vec(), rhs: wanted.to_vec(), rule, found: Some(found.into()) }
    }

    pub(crate) fn dtypes(op: &'static str, expected: DType, found: DType) -> Self {
        Self::DTypeMismatch { op, expected, found, are_indices: false }
    }

    /// Replaces a `ResultDType` error's advice, for a call that knows where the cast belongs. `remedy` gets that
    /// dtype.
    pub(crate) fn advising(mut self, remedy: impl FnOnce(DType) -> String) -> Self {
        if let Self::ResultDType { result, advice, .. } = &mut self {
            *advice = remedy(*result).into();
        }
        self
    }

    /// Renames the op, so that a public call which is built from other calls reports the name that the user called.
    pub(crate) fn renamed(mut self, name: &'static str) -> Self {
        if !matches!(self, Self::Index { .. }) {
            *op_of!(&mut self) = name;
        }
        self
    }
}

/// The message, which is what `?` in `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn mismatch(lhs: &[usize], rhs: &[usize], rule: &str, found: Option<&str>) -> String {
    match found {
        Some(found) => format!("{rule}, and {found}"),
        None => format!("shapes {lhs:?} and {rhs:?} do not fit: {rule}"),
    }
}

fn unsupported(dtype: DType, rule: Option<&str>) -> String {
    match rule {
        Some(rule) => format!("{rule}, and not {dtype}; use cast() to convert"),
        None => format!("not defined for {dtype}"),
    }
}

fn wrong_dtype(expected: DType, found: DType, are_indices: bool) -> String {
    if are_indices {
        format!("the indices may be of any integer dtype, and they are {found}")
    } else {
        format!("expected {expected}, and the tensor holds {found}")
    }
}

fn asked_for(start: i128, len: usize) -> String {
    if len == 1 { format!("index {start} is") } else { format!("{len} indices from {start} are") }
}
