//! Devices, references and views for the tests.

pub mod attention;
#[cfg_attr(target_family = "wasm", path = "../../browser/src/devices.rs")]
pub mod devices;
pub mod draw;
#[path = "../../../examples/doctor/reference.rs"]
pub mod functions;
#[path = "../../../examples/doctor/ggml.rs"]
pub mod ggml;
pub mod indexing;
pub mod lines;
pub mod numbers;
#[path = "../../../examples/tour/pattern.rs"]
pub mod pattern;
pub mod philox;
pub mod reference;
pub mod views;
pub mod windows;

use approx::assert_relative_eq;
use widetile::{DType, Gpu, Result, Tensor};

use self::numbers::Number;
use self::reference::Array;
use self::views::View;

/// A row-major tensor of these values, each cast to `dtype` on the host.
pub fn tensor<T: Into<f64> + Copy>(gpu: &Gpu, values: &[T], shape: &[usize], dtype: DType) -> Tensor {
    let array = Array::from_fn(shape, dtype, |index| Number::Real(values[index].into()));
    View::inset(shape.len(), 0).place(gpu, &array).tensor
}

pub fn counting(gpu: &Gpu, shape: &[usize]) -> Tensor {
    let values: Vec<u32> = (0..shape.iter().product::<usize>() as u32).collect();
    tensor(gpu, &values, shape, DType::F32)
}

/// A tensor's values, whatever its dtype.
pub fn reals(tensor: &Tensor) -> Vec<f64> {
    Array::of(tensor).values.into_iter().map(Number::real).collect()
}

/// Asserts that each value is within `share` of the expected one, or is the same infinity, or NaN with it.
#[track_caller]
pub fn assert_near(tensor: &Tensor, expected: &[f64], share: f64) {
    let found = reals(tensor);
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected).filter(|(a, b)| !(a.is_nan() && b.is_nan())) {
        assert_relative_eq!(found, expected, epsilon = 0.0, max_relative = share);
    }
}

/// The names of the kernels that a call would use.
pub fn kernels(explanation: Result<widetile::ops::Explanation>) -> Vec<String> {
    explanation.unwrap().kernels.into_iter().map(|kernel| kernel.name).collect()
}

/// How many dispatches a call would take.
pub fn dispatches(explanation: Result<widetile::ops::Explanation>) -> u64 {
    explanation.unwrap().kernels.iter().map(|kernel| kernel.dispatches).sum()
}

/// Whether a product of these dtypes has cooperative matrices that passed their self-test on `gpu`.
pub fn has_matrices(gpu: &Gpu, dtypes: [DType; 2]) -> bool {
    // A browser has none, and refuses this call.
    let passed = |name| gpu.self_tests().into_iter().flatten().any(|test| test.name == name && test.passed);
    dtypes.iter().all(|dtype| dtype.is_float())
        && (passed("f32 cooperative matrices")
            || (dtypes == [DType::F16; 2] && passed("f16 cooperative matrices")))
}

/// Register tiles are only for operands that have no matrices, or that repeat.
#[track_caller]
pub fn assert_matrices_are_not_passed_over(operands: [&Tensor; 2], used: &[String]) {
    let repeats = |tensor: &&Tensor| tensor.strides().contains(&0);
    if !operands.iter().any(repeats) && has_matrices(operands[0].gpu(), operands.map(Tensor::dtype)) {
        assert!(!used.contains(&"matmul/tiled".into()), "{operands:?} take {used:?}");
    }
}

/// Asserts that a call fails with this variant, and with a message that has each of these parts.
macro_rules! assert_refused {
    ($call:expr, $variant:ident $(, $part:expr)*) => {{
        let error = $call.map(drop).expect_err(stringify!($call));
        assert!(matches!(error, widetile::Error::$variant { .. }), "{error:?}");
        $(assert!(error.to_string().contains($part), "{error}");)*
    }};
}
pub(crate) use assert_refused;
