//! `bitcast`, `count_ones` and `view_dtype`.

use widetile::DType::*;
use widetile::ops::Formulas;
use widetile::{Expr, Tensor};

use crate::support::devices::{Profile, gpus};
use crate::support::numbers::DTYPES;
use crate::support::{assert_refused, counting, tensor};

fn random_bytes(len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    Vec::from_iter((0..len).map(|_| if random.u32(..4) == 0 { 0xff } else { random.u8(..) }))
}

#[test]
fn a_bitcast_keeps_every_bit_of_a_nan_or_a_subnormal() {
    let (gpu, bytes) = (Profile::Native.gpu(), random_bytes(1 << 18));
    for (float, integer) in [(F32, I32), (F16, U16), (BF16, I16)] {
        for len in [64, bytes.len()] {
            let (bytes, shape) = (&bytes[..len], [len / float.size()]);
            let [floats, integers] =
                [float, integer].map(|dtype| Tensor::from_bytes(gpu, bytes, &shape, dtype).unwrap());
            let made = [
                floats.bitcast(integer),
                integers.bitcast(float),
                (floats.expr().bitcast(integer) | 0).run(),
                (integers.expr() | 0).bitcast(float).run(),
            ];
            let made = made.map(Result::unwrap);
            let gathered = floats.at([Tensor::arange(gpu, 0, shape[0], 1, I32).unwrap()]).bitcast(integer);
            let together = Formulas::new([gathered, integers.expr().bitcast(float)]).run().unwrap();
            assert!(together.iter().all(|made| made.to_bytes().unwrap() == bytes), "{float}");
            assert_eq!(made.each_ref().map(Tensor::dtype), [integer, float, integer, float]);
            assert!(made.iter().all(|made| made.to_bytes().unwrap() == bytes), "{float}");
        }
    }
}

#[test]
fn a_bitcast_takes_the_value_as_its_dtype_holds_it() {
    let gpu = Profile::Plain.gpu();
    let found = |formula: Expr| formula.cast(I64).run().unwrap().item::<i64>().unwrap();
    assert_eq!(found((tensor(gpu, &[2048], &[], F16).expr() + 1).bitcast(U16)), 0x6800);
    assert_eq!(found((tensor(gpu, &[200], &[], U8).expr() * 2).bitcast(I8)), -112);
    assert_eq!(found((tensor(gpu, &[0], &[], I64).expr() - 1).bitcast(U64) >> 60), 15);
    assert_eq!(found((tensor(gpu, &[0x7f00], &[], U32).expr() << 16 | 0x80_0001).bitcast(F32).is_nan()), 1);
    assert_eq!(found((tensor(gpu, &[0x3e00], &[], U16).expr() + 0).bitcast(F16) * 2), 3);
    let x = counting(gpu, &[2]);
    assert_refused!(x.bitcast(U8), DTypeSize, "bitcast: f32 has 32 bits and u8 has 8");
    assert_refused!(x.expr().bitcast(I64).run(), DTypeSize, "bitcast: ");
}

#[test]
fn ones_are_counted_at_the_dtypes_width() {
    let (gpu, bytes) = (Profile::Native.gpu(), random_bytes(4096));
    for dtype in DTYPES.into_iter().filter(|dtype| !dtype.is_float() && *dtype != Bool) {
        let x = Tensor::from_bytes(gpu, &bytes, &[bytes.len() / dtype.size()], dtype).unwrap();
        let ones = Vec::from_iter(
            bytes.chunks(dtype.size()).map(|own| own.iter().map(|byte| byte.count_ones() as u8).sum::<u8>()),
        );
        assert_eq!(x.count_ones().unwrap().to_vec::<u8>().unwrap(), ones, "{dtype}");
        let zeros = (!x.expr()).count_ones().run().unwrap().to_vec::<u8>().unwrap();
        assert!(
            zeros.iter().zip(&ones).all(|(zeros, ones)| usize::from(zeros + ones) == 8 * dtype.size()),
            "{dtype}"
        );
    }
    let mask = Tensor::from_bytes(gpu, &[0, 1, 7], &[3], Bool).unwrap();
    assert_eq!(mask.count_ones().unwrap().to_vec::<u8>().unwrap(), [0, 1, 1]);
    assert_refused!(counting(gpu, &[2]).count_ones(), UnsupportedDType, "count_ones", "f32");
}

#[test]
fn a_view_of_another_dtype_shares_its_bytes() {
    for gpu in gpus() {
        let bytes = random_bytes(5 * 30_000);
        let raw = Tensor::from_bytes(gpu, &bytes, &[5, 30_000], U8).unwrap();
        let part = raw.narrow(1, 16, 29_968).unwrap().flip(0).unwrap();
        let expected = Vec::from_iter(bytes.chunks(30_000).rev().flat_map(|row| &row[16..29_984]).copied());
        for dtype in [I8, F16, F32, U64] {
            let view = part.view_dtype(dtype).unwrap();
            assert_eq!((view.shape(), view.dtype()), (&[5, 29_968 / dtype.size()][..], dtype));
            assert!(
                view.to_bytes().unwrap() == expected
                    && view.view_dtype(U16).unwrap().to_bytes().unwrap() == expected
            );
        }
        // The low bytes are read before the words that hold them are written.
        let words = raw.view_dtype(U32).unwrap();
        raw.narrow(1, 0, 7500).unwrap().expr().run_into(&words).unwrap();
        let widened = bytes.chunks(30_000).flat_map(|row| &row[..7500]).flat_map(|&byte| [byte, 0, 0, 0]);
        assert!(raw.to_bytes().unwrap().into_iter().eq(widened));
    }
}

#[test]
fn views_that_numpy_refuses_and_those_that_are_misaligned() {
    let x = Tensor::zeros(Profile::Native.gpu(), &[4, 6], U16).unwrap();
    assert_eq!(x.t().unwrap().view_dtype(F16).unwrap().strides(), [1, 6]);
    assert_eq!(x.narrow(1, 1, 1).unwrap().view_dtype(U8).unwrap().strides(), [12, 1]);
    assert_eq!(x.narrow(0, 0, 0).unwrap().view_dtype(U32).unwrap().shape(), [0, 3]);
    assert_refused!(x.t().unwrap().view_dtype(U8), NeedsCopy, "view_dtype");
    assert_refused!(x.view_dtype(U64), ShapeMismatch, "whole number", "[4, 6]");
    assert_refused!(x.select(0, 0).unwrap().select(0, 0).unwrap().view_dtype(U8), ShapeMismatch, "last axis");
    assert_refused!(x.narrow(1, 1, 2).unwrap().view_dtype(U32), Misaligned, "multiple of 4 bytes");
    assert_refused!(x.narrow(1, 0, 4).unwrap().view_dtype(U64), Misaligned, "copy()");
}
