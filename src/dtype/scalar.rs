//! Single numbers given from the host.

use std::fmt;

use half::{bf16, f16};

use super::DType;
use crate::{Error, Result};

/// A number given from the host, such as `alpha`. Integers stay exact.
///
/// Every Rust integer up to 64 bits, `bool`, `f16`, `bf16`, `f32` and `f64` converts into it.
#[derive(Clone, Copy)]
pub struct Scalar(Value);

#[derive(Clone, Copy)]
enum Value {
    Bool(bool),
    Integer(i128),
    Float(f64),
}

impl Scalar {
    pub(crate) const ZERO: Self = Self(Value::Integer(0));
    pub(crate) const ONE: Self = Self(Value::Integer(1));

    /// The bits of 1 in `accumulator`.
    pub(crate) fn one_bits(accumulator: DType) -> u64 {
        if accumulator.is_float() { 1f32.to_bits().into() } else { 1 }
    }

    /// The dtype that it has with no tensor beside it.
    pub(crate) fn own_dtype(self) -> DType {
        match self.0 {
            Value::Bool(_) => DType::Bool,
            Value::Integer(_) => DType::I64,
            Value::Float(_) => DType::F32,
        }
    }

    pub(crate) fn to_f64(self) -> f64 {
        match self.0 {
            Value::Bool(value) => u8::from(value).into(),
            Value::Integer(value) => value as f64,
            Value::Float(value) => value,
        }
    }

    /// The value, if it is a whole number of at most 64 bits.
    pub(crate) fn to_integer(self) -> Option<i128> {
        match self.0 {
            Value::Bool(value) => Some(value.into()),
            Value::Integer(value) => Some(value),
            Value::Float(value) if value.fract() == 0.0 && value.abs() <= u64::MAX as f64 => {
                Some(value as i128)
            }
            Value::Float(_) => None,
        }
    }

    pub(crate) fn from_integer(value: i128) -> Self {
        Self(Value::Integer(value))
    }

    /// The nearest value of `float`, which is f16, bf16 or f32.
    pub(crate) fn rounded_to(self, float: DType) -> f32 {
        match (float, self.0) {
            (DType::F16, _) => f16::from_f32(round_to_odd(self.to_f64())).to_f32(),
            (DType::BF16, _) => bf16::from_f32(round_to_odd(self.to_f64())).to_f32(),
            (_, Value::Integer(value)) => value as f32,
            _ => self.to_f64() as f32,
        }
    }

    /// The bits of this value as a `dtype`, sign-extended. Floats round; an integer must fit.
    pub(crate) fn bits(self, dtype: DType, name: &'static str, op: &'static str) -> Result<u64> {
        let range = match dtype {
            DType::F32 => return Ok(self.rounded_to(dtype).to_bits().into()),
            DType::F16 => return Ok(f16::from_f32(self.rounded_to(dtype)).to_bits().into()),
            DType::BF16 => return Ok(bf16::from_f32(self.rounded_to(dtype)).to_bits().into()),
            _ => dtype.integers(),
        };
        match self.to_integer() {
            Some(value) if range.contains(&value) => Ok(value as u64),
            _ => Err(Error::ScalarValue { op, name, value: format!("{self:?}"), dtype }),
        }
    }

    /// The accumulator bits of a factor such as `alpha`, for a `result` of that dtype.
    /// Any whole number will do for an integer result, since the product wraps anyway.
    pub(crate) fn factor(self, result: DType, name: &'static str, op: &'static str) -> Result<u64> {
        match self.to_integer() {
            _ if result.is_float() => self.bits(DType::F32, name, op),
            Some(value) if result != DType::Bool => Ok(value as u64),
            _ => self.bits(result, name, op),
        }
    }
}

/// An f32 that rounds to 16 bits as `value` itself would: an inexact one is made odd, so that it is
/// never taken for a tie. `half`'s own conversions from f64 miss that, on some hosts or on all.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || !nearest.is_finite() || nearest.to_bits() % 2 == 1 {
        nearest
    } else if f64::from(nearest) < value {
        nearest.next_up()
    } else {
        nearest.next_down()
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Bool(value) => value.fmt(f),
            Value::Integer(value) => value.fmt(f),
            Value::Float(value) => value.fmt(f),
        }
    }
}

macro_rules! conversions {
    ($variant:ident, $convert:expr, $($rust:ty),*) => {$(
        impl From<$rust> for Scalar {
            fn from(value: $rust) -> Self {
                Self(Value::$variant($convert(value)))
            }
        }
    )*};
}

conversions!(Bool, bool::from, bool);
conversions!(Integer, i128::from, u8, i8, u16, i16, u32, i32, u64, i64);
conversions!(Integer, |value| value as i128, usize, isize);
conversions!(Float, f64::from, f16, bf16, f32, f64);
