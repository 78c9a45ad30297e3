//! The Rust types that tensors are read into and written from.

use half::{bf16, f16};

use super::DType;

/// A Rust type with a matching [`DType`]. This trait is sealed.
pub trait Element: sealed::FromBytes + Copy + Send + Sync + 'static {
    /// The dtype of a tensor of this type.
    const DTYPE: DType;
}

mod sealed {
    pub trait FromBytes: bytemuck::NoUninit + bytemuck::Zeroable {
        /// Fills `values` from as many elements' little-endian `bytes`.
        fn fill(values: &mut [Self], bytes: &[u8]);
    }
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::FromBytes for bool {
    fn fill(values: &mut [Self], bytes: &[u8]) {
        // A caller's buffer or file may hold any byte where a bool belongs.
        for (value, &byte) in values.iter_mut().zip(bytes) {
            *value = byte != 0;
        }
    }
}

macro_rules! numbers {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::FromBytes for $rust {
            fn fill(values: &mut [Self], bytes: &[u8]) {
                bytemuck::cast_slice_mut(values).copy_from_slice(bytes);
            }
        }
    )*};
}

numbers!(u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, u64 => U64, i64 => I64);
numbers!(f16 => F16, bf16 => BF16, f32 => F32);
