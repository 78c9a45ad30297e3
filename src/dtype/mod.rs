//! Element types, and the rules for mixing them.

mod element;
mod scalar;

use std::fmt;
use std::ops::Range;

pub use element::Element;
pub use scalar::Scalar;

use crate::{Error, Result};

/// The type of a tensor's elements. Each is stored at its own width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// True or false, in one byte.
    Bool,
    /// 8-bit unsigned integer.
    U8,
    /// 8-bit signed integer.
    I8,
    /// 16-bit unsigned integer.
    U16,
    /// 16-bit signed integer.
    I16,
    /// 32-bit unsigned integer.
    U32,
    /// 32-bit signed integer.
    I32,
    /// 64-bit unsigned integer.
    U64,
    /// 64-bit signed integer.
    I64,
    /// IEEE 754 half precision.
    F16,
    /// The upper half of an f32: its range, with 8 bits of precision.
    BF16,
    /// IEEE 754 single precision.
    F32,
}

impl DType {
    pub(crate) const ALL: [Self; 12] = {
        use DType::*;
        [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32]
    };

    /// The bytes that one element takes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 => 8,
        }
    }

    /// Whether this is f16, bf16 or f32.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32)
    }

    pub(crate) const fn bytes(self) -> u64 {
        self.size() as u64
    }

    /// The largest finite value of a float dtype.
    pub(crate) fn largest_float(self) -> f32 {
        match self {
            Self::F16 => half::f16::MAX.to_f32(),
            Self::BF16 => half::bf16::MAX.to_f32(),
            _ => f32::MAX,
        }
    }

    pub(crate) const fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub(crate) const fn name(self) -> &'static str {
        ["bool", "u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f16", "bf16", "f32"][self as usize]
    }

    /// The integer dtype of `size` bytes.
    pub(crate) const fn integer(size: usize, signed: bool) -> Self {
        Self::ALL[1 + 2 * size.ilog2() as usize + signed as usize]
    }

    /// The dtype of scratch that holds counts or indices up to `most`.
    pub(crate) const fn counting_to(most: u64) -> Self {
        if most <= u32::MAX as u64 { Self::U32 } else { Self::U64 }
    }

    /// The unsigned dtype that moves this one's bits unchanged.
    pub(crate) const fn as_bits(self) -> Self {
        Self::integer(self.size(), false)
    }

    /// The values of an integer or a bool.
    pub(crate) const fn integers(self) -> Range<i128> {
        let count = if matches!(self, Self::Bool) { 2 } else { 1 << (8 * self.size()) };
        if self.is_signed_integer() { -count / 2..count / 2 } else { 0..count }
    }

    /// Whether it holds every whole number from 0 to `most` exactly.
    pub(crate) fn holds_integers_to(self, most: u64) -> bool {
        match self {
            Self::F16 => most <= 1 << half::f16::MANTISSA_DIGITS,
            Self::BF16 => most <= 1 << half::bf16::MANTISSA_DIGITS,
            Self::F32 => most <= 1 << f32::MANTISSA_DIGITS,
            _ => self.integers().contains(&most.into()),
        }
    }

    /// The dtype of a sum or a product of this one, unless another is chosen.
    pub(crate) fn widened(self) -> Self {
        if self.is_float() { self } else { Self::integer(8, self.is_signed_integer() || self == Self::Bool) }
    }

    /// The dtype that two operands give together.
    pub(crate) fn promote(self, other: Self, op: &'static str) -> Result<Self> {
        let (narrow, wide) = if self.size() <= other.size() { (self, other) } else { (other, self) };
        Ok(match (self, other) {
            (a, b) if a == b => a,
            (a, b) if a.is_float() && b.is_float() => Self::F32,
            (float, _) | (_, float) if float.is_float() => float,
            (Self::Bool, number) | (number, Self::Bool) => number,
            (a, b) if a.is_signed_integer() == b.is_signed_integer() => wide,
            (Self::U64, _) | (_, Self::U64) => {
                return Err(Error::Promotion { op, lhs: self, rhs: other });
            }
            _ if wide.is_signed_integer() && narrow.size() < wide.size() => wide,
            _ => Self::integer(2 * wide.size(), true),
        })
    }

    /// Checks that arithmetic on `input` may give a result of this dtype.
    pub(crate) fn accept(self, input: Self, op: &'static str) -> Result<()> {
        if (input.is_float() && !self.is_float()) || (self == Self::Bool && input != Self::Bool) {
            let advice = "run() it in its own dtype, and cast() what that gives".into();
            return Err(Error::ResultDType { op, input, result: self, advice });
        }
        Ok(())
    }

    pub(crate) fn check_holds_indices(self, op: &'static str) -> Result<()> {
        if self.is_float() || self == Self::Bool {
            return Err(Error::DTypeMismatch { op, expected: Self::I64, found: self, are_indices: true });
        }
        Ok(())
    }

    /// The dtype that a kernel computes in, for a result of this one: `F32`, `U32` or `U64`.
    /// Wrapping arithmetic is the same for both signs, and exact in every narrower width.
    pub(crate) const fn accumulator(self) -> Self {
        match self {
            Self::F16 | Self::BF16 | Self::F32 => Self::F32,
            Self::U64 | Self::I64 => Self::U64,
            _ => Self::U32,
        }
    }

    /// The suffix of the WGSL functions that take this dtype, such as the `i32` of `clamp_i32`.
    pub(crate) const fn class(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            Self::U8 | Self::U16 => Self::U32,
            Self::I8 | Self::I16 => Self::I32,
            _ => self,
        }
    }

    /// The dtype in whose accumulator a value of this one is held on its way to being cast to `target`. A float stays
    /// a float so that it can saturate, and a cast to bool must see every bit. An integer goes to f16 or bf16 through
    /// f32.
    pub(crate) fn cast_via(self, target: Self) -> Self {
        if self.is_float() || target == Self::Bool { self } else { target }
    }

    /// The accumulator for a sum of `terms` values. A count of true values must not wrap round to 0, which is false.
    pub(crate) const fn sum_accumulator(self, terms: u64) -> Self {
        match self {
            Self::Bool if terms >= u32::MAX as u64 => Self::U64,
            _ => self.accumulator(),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
