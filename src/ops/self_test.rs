//! Kernels that lean on optional features prove themselves on a known case before their first use.

use std::sync::OnceLock;

use half::f16;

use super::Elementwise;
use super::matmul::known_product;
use super::op::record_new;
use crate::gpu::{CAN_BLOCK, Call, Launch, Mode, check_can_block};
use crate::{DType, Error, Gpu, Result, Tensor};

const OP: &str = "self_tests";

/// How one optional feature fared on this device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SelfTest {
    /// What was tested, in words.
    pub name: &'static str,
    /// If not, the portable kernels are used in its place.
    pub passed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Feature {
    F16Conversions,
    /// Cooperative matrices with fragments of this dtype. bf16 is narrowed to f16 fragments.
    Matrices(DType),
}

impl Feature {
    const ALL: [Self; 4] = [
        Self::F16Conversions,
        Self::Matrices(DType::F16),
        Self::Matrices(DType::BF16),
        Self::Matrices(DType::F32),
    ];

    fn name(self) -> &'static str {
        match self {
            Self::F16Conversions => "f16 conversions",
            Self::Matrices(DType::F16) => "f16 cooperative matrices",
            Self::Matrices(DType::BF16) => "bf16 on f16 cooperative matrices",
            Self::Matrices(_) => "f32 cooperative matrices",
        }
    }

    fn is_offered(self, call: &Call) -> bool {
        match self {
            Self::F16Conversions => call.profile.f16_conversions,
            Self::Matrices(DType::F16) => call.profile.matrices.is_some_and(|matrices| matrices.f16),
            Self::Matrices(DType::BF16) => {
                call.profile.matrices.is_some_and(|matrices| matrices.f16 && !matrices.f32)
                    && call.profile.storage_bindings >= 5
            }
            Self::Matrices(_) => call.profile.matrices.is_some_and(|matrices| matrices.f32),
        }
    }

    fn verdict(self, gpu: &Gpu) -> &OnceLock<bool> {
        match self {
            Self::F16Conversions => &gpu.verdicts().f16_conversions,
            Self::Matrices(DType::F16) => &gpu.verdicts().f16_matrices,
            Self::Matrices(DType::BF16) => &gpu.verdicts().bf16_matrices,
            Self::Matrices(_) => &gpu.verdicts().f32_matrices,
        }
    }

    /// Whether `call` may use this feature. The first to ask waits for the test, where it can wait.
    pub fn is_proven(self, call: &Call) -> bool {
        let test =
            || call.trusting || (CAN_BLOCK && pollster::block_on(self.test(call.gpu)).unwrap_or(false));
        self.is_offered(call) && self.verdict(call.gpu).get().copied().unwrap_or_else(test)
    }

    /// An error means that the test could not be held, and settles nothing.
    async fn test(self, gpu: &Gpu) -> Result<bool> {
        if let Some(&passed) = self.verdict(gpu).get() {
            return Ok(passed);
        }
        let failure = match self.gives_known_answer(gpu).await {
            Ok(true) => None,
            Ok(false) => Some("the answer was wrong".into()),
            Err(error @ (Error::Compile { .. } | Error::WorkFailed { .. })) => Some(error.to_string()),
            Err(error) => return Err(error),
        };
        if let Some(cause) = &failure {
            log::warn!("{} failed their self-test, so the portable kernels are used: {cause}", self.name());
        }
        Ok(*self.verdict(gpu).get_or_init(|| failure.is_none()))
    }

    async fn gives_known_answer(self, gpu: &Gpu) -> Result<bool> {
        let cases = {
            let mut call = Call::new(gpu, OP, Mode::Run);
            call.trusting = true;
            match self {
                Self::F16Conversions => known_conversions(&call)?,
                Self::Matrices(fragment) => {
                    call.profile.f16_conversions = false;
                    vec![known_product(&call, fragment)?]
                }
            }
        };
        for (result, expected) in cases {
            // Widened on the host, since a cast would cost a pipeline.
            let found = match result.dtype {
                DType::F16 => result.to_vec_async().await?.into_iter().map(f16::to_f32).collect(),
                _ => result.to_vec_async::<f32>().await?,
            };
            let agree = |(found, expected): (&f32, f32)| {
                found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan())
            };
            if !found.iter().zip(expected).all(agree) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Ties, subnormals and overflow, through the device's conversions in both directions.
fn known_conversions(call: &Call) -> Result<Vec<(Tensor, Vec<f32>)>> {
    let edges = [0u16, 1, 2, 0x3ff, 0x400, 0x3c00, 0x3c01, 0x7bfe].map(|bits| {
        let [low, high] = [bits, bits + 1].map(|bits| f16::from_bits(bits).to_f32());
        let tie = (low + high) / 2.0;
        [low, tie.next_down(), tie, tie.next_up()]
    });
    let beyond = [65504.0, 65520f32.next_down(), 65520.0, 1e30, f32::INFINITY, f32::NAN];
    let values: Vec<f32> =
        edges.as_flattened().iter().chain(&beyond).flat_map(|&value| [value, -value]).collect();
    let halves: Vec<f16> = values.iter().map(|&value| f16::from_f32(value)).collect();
    let expected: Vec<f32> = halves.iter().map(|half| half.to_f32()).collect();

    // Small work takes the general kernels, which never use the device's conversions.
    let through = |source: Tensor, dtype| {
        let repeated = source.broadcast_to(&[1024, values.len()])?;
        let result = record_new(&Elementwise::mul(&repeated, 1).dtype(dtype), call)?;
        Ok((result.select(0, 0)?, expected.clone()))
    };
    Ok(vec![
        through(Tensor::from_slice(call.gpu, &values, &[values.len()])?, DType::F16)?,
        through(Tensor::from_slice(call.gpu, &halves, &[halves.len()])?, DType::F32)?,
    ])
}

/// Launches a kernel, with the device's own f16 conversions if it needs them and they are proven.
pub(super) fn launch(call: &Call, launch: &mut Launch) -> Result<()> {
    launch.variant.native_f16 = launch.converts_f16() && Feature::F16Conversions.is_proven(call);
    call.launch(launch)
}

pub(super) async fn run_all(gpu: &Gpu) -> Result<Vec<SelfTest>> {
    let mut tests = Vec::new();
    for feature in Feature::ALL {
        if feature.is_offered(&Call::new(gpu, OP, Mode::Run)) {
            tests.push(SelfTest { name: feature.name(), passed: feature.test(gpu).await? });
        }
    }
    Ok(tests)
}

impl Gpu {
    /// Runs the self-test of each optional feature that this device offers, if it has not yet run.
    /// Ops do this by themselves, at first use.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] and [`Error::DeviceLost`].
    pub fn self_tests(&self) -> Result<Vec<SelfTest>> {
        check_can_block(OP)?;
        pollster::block_on(run_all(self)).map_err(|error| error.renamed(OP))
    }
}
