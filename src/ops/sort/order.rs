//! How elements map to unsigned sort keys; see `wgsl/sort/keys.wgsl`.

use crate::DType;
use crate::kernel::{Count, fields};

fields! { struct OrderParams { sign_bit: Count, ceiling: Count, mask: Count, bias: Count, flip: Count } }

#[derive(Clone, Copy)]
pub(in crate::ops) struct Order {
    pub dtype: DType,
    pub is_descending: bool,
    /// How many of a key's bytes can differ, from the lowest.
    pub bytes: u32,
}

impl Order {
    pub fn new(dtype: DType, is_descending: bool) -> Self {
        Self { dtype, is_descending, bytes: dtype.size() as u32 }
    }

    /// The ascending order of counts up to `most`, in the dtype that holds them.
    pub fn of_counts(most: u64) -> Self {
        Self { bytes: most.max(1).ilog2() / 8 + 1, ..Self::new(DType::counting_to(most), false) }
    }

    /// The type of a key in a kernel.
    pub fn kind(&self) -> DType {
        self.dtype.as_bits().accumulator()
    }

    /// The bits of a key, or of each of its words.
    fn mask(&self) -> u64 {
        (1 << (8 * self.dtype.size().min(4))) - 1
    }

    /// The last two arguments of `sort_order_u32`.
    pub fn sign_bit_and_ceiling(&self) -> [u64; 2] {
        match self.dtype {
            DType::F32 => [1 << 31, 0x7f80_0001],
            DType::BF16 => [1 << 15, 0x7f81],
            DType::F16 => [1 << 15, 0x7c01],
            DType::Bool => [0, 1],
            _ => [0, self.mask()],
        }
    }

    pub fn params(&self) -> OrderParams {
        let ([sign_bit, ceiling], mask) = (self.sign_bit_and_ceiling(), self.mask());
        let bias = if self.dtype.is_float() || self.dtype.is_signed_integer() { mask / 2 + 1 } else { 0 };
        OrderParams { sign_bit, ceiling, mask, bias, flip: if self.is_descending { mask } else { 0 } }
    }
}
