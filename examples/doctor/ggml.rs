//! ggml's formats on the host, one weight at a time and in f64. The tests share this with `doctor`.

use widetile::WeightFormat::{self, *};
use widetile::half::{bf16, f16};

pub const FORMATS: [WeightFormat; 16] =
    [F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4];

const UNEVEN: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const FP4: [f64; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];

/// The weights in a block, its bytes, and where its f16 scales lie.
pub fn block(format: WeightFormat) -> (usize, usize, &'static [usize]) {
    match format {
        F32 => (1, 4, &[]),
        F16 | BF16 => (1, 2, &[]),
        Q4_0 | IQ4_NL => (32, 18, &[0]),
        Q4_1 => (32, 20, &[0, 2]),
        Q5_0 => (32, 22, &[0]),
        Q5_1 => (32, 24, &[0, 2]),
        Q8_0 => (32, 34, &[0]),
        Q2_K => (256, 84, &[80, 82]),
        Q3_K => (256, 110, &[108]),
        Q4_K => (256, 144, &[0, 2]),
        Q5_K => (256, 176, &[0, 2]),
        Q6_K => (256, 210, &[208]),
        IQ4_XS => (256, 136, &[0]),
        MXFP4 => (32, 17, &[]),
        _ => unreachable!("{format} is not in FORMATS"),
    }
}

/// Every weight of `bytes`, rounded to f32 as ggml's are.
pub fn decode(format: WeightFormat, bytes: &[u8]) -> Vec<f32> {
    let (weights, size, _) = block(format);
    bytes.chunks(size).flat_map(|block| (0..weights).map(move |i| weight(format, block, i) as f32)).collect()
}

fn weight(format: WeightFormat, block: &[u8], i: usize) -> f64 {
    let half = |at: usize| f16::from_le_bytes([block[at], block[at + 1]]).to_f64();
    let bits = |byte: usize, at: usize, count: usize| f64::from(block[byte] >> at & ((1u8 << count) - 1));
    let signed = |byte: usize| f64::from(block[byte] as i8);
    // Byte j of 16 has weights j and j + 16.
    let nibble = |start: usize| bits(start + i / 32 * 16 + i % 16, i / 16 % 2 * 4, 4);
    let fifth_bit = |start: usize| 16.0 * bits(start + i / 8, i % 8, 1);
    // In the K formats a byte has weights that are 32 apart.
    let two_bits = |start: usize| bits(start + i / 128 * 32 + i % 32, i / 32 % 4 * 2, 2);
    let one_bit = |start: usize| bits(start + i % 32, i / 32, 1);
    let k_nibble = |start: usize| bits(start + i / 64 * 32 + i % 32, i / 32 % 2 * 4, 4);
    let (group, sixteen) = (i / 32, i / 16);
    let six_bits = |which: usize| match group {
        0..4 => bits(4 + 4 * which + group, 0, 6),
        _ => bits(8 + group, 4 * which, 4) + 16.0 * bits(4 * which + group, 6, 2),
    };
    match format {
        F32 => f32::from_le_bytes([block[0], block[1], block[2], block[3]]).into(),
        F16 => half(0),
        BF16 => bf16::from_le_bytes([block[0], block[1]]).to_f64(),
        Q4_0 => half(0) * (nibble(2) - 8.0),
        Q4_1 => half(0) * nibble(4) + half(2),
        Q5_0 => half(0) * (nibble(6) + fifth_bit(2) - 16.0),
        Q5_1 => half(0) * (nibble(8) + fifth_bit(4)) + half(2),
        Q8_0 => half(0) * signed(2 + i),
        Q2_K => half(80) * bits(sixteen, 0, 4) * two_bits(16) - half(82) * bits(sixteen, 4, 4),
        Q3_K => {
            let scale = bits(96 + sixteen % 8, sixteen / 8 * 4, 4)
                + 16.0 * bits(104 + sixteen % 4, sixteen / 4 * 2, 2);
            half(108) * (scale - 32.0) * (two_bits(32) + 4.0 * one_bit(0) - 4.0)
        }
        Q4_K => half(0) * six_bits(0) * k_nibble(16) - half(2) * six_bits(1),
        Q5_K => half(0) * six_bits(0) * (k_nibble(48) + 16.0 * one_bit(16)) - half(2) * six_bits(1),
        Q6_K => {
            let low = bits(i / 128 * 64 + i % 64, i / 64 % 2 * 4, 4);
            half(208) * signed(192 + sixteen) * (low + 16.0 * two_bits(128) - 32.0)
        }
        IQ4_NL => half(0) * f64::from(UNEVEN[nibble(2) as usize]),
        IQ4_XS => {
            let scale = bits(4 + group / 2, group % 2 * 4, 4) + 16.0 * bits(2 + group / 4, group % 4 * 2, 2);
            half(0) * (scale - 32.0) * f64::from(UNEVEN[nibble(8) as usize])
        }
        MXFP4 => {
            let code = nibble(1) as usize;
            2f64.powi(i32::from(block[0]) - 127) * if code < 8 { FP4[code] } else { -FP4[code - 8] }
        }
        _ => unreachable!("{format} is not in FORMATS"),
    }
}

/// The bytes of `count` random weights, whose scales keep them below about 4.
pub fn random(rng: &mut fastrand::Rng, format: WeightFormat, count: usize) -> Vec<u8> {
    let (weights, size, scales) = block(format);
    let largest_code = match format {
        Q6_K | IQ4_XS | Q5_K | Q4_K => 1024.0,
        Q8_0 | IQ4_NL | Q3_K | Q2_K => 64.0,
        _ => 8.0,
    };
    let mut bytes = vec![0; count / weights * size];
    rng.fill(&mut bytes);
    for block in bytes.chunks_mut(size) {
        let mut value = || 2.0 * rng.f32() - 1.0;
        match format {
            F32 => block.copy_from_slice(&value().to_le_bytes()),
            F16 => block.copy_from_slice(&f16::from_f32(value()).to_le_bytes()),
            BF16 => block.copy_from_slice(&bf16::from_f32(value()).to_le_bytes()),
            MXFP4 => block[0] = 123 + block[0] % 4,
            _ => {
                for &at in scales {
                    block[at..at + 2].copy_from_slice(&f16::from_f32(value() / largest_code).to_le_bytes());
                }
            }
        }
    }
    bytes
}
