//! The public types that self-tests and warm-up give and take.

/// How one optional feature fared on this device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SelfTest {
    /// What was tested, in words.
    pub name: &'static str,
    /// If not, the portable kernels are used in its place.
    pub passed: bool,
}

/// A family of ops, for [`Gpu::warm_up`](crate::Gpu::warm_up).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OpKind {
    /// `matmul`.
    Matmul,
    /// `add` and `sub`.
    Add,
    /// `mul`.
    Mul,
    /// `lerp`, which is skipped for dtypes that are not floats.
    Lerp,
    /// `cumsum`.
    Cumsum,
    /// `cumprod`.
    Cumprod,
}
