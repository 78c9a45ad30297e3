//! The tiles that tuning may choose among. Stored tunings name them, so none may ever be taken away.

use crate::DType;
use crate::device::speeds::{APPLE, DISCRETE, Speeds, Tile};
use crate::device::{Feature, Profile};
use crate::ops::matmul::Unit;

/// The kernels that have a list of their own.
pub(super) const UNITS: [Unit; 3] = [Unit::Registers, Unit::Matrices(DType::F16), Unit::Matrices(DType::F32)];

// The candidates that no class of device has built in.
const OTHER_REGISTERS: &[Tile] = &[
    Tile::new([128, 128, 16], [8, 8], [1, 1]),
    Tile::new([64, 64, 16], [8, 8], [1, 1]),
    Tile::new([64, 64, 16], [4, 4], [1, 1]),
    Tile::new([64, 64, 8], [8, 4], [2, 1]),
    Tile::new([64, 32, 32], [4, 4], [1, 1]),
    Tile::new([32, 32, 8], [4, 4], [1, 1]),
];
// All but the last two are shapes that MLX, ggml or metal-flash-attention take on some Apple GPU.
const OTHER_MATRICES: &[Tile] = &[
    Tile::new([64, 64, 16], [64, 32], [1, 1]),
    Tile::new([32, 64, 16], [32, 32], [1, 1]),
    Tile::new([64, 32, 32], [32, 16], [1, 1]),
    Tile::new([32, 64, 32], [16, 32], [1, 1]),
    Tile::new([48, 48, 24], [24, 24], [1, 1]),
    Tile::new([48, 48, 32], [24, 24], [1, 1]),
    Tile::new([32, 32, 32], [16, 16], [1, 1]),
    Tile::new([32, 32, 8], [32, 32], [1, 1]),
    Tile::new([64, 64, 32], [32, 16], [1, 1]),
    Tile::new([64, 64, 16], [32, 32], [1, 2]),
    Tile::new([128, 64, 16], [32, 32], [1, 1]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Candidate {
    pub unit: Unit,
    pub tile: Tile,
}

impl Candidate {
    /// The dtype of the products that measure it.
    pub fn dtype(&self) -> DType {
        if let Unit::Matrices(fragment) = self.unit { fragment } else { DType::F32 }
    }
}

/// Every tile of `unit`, some more than once.
pub(super) fn built_in(unit: Unit) -> impl Iterator<Item = Tile> {
    let others = if unit == Unit::Registers { OTHER_REGISTERS } else { OTHER_MATRICES };
    [&DISCRETE, &APPLE].into_iter().flat_map(move |speeds| listed(unit, speeds)).chain(others.iter().copied())
}

fn listed(unit: Unit, speeds: &Speeds) -> impl Iterator<Item = Tile> {
    unit.rows(speeds).iter().map(|row| row.tile)
}

/// The candidates that the device offers and has room for. Time may run out, so the units are interleaved, and each
/// starts with the tiles that it has without tuning.
pub(crate) fn candidates(profile: &Profile) -> Vec<Candidate> {
    let mut ranked: Vec<(usize, Candidate)> = Vec::new();
    for unit in UNITS {
        if matches!(unit, Unit::Matrices(fragment) if !Feature::Matrices(fragment).is_offered(profile)) {
            continue;
        }
        let first = ranked.len();
        for tile in listed(unit, profile.class.speeds()).chain(built_in(unit)) {
            let candidate = Candidate { unit, tile };
            if unit.takes(&tile, profile, DType::F32) && ranked.iter().all(|&(_, seen)| seen != candidate) {
                ranked.push((ranked.len() - first, candidate));
            }
        }
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}
