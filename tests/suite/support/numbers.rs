//! Elements as f64 or i128, and the rules for their dtypes, written apart from the library's.

use std::ops::RangeInclusive;

use widetile::DType::{self, *};
use widetile::half::{bf16, f16};

pub const DTYPES: [DType; 12] = [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32];
pub const FLOATS: [DType; 3] = [F16, BF16, F32];
/// The most that one rounding to f32 changes a value by, relative to it.
pub const ROUNDING: f64 = f32::EPSILON as f64 / 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    pub fn real(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    pub fn whole(self) -> i128 {
        match self {
            Self::Whole(value) => value,
            Self::Real(value) => value as i128,
        }
    }

    pub fn scalar(self) -> widetile::Scalar {
        match self {
            Self::Whole(value) if value < 0 => (value as i64).into(),
            Self::Whole(value) => (value as u64).into(),
            Self::Real(value) => value.into(),
        }
    }

    /// Its bits as a `dtype`, by the rules for casts.
    pub fn encode(self, dtype: DType) -> u64 {
        let single = match self {
            Self::Whole(value) => value as f32,
            Self::Real(value) => value as f32,
        };
        match (dtype, self) {
            (F32, _) => single.to_bits().into(),
            (F16, _) => f16::from_f32(single).to_bits().into(),
            (BF16, _) => bf16::from_f32(single).to_bits().into(),
            (Bool, _) => (self.real() != 0.0).into(),
            (_, Self::Whole(value)) => value as u64,
            (_, Self::Real(_)) => self.whole().clamp(*range(dtype).start(), *range(dtype).end()) as u64,
        }
    }

    pub fn decode(bits: u64, dtype: DType) -> Self {
        let spare = 64 - 8 * dtype.size();
        match dtype {
            F32 => Self::Real(f32::from_bits(bits as u32).into()),
            F16 => Self::Real(f16::from_bits(bits as u16).to_f64()),
            BF16 => Self::Real(bf16::from_bits(bits as u16).to_f64()),
            _ if is_signed(dtype) => Self::Whole((((bits << spare) as i64) >> spare).into()),
            _ => Self::Whole(((bits << spare) >> spare).into()),
        }
    }

    pub fn cast(self, dtype: DType) -> Self {
        Self::decode(self.encode(dtype), dtype)
    }
}

pub fn decode_all(bytes: &[u8], dtype: DType) -> Vec<Number> {
    let bits = |element: &[u8]| element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    bytes.chunks(dtype.size()).map(|element| Number::decode(bits(element), dtype)).collect()
}

/// A result before it is rounded or wrapped, and how far f32 arithmetic may stray from it.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    pub value: Number,
    pub slack: f64,
}

impl Expected {
    pub fn exactly(value: Number) -> Self {
        Self { value, slack: 0.0 }
    }

    pub fn near(value: f64, slack: f64) -> Self {
        Self { value: Number::Real(value), slack: if value.is_finite() { slack } else { 0.0 } }
    }

    pub fn admits(self, found: Number, dtype: DType) -> bool {
        match (self.value, found) {
            (Number::Real(value), Number::Real(found)) if value.is_nan() => found.is_nan(),
            (Number::Real(value), Number::Real(found)) => {
                let [low, high] =
                    [-self.slack, self.slack].map(|slack| Number::Real(value + slack).cast(dtype).real());
                (low..=high).contains(&found)
            }
            _ => self.value.cast(dtype) == found,
        }
    }
}

/// The binary digits of a float dtype.
pub fn digits(dtype: DType) -> u32 {
    match dtype {
        F16 => 11,
        BF16 => 8,
        _ => 24,
    }
}

pub fn is_signed(dtype: DType) -> bool {
    matches!(dtype, I8 | I16 | I32 | I64)
}

pub fn range(dtype: DType) -> RangeInclusive<i128> {
    let count = if dtype == Bool { 2 } else { 1 << (8 * dtype.size()) };
    if is_signed(dtype) { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
}

/// The narrowest dtype that holds both, where a float counts as holding any integer.
pub fn promote(a: DType, b: DType) -> Option<DType> {
    let holds = |wide: DType, narrow: DType| match (wide.is_float(), narrow.is_float()) {
        (true, true) => wide == narrow || wide == F32,
        (false, false) => {
            range(wide).start() <= range(narrow).start() && range(narrow).end() <= range(wide).end()
        }
        (is_float, _) => is_float && (a.is_float() || b.is_float()),
    };
    DTYPES.into_iter().find(|&wide| holds(wide, a) && holds(wide, b))
}

/// Whether arithmetic on `input` may give a `result` of that dtype.
pub fn may_give(input: DType, result: DType) -> bool {
    result.is_float() || (!input.is_float() && (result != Bool || input == Bool))
}

/// The order of a whole number and a float, with no rounding.
pub fn order(whole: i128, real: f64) -> Option<std::cmp::Ordering> {
    let below = real.floor();
    Some(whole.cmp(&(below as i128)).then(below.partial_cmp(&real)?))
}
