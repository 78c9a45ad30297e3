use widetile::DType::{self, *};
use widetile::half::{bf16, f16};
use widetile::{Gpu, Tensor};

use crate::support::devices::Profile;
use crate::support::numbers::{DTYPES, Expected, Number};
use crate::support::reals;
use crate::support::reference::Array;
use crate::support::views::View;

/// With the device's own f16 conversions, if they are proven, and with integer code.
fn both_ways(test: impl Fn(&Gpu)) {
    test(Profile::Native.gpu());
    let portable = Profile::Plain.open();
    portable.set_portable_kernels(true);
    test(&portable);
}

fn bits<const SIZE: usize>(tensor: Tensor) -> Vec<[u8; SIZE]> {
    tensor.to_bytes().unwrap().as_chunks().0.to_vec()
}

fn widen(bits: u16, dtype: DType) -> f32 {
    if dtype == F16 { f16::from_bits(bits).to_f32() } else { bf16::from_bits(bits).to_f32() }
}

fn narrow(value: f32, dtype: DType) -> u16 {
    if dtype == F16 { f16::from_f32(value).to_bits() } else { bf16::from_f32(value).to_bits() }
}

#[test]
fn every_half_precision_pattern_survives() {
    let all: Vec<u16> = (0..=u16::MAX).collect();
    both_ways(|gpu| {
        for dtype in [F16, BF16] {
            let tensor = Tensor::from_bytes(gpu, bytemuck::cast_slice(&all), &[all.len()], dtype).unwrap();
            assert_eq!(tensor.copy().unwrap().to_bytes().unwrap(), bytemuck::cast_slice::<_, u8>(&all));
            let wide = tensor.cast(F32).unwrap();
            let back = bits(wide.cast(dtype).unwrap()).into_iter().map(u16::from_le_bytes);
            for ((&pattern, wide), back) in all.iter().zip(wide.to_vec::<f32>().unwrap()).zip(back) {
                let expected = widen(pattern, dtype);
                assert!(
                    wide.to_bits() == expected.to_bits() || (wide.is_nan() && expected.is_nan()),
                    "{pattern:#x}"
                );
                // A conversion makes a signalling NaN quiet, and keeps the rest of it.
                assert_eq!(back, if expected.is_nan() { narrow(expected, dtype) } else { pattern });
            }
        }
    });
}

#[test]
fn f32_rounds_as_the_half_crate_does_at_every_boundary() {
    both_ways(|gpu| {
        for dtype in [F16, BF16] {
            let ties = (0..u16::MAX)
                .map(|low| (f64::from(widen(low, dtype)) + f64::from(widen(low + 1, dtype))) / 2.0);
            let beyond =
                [65520.0, f32::from_bits(0x7f7f_8000), f32::MAX, 0.0, f32::from_bits(0x7f80_0001), f32::NAN];
            let centres = ties.map(|tie| tie as f32).chain(beyond).chain(beyond.map(|value| -value));
            let values: Vec<f32> = centres.flat_map(|tie| [tie.next_down(), tie, tie.next_up()]).collect();
            let tensor = Tensor::from_slice(gpu, &values, &[values.len()]).unwrap();
            // Short pieces take the general kernel.
            let pieces = (0..values.len())
                .step_by(50_000)
                .map(|start| tensor.narrow(0, start, 50_000.min(values.len() - start)));
            let general = pieces.flat_map(|piece| bits(piece.unwrap().cast(dtype).unwrap())).collect();
            for found in [bits(tensor.cast(dtype).unwrap()), general] {
                for (&value, found) in values.iter().zip(found) {
                    assert_eq!(u16::from_le_bytes(found), narrow(value, dtype), "{value:e} as {dtype}");
                }
            }
        }
    });
}

#[test]
fn every_pair_of_dtypes_casts_at_every_limit() {
    let near_powers = (0..=64).flat_map(|power| [-1, 0, 1].map(|step| (1i128 << power) + step));
    let wholes =
        near_powers.flat_map(|value| [value, -value]).chain([(1 << 60) + (1 << 36) + 1]).map(Number::Whole);
    let reals =
        [0.5, -0.9, 1.5, -0.0, 1e-40, 255.9, -128.9, 1e30, -1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let values: Vec<_> = wholes.chain(reals.map(Number::Real)).collect();
    for from in DTYPES {
        let array = Array::from_fn(&[values.len()], from, |index| values[index]);
        let tensor = View::inset(1, 0).place(Profile::Plain.gpu(), &array).tensor;
        for to in DTYPES {
            let expected: Vec<_> =
                array.values.iter().map(|value| Expected::exactly(value.cast(to))).collect();
            Array::of(&tensor.cast(to).unwrap()).assert_is(&expected);
        }
    }
}

#[test]
fn any_byte_but_zero_is_true() {
    let flags = Tensor::from_bytes(Profile::Native.gpu(), &[0, 1, 2, 255], &[4], Bool).unwrap();
    assert_eq!(flags.to_vec::<bool>().unwrap(), [false, true, true, true]);
    assert_eq!(flags.cumsum(0).unwrap().to_vec::<i64>().unwrap(), [0, 1, 2, 3]);
}

#[test]
fn a_scalar_beside_a_tie_rounds_to_the_nearer_side() {
    let gpu = Profile::Native.gpu();
    for (dtype, step) in [(F16, 2f64.powi(-10)), (BF16, 2f64.powi(-7))] {
        for (low, sign) in [(1.0, 1.0), (1.0 + step, 1.0), (1.0, -1.0)] {
            let tie = low + step / 2.0;
            let cases =
                [(tie.next_down(), low), (tie.next_up(), low + step), (tie + 2f64.powi(-23), low + step)];
            for (value, nearest) in cases {
                assert_eq!(reals(&Tensor::full(gpu, &[1], sign * value, dtype).unwrap()), [sign * nearest]);
            }
        }
    }
    let range = Tensor::arange(gpu, 2_105_343, 2_200_000, 1, BF16).unwrap();
    assert_eq!(reals(&range)[..3], [2_097_152.0, 2_097_152.0, 2_113_536.0]);
}

#[test]
fn no_element_of_a_range_reaches_its_end() {
    let gpu = Profile::Native.gpu();
    let range = |start: f32, end: f32, step: f32| {
        Tensor::arange(gpu, start, end, step, F32).unwrap().to_vec::<f32>().unwrap()
    };
    assert_eq!(range(0.0, 0.3, 0.1), [0.0, 0.1, 0.2]);
    assert_eq!(range(0.0, -0.3, -0.1), [0.0, -0.1, -0.2]);
    assert_eq!(Tensor::arange(gpu, 1, 1.3, 0.1, F32).unwrap().to_vec::<f32>().unwrap(), [1.0, 1.1, 1.2]);
    // f16 rounds 4095 to 4096.
    assert_eq!(reals(&Tensor::arange(gpu, 4092, 4096, 1, F16).unwrap()), [4092.0, 4092.0, 4094.0]);
    assert_eq!(reals(&Tensor::arange(gpu, 0, 2.5, 1, I32).unwrap()), [0.0, 1.0, 2.0]);
}
