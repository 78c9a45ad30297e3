//! The expected text is what NumPy prints for the same arrays.

use widetile::DType::*;
use widetile::Tensor;

use crate::support::devices::Profile;
use crate::support::{counting, tensor};

#[test]
fn small_tensors() {
    let text = |values: &[f64], shape: &[usize], dtype| {
        tensor(Profile::Native.gpu(), values, shape, dtype).to_string()
    };
    assert_eq!(text(&[1.0, -20.0, 3.0, 4.0], &[2, 1, 2], I8), "[[[  1 -20]]\n\n [[  3   4]]]");
    assert_eq!(text(&[1.0, 0.0], &[2], Bool), "[ True False]");
    assert_eq!(text(&[0.1, -2.5, f64::NAN], &[3], F32), "[ 0.1 -2.5  nan]");
    assert_eq!(text(&[0.1, 10.25], &[2], F16), "[ 0.1  10.25]");
    assert_eq!(text(&[1e-5, 1.5], &[2], F32), "[1.0e-05 1.5e+00]");
    assert_eq!(text(&[3.0], &[], F32), "3.0");
    assert_eq!(text(&[], &[2, 0], F32), "[]");
}

#[test]
fn only_the_corners_of_a_large_tensor_are_fetched() {
    let gpu = Profile::Native.gpu();
    assert_eq!(
        Tensor::arange(gpu, 0, 1001, 1, I32).unwrap().to_string(),
        "[   0    1    2 ...  998  999 1000]"
    );
    let petabytes = counting(gpu, &[2, 1]).broadcast_to(&[2, 1 << 50]).unwrap();
    assert_eq!(petabytes.to_string(), "[[0. 0. 0. ... 0. 0. 0.]\n [1. 1. 1. ... 1. 1. 1.]]");
}
