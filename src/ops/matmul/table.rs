//! Which of a device's tiles each kernel can use.

use crate::DType;
use crate::device::speeds::{Row, Speeds, Tile, WIDE_REGISTERS};
use crate::device::{Class, Feature, Matrices, Profile};

/// Which kernel multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unit {
    Registers,
    /// Cooperative matrices with fragments of this dtype.
    Matrices(DType),
    /// bf16 on f16 fragments, scaled by a pass of its own. That pays where each value is used often.
    ScaledMatrices,
    /// bf16 on f16 fragments, scaled by the kernel as it stages each step.
    NarrowingMatrices,
    /// f32 as two f16 each, made by the pass that scales bf16. A tile's K counts both halves.
    SplitMatrices,
}

/// A kernel, its tile, and the most slices that K is split into.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub unit: Unit,
    pub tile: Tile,
    pub slices: u64,
}

impl Unit {
    pub const ALL: [Self; 6] = [
        Self::Registers,
        Self::Matrices(DType::F16),
        Self::Matrices(DType::F32),
        Self::ScaledMatrices,
        Self::NarrowingMatrices,
        Self::SplitMatrices,
    ];

    /// What must pass its self-test before the unit is used.
    pub fn feature(self) -> Option<Feature> {
        match self {
            Self::Registers => None,
            Self::Matrices(fragment) => Some(Feature::Matrices(fragment)),
            Self::ScaledMatrices => Some(Feature::ScaledMatrices),
            Self::NarrowingMatrices => Some(Feature::Matrices(DType::BF16)),
            Self::SplitMatrices => Some(Feature::SplitMatrices),
        }
    }

    /// Whether the operands are scaled to fit f16 matrices.
    pub fn is_scaled(self) -> bool {
        !matches!(self, Self::Registers | Self::Matrices(_))
    }

    /// The unit whose list of tiles it takes from.
    pub fn list(self) -> Self {
        if self.is_scaled() { Self::Matrices(DType::F16) } else { self }
    }

    pub fn rows(self, speeds: &Speeds) -> &[Row] {
        match self {
            Self::Registers => &speeds.registers,
            Self::Matrices(DType::F32) => &speeds.f32_matrices,
            _ => &speeds.f16_matrices,
        }
    }

    pub fn rows_mut(self, speeds: &mut Speeds) -> &mut Vec<Row> {
        match self {
            Self::Registers => speeds.registers.to_mut(),
            Self::Matrices(DType::F32) => speeds.f32_matrices.to_mut(),
            _ => speeds.f16_matrices.to_mut(),
        }
    }

    /// Whether the kernel can take `tile`, and the device has room for it.
    pub fn takes(self, tile: &Tile, profile: &Profile, accumulator: DType) -> bool {
        let ([m, n, k], [subtile_m, subtile_n]) = (tile.size, tile.subtile);
        // Other sides do not divide among the threads of the fallback.
        let has_fallback = m.is_power_of_two() && n.is_power_of_two();
        let suits = match self {
            Self::Registers | Self::Matrices(_) => true,
            Self::ScaledMatrices => has_fallback,
            // It keeps two sums for each result.
            Self::SplitMatrices => {
                let takes_both_halves = profile.matrices.is_some_and(|matrices| k % (2 * matrices.side) == 0);
                has_fallback && takes_both_halves && tile.subtile != [64, 64]
            }
            // Two subgroups are too few for the work of narrowing, and the largest warp tiles leave it no registers.
            Self::NarrowingMatrices => {
                has_fallback && tile.stages == 1 && tile.subtiles() >= 4 && tile.subtile != [64, 64]
            }
        };
        let bytes = match (self, profile.matrices) {
            (Self::Registers, _) => tile.stages * k * (m + n + 8) * accumulator.size() as u32,
            (_, Some(Matrices { side, .. }))
                if [subtile_m, subtile_n, k].iter().all(|len| len % side == 0) =>
            {
                let element = if self == Self::Matrices(DType::F32) { 4 } else { 2 };
                let staged = tile.stages * element * ((m + n) * k + 8 * (m.max(k) + n.max(k)));
                staged + tile.subtiles() * side * side * 4
            }
            _ => return false,
        };
        suits && bytes <= profile.workgroup_bytes
    }
}

/// The rows that `unit` can use on this device.
pub(super) fn rows(profile: &Profile, unit: Unit, accumulator: DType) -> impl Iterator<Item = Row> {
    let suits = move |row: &Row| unit.takes(&row.tile, profile, accumulator);
    let rows = match &profile.tuned {
        _ if accumulator == DType::U64 && profile.class != Class::Software => WIDE_REGISTERS,
        // It may have been tuned with other features or higher limits than the device was opened with.
        Some(tuned) if accumulator != DType::U64 && unit.rows(tuned).iter().any(suits) => unit.rows(tuned),
        _ => unit.rows(profile.class.speeds()),
    };
    rows.iter().copied().filter(suits)
}

pub(crate) fn tiles(profile: &Profile, unit: Unit, accumulator: DType) -> impl Iterator<Item = Tile> {
    rows(profile, unit, accumulator).map(|row| row.tile)
}
