//! Kernels that lean on optional features prove themselves on a known case before their first use.

use half::f16;

use super::known_attention::{known_attention, tolerance};
use super::known_conversions::known_conversions;
use super::known_product::known_product;
use crate::device::{CAN_BLOCK, Feature, Known, Profile, check_can_block};
use crate::kernel::Recorder;
use crate::{DType, Element, Error, Gpu, Result, Tensor};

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

/// Waits for the test of `feature`, and says whether it may be used.
pub(crate) fn self_test(gpu: &Gpu, feature: Feature) -> bool {
    let _paused = gpu.engine.pause_recording();
    pollster::block_on(test(gpu, feature)).unwrap_or(false)
}

/// Whether `feature` passes. An error means that the test could not be run, and records no verdict.
async fn test(gpu: &Gpu, feature: Feature) -> Result<bool> {
    let verdict = gpu.engine.verdicts.of(feature);
    if let Some(&passed) = verdict.get() {
        return Ok(passed);
    }
    let failure = match gives_known_answer(gpu, feature).await {
        Ok(true) => None,
        Ok(false) => Some("the answer was wrong".into()),
        Err(error @ (Error::Compile { .. } | Error::WorkFailed { .. })) => Some(error.to_string()),
        Err(error) => return Err(error),
    };
    if let Some(cause) = &failure {
        log::warn!("{} failed their self-test, so the portable kernels are used: {cause}", feature.name());
    }
    Ok(*verdict.get_or_init(|| failure.is_none()))
}

async fn gives_known_answer(gpu: &Gpu, feature: Feature) -> Result<bool> {
    let profile = Profile { f16_conversions: feature == Feature::F16Conversions, ..gpu.engine.profile() };
    let recorder = || Recorder::new(OP, profile.clone(), Known::default());
    let (cases, tolerance) = match feature {
        Feature::F16Conversions => (known_conversions(gpu, recorder)?, 0.0),
        Feature::Attention(fragment) => {
            (vec![known_attention(gpu, recorder(), fragment)?], tolerance(fragment))
        }
        _ => (vec![known_product(gpu, recorder(), feature)?], 0.0),
    };
    for (result, expected) in cases {
        // Widened on the host, since a cast would cost a pipeline.
        let found = match result.dtype {
            DType::F16 => read(&result).await?.into_iter().map(f16::to_f32).collect(),
            _ => read::<f32>(&result).await?,
        };
        let agree = |(found, expected): (&f32, f32)| {
            found.to_bits() == expected.to_bits()
                || (found - expected).abs() < tolerance
                || (found.is_nan() && expected.is_nan())
        };
        if !found.iter().zip(expected).all(agree) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Blocks where the target allows, since the helper thread that does async waits may itself be waiting for this test.
async fn read<T: Element>(result: &Tensor) -> Result<Vec<T>> {
    if CAN_BLOCK { result.to_vec() } else { result.to_vec_async().await }
}

pub(super) async fn run_all(gpu: &Gpu) -> Result<Vec<SelfTest>> {
    let mut tests = Vec::new();
    for feature in Feature::ALL.into_iter().filter(|feature| feature.is_offered(&gpu.engine.profile())) {
        tests.push(SelfTest { name: feature.name(), passed: test(gpu, feature).await? });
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
        let _paused = self.engine.pause_recording();
        pollster::block_on(run_all(self)).map_err(|error| error.renamed(OP))
    }
}
