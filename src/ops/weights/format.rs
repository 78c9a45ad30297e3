//! The formats of weights, as one table. `wgsl/weights/formats.wgsl` has the function that decodes each.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use half::f16;

use crate::{DType, Error};

/// How a format stores its weights.
#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    Dense(DType),
    Blocks(&'static BlockFormat),
}

/// A block is some consecutive weights of one row: a small integer *code* for each, and a *header* of scales.
pub(crate) struct BlockFormat {
    pub name: &'static str,
    pub weights: usize,
    pub bytes: usize,
    /// The low bits of each code, and its high bits if those lie apart. All other bytes are the header.
    pub planes: &'static [Plane],
    /// A bound on the magnitude of a block's weights.
    pub bound: fn(&[u8]) -> f32,
}

/// So many `bits` of each code, from byte `start` of the block. The first `run` weights take the lowest bits of `run`
/// bytes, the next take the bits above those, and so on until these bytes are full.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    pub start: usize,
    pub bits: usize,
    pub run: usize,
}

impl BlockFormat {
    pub fn range_of(&self, plane: &Plane) -> Range<usize> {
        plane.start..plane.start + self.weights * plane.bits / 8
    }

    pub fn header_bytes(&self) -> usize {
        self.bytes - self.planes.iter().map(|plane| self.range_of(plane).len()).sum::<usize>()
    }

    /// The bytes of `columns` weights, which are whole blocks.
    pub fn bytes_of(&self, columns: usize) -> u64 {
        (columns / self.weights) as u64 * self.bytes as u64
    }
}

/// The magnitude of the f16 at byte `at`.
fn scale(block: &[u8], at: usize) -> f32 {
    f16::from_le_bytes([block[at], block[at + 1]]).to_f32().abs()
}

macro_rules! formats {
    (
        $($(#[$dense_doc:meta])* $dense:ident = $dense_id:literal,)*;
        $($(#[$doc:meta])* $name:ident = $id:literal: $weights:literal in $bytes:literal,
            [$(($start:literal, $bits:literal, $run:literal)),+], $bound:expr;)*
    ) => {
        /// How [`Weights`](crate::Weights) are encoded, with ggml's names and meanings.
        ///
        /// ```
        /// use widetile::WeightFormat;
        ///
        /// assert_eq!("Q4_K".parse::<WeightFormat>()?, WeightFormat::Q4_K);
        /// assert_eq!(WeightFormat::IQ4_NL.to_string(), "IQ4_NL");
        /// # Ok::<(), widetile::Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(non_camel_case_types, reason = "these are GGUF's names")]
        pub enum WeightFormat {
            $($(#[$dense_doc])* $dense,)*
            $($(#[$doc])* #[doc = concat!("A block has ", $weights, " weights in ", $bytes, " bytes.")] $name,)*
        }

        impl WeightFormat {
            pub(crate) const ALL: &[Self] = &[$(Self::$dense,)* $(Self::$name,)*];

            pub(crate) fn encoding(self) -> Encoding {
                match self {
                    $(Self::$dense => Encoding::Dense(DType::$dense),)*
                    $(Self::$name => Encoding::Blocks(&BlockFormat {
                        name: stringify!($name),
                        weights: $weights,
                        bytes: $bytes,
                        planes: &[$(Plane { start: $start, bits: $bits, run: $run }),+],
                        bound: $bound,
                    }),)*
                }
            }

            /// Its number in a GGUF file.
            #[cfg(feature = "gguf")]
            pub(crate) fn ggml_type(self) -> u32 {
                match self {
                    $(Self::$dense => $dense_id,)*
                    $(Self::$name => $id,)*
                }
            }
        }
    };
}

// Name = ggml's number: weights in bytes, [each plane's (start, bits, run)], the bound on a block's weights.
formats! {
    /// Plain f32.
    F32 = 0,
    /// Plain f16.
    F16 = 1,
    /// Plain bf16.
    BF16 = 30,
    ;
    /// 4 bits and a scale.
    Q4_0 = 2: 32 in 18, [(2, 4, 16)], |block| 8.0 * scale(block, 0);
    /// 4 bits, a scale and an offset.
    Q4_1 = 3: 32 in 20, [(4, 4, 16)], |block| 15.0 * scale(block, 0) + scale(block, 2);
    /// 5 bits and a scale.
    Q5_0 = 6: 32 in 22, [(6, 4, 16)], |block| 16.0 * scale(block, 0);
    /// 5 bits, a scale and an offset.
    Q5_1 = 7: 32 in 24, [(8, 4, 16)], |block| 31.0 * scale(block, 0) + scale(block, 2);
    /// 8 bits and a scale.
    Q8_0 = 8: 32 in 34, [(2, 8, 16)], |block| 128.0 * scale(block, 0);
    /// 2 bits, with a scale and an offset for every 16.
    Q2_K = 10: 256 in 84, [(16, 2, 32)], |block| 15.0 * (3.0 * scale(block, 80) + scale(block, 82));
    /// 3 bits, with a scale for every 16.
    Q3_K = 11: 256 in 110, [(32, 2, 32), (0, 1, 32)], |block| 32.0 * 4.0 * scale(block, 108);
    /// 4 bits, with a scale and an offset for every 32.
    Q4_K = 12: 256 in 144, [(16, 4, 32)], |block| 63.0 * (15.0 * scale(block, 0) + scale(block, 2));
    /// 5 bits, with a scale and an offset for every 32.
    Q5_K = 13: 256 in 176, [(48, 4, 32), (16, 1, 32)], |block| 63.0 * (31.0 * scale(block, 0) + scale(block, 2));
    /// 6 bits, with a scale for every 16.
    Q6_K = 14: 256 in 210, [(0, 4, 64), (128, 2, 32)], |block| 128.0 * 32.0 * scale(block, 208);
    /// 4 bits that index an uneven table, and a scale.
    IQ4_NL = 20: 32 in 18, [(2, 4, 16)], |block| 127.0 * scale(block, 0);
    /// 4 bits that index the same table, with a scale for every 32.
    IQ4_XS = 23: 256 in 136, [(8, 4, 16)], |block| 32.0 * 127.0 * scale(block, 0);
    /// 4-bit floats, scaled by a power of two.
    MXFP4 = 39: 32 in 17, [(1, 4, 16)], |block| 6.0 * f32::from_bits(u32::from(block[0]) << 23);
}

impl WeightFormat {
    /// The weights in one block, and its bytes. A dense format has blocks of one.
    pub(crate) fn block(self) -> (usize, u64) {
        match self.encoding() {
            Encoding::Dense(dtype) => (1, dtype.bytes()),
            Encoding::Blocks(format) => (format.weights, format.bytes as u64),
        }
    }
}

impl fmt::Display for WeightFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// It takes either case, since ggml writes `q4_K` where GGUF has `Q4_K`.
impl FromStr for WeightFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().copied().find(|format| format.to_string().eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::UnknownFormat {
            op: "WeightFormat::from_str",
            name: name.into(),
            known: format!("{:?}", Self::ALL).into(),
        })
    }
}
