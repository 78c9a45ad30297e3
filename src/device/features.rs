//! The optional features that must prove themselves before their first use, and what is known of each.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::profile::Profile;
use super::thresholds::attention::matrix_tiles;
use crate::DType;

/// The storage bindings that a device needs for a matmul whose operands are scaled into f16's range.
const SCALED_MATMUL_BINDINGS: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    F16Conversions,
    /// Cooperative matrices with fragments of this dtype. bf16 is narrowed to f16 fragments.
    Matrices(DType),
    /// bf16 on f16 fragments, after a pass that scales it.
    ScaledMatrices,
    /// f32 as two halves on f16 fragments, which also adds and scales matrices.
    SplitMatrices,
    /// Attention on fragments of this dtype, which also needs barriers within a subgroup.
    Attention(DType),
}

impl Feature {
    pub const ALL: [Self; 8] = [
        Self::F16Conversions,
        Self::Matrices(DType::F16),
        Self::Matrices(DType::BF16),
        Self::Matrices(DType::F32),
        Self::ScaledMatrices,
        Self::SplitMatrices,
        Self::Attention(DType::F16),
        Self::Attention(DType::F32),
    ];

    fn index(self) -> usize {
        match self {
            Self::F16Conversions => 0,
            Self::Matrices(DType::F16) => 1,
            Self::Matrices(DType::BF16) => 2,
            Self::Matrices(_) => 3,
            Self::ScaledMatrices => 4,
            Self::SplitMatrices => 5,
            Self::Attention(DType::F16) => 6,
            Self::Attention(_) => 7,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::F16Conversions => "f16 conversions",
            Self::Matrices(DType::F16) => "f16 cooperative matrices",
            Self::Matrices(DType::BF16) => "bf16 on f16 cooperative matrices",
            Self::Matrices(_) => "f32 cooperative matrices",
            Self::ScaledMatrices => "rescaled bf16 on f16 cooperative matrices",
            Self::SplitMatrices => "split f32 on f16 cooperative matrices",
            Self::Attention(DType::F16) => "attention on f16 cooperative matrices",
            Self::Attention(_) => "attention on f32 cooperative matrices",
        }
    }

    pub fn is_offered(self, profile: &Profile) -> bool {
        match self {
            Self::F16Conversions => profile.f16_conversions,
            Self::Matrices(DType::F16) => profile.matrices.is_some_and(|matrices| matrices.f16),
            Self::Matrices(DType::BF16) | Self::ScaledMatrices | Self::SplitMatrices => {
                profile.matrices.is_some_and(|matrices| matrices.f16 && !matrices.f32)
                    && profile.storage_bindings >= SCALED_MATMUL_BINDINGS
            }
            Self::Matrices(_) => profile.matrices.is_some_and(|matrices| matrices.f32),
            Self::Attention(fragment) => {
                profile.subgroup_barriers
                    && Self::Matrices(fragment).is_offered(profile)
                    && profile.matrices.is_some_and(|matrices| !matrix_tiles(matrices).is_empty())
            }
        }
    }
}

/// For each feature, whether it may be used, or `None` while that is not known.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Known([Option<bool>; Feature::ALL.len()]);

impl Known {
    pub fn get(&self, feature: Feature) -> Option<bool> {
        self.0[feature.index()]
    }

    pub fn set(&mut self, feature: Feature, is_usable: bool) {
        self.0[feature.index()] = Some(is_usable);
    }

    pub fn rule_out_matrices(&mut self) {
        let matrices = Feature::ALL.into_iter().filter(|&feature| feature != Feature::F16Conversions);
        matrices.for_each(|feature| self.set(feature, false));
    }

    pub fn rule_out_untested(&mut self) {
        self.0 = self.0.map(|known| known.or(Some(false)));
    }
}

/// The outcomes of one device's self-tests.
#[derive(Default)]
pub(crate) struct Verdicts {
    passed: [OnceLock<bool>; Feature::ALL.len()],
    /// Set when a cooperative kernel fails to build, even though its self-test passed.
    matrices_failed_to_build: AtomicBool,
}

impl Verdicts {
    pub fn of(&self, feature: Feature) -> &OnceLock<bool> {
        &self.passed[feature.index()]
    }

    pub fn give_up_matrices(&self) {
        self.matrices_failed_to_build.store(true, Ordering::Relaxed);
    }

    pub fn known(&self) -> Known {
        let mut known = Known(self.passed.each_ref().map(|passed| passed.get().copied()));
        if self.matrices_failed_to_build.load(Ordering::Relaxed) {
            known.rule_out_matrices();
        }
        known
    }
}
