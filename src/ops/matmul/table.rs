//! The tiles for each class of device, and how fast each is. Nothing is timed at run time.
//!
//! `cargo bench --features unstable-tuning --bench tiles` measures every row on the device at hand.

use crate::DType;
use crate::device::{Class, Profile};

/// What one workgroup computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tile {
    /// M, N and the step along K.
    pub size: [u32; 3],
    /// The M and N of one thread, or of one subgroup with cooperative matrices.
    pub share: [u32; 2],
    /// How many steps workgroup memory holds.
    pub stages: u32,
    /// How many steps' reads are in flight. Small tiles need several to keep memory busy.
    pub ahead: u32,
}

/// A tile, and its speed on one core.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub tile: Tile,
    /// How many of these workgroups the core holds.
    pub resident: u16,
    /// Multiply-adds a nanosecond with that many, and with one alone.
    pub rates: [u16; 2],
    /// The terms of K that take as long as starting a workgroup and storing its results.
    pub setup: u16,
}

const fn row(size: [u32; 3], share: [u32; 2], [stages, ahead]: [u32; 2], speed: [u16; 4]) -> Row {
    let [resident, busy, alone, setup] = speed;
    Row { tile: Tile { size, share, stages, ahead }, resident, rates: [busy, alone], setup }
}

// Size, share, [stages, ahead], [resident, rate when busy, rate alone, setup].
// Fitted to 66 shapes on an H200, where the workgroups on one core share 48 KiB of workgroup memory.
const DISCRETE_REGISTERS: &[Row] = &[
    row([128, 128, 32], [8, 8], [1, 1], [1, 173, 173, 26]),
    row([64, 128, 16], [8, 8], [1, 1], [3, 162, 132, 18]),
    row([128, 64, 16], [8, 8], [1, 1], [3, 161, 134, 18]),
    row([64, 64, 16], [8, 4], [1, 1], [4, 153, 103, 12]),
    row([32, 128, 16], [8, 4], [2, 1], [2, 132, 90, 20]),
    row([128, 32, 16], [8, 4], [2, 1], [2, 125, 87, 18]),
    row([16, 128, 16], [4, 4], [2, 1], [2, 86, 53, 17]),
    row([32, 32, 16], [4, 4], [2, 1], [5, 99, 40, 19]),
];
const DISCRETE_MATRICES: &[Row] = &[
    row([128, 128, 32], [64, 64], [1, 1], [2, 1212, 820, 177]),
    row([128, 128, 64], [64, 32], [1, 1], [1, 1106, 1106, 214]),
    row([128, 64, 64], [32, 32], [1, 2], [1, 792, 792, 240]),
    row([64, 128, 32], [32, 64], [1, 2], [2, 882, 636, 170]),
    row([64, 64, 64], [32, 32], [1, 2], [2, 782, 598, 221]),
    row([64, 64, 32], [32, 32], [1, 2], [3, 693, 423, 129]),
    row([128, 32, 32], [32, 32], [1, 2], [2, 540, 360, 142]),
    row([32, 128, 32], [32, 32], [1, 2], [3, 620, 360, 174]),
    row([32, 32, 128], [16, 16], [1, 2], [2, 376, 318, 392]),
    row([16, 32, 128], [16, 16], [1, 3], [3, 300, 190, 900]),
    row([32, 32, 64], [16, 16], [1, 2], [3, 356, 229, 168]),
];
// The other classes' rows have not been timed.
const SMALL_REGISTERS: &[Row] =
    &[row([64, 64, 16], [8, 4], [1, 1], [3, 70, 45, 16]), row([32, 32, 16], [4, 4], [1, 1], [6, 50, 20, 16])];
const APPLE_MATRICES: &[Row] = &[
    row([64, 64, 16], [32, 32], [1, 1], [3, 130, 80, 16]),
    row([32, 32, 16], [16, 16], [1, 1], [6, 100, 25, 16]),
];
// A software adapter compiles slowly, and runs a workgroup on one thread.
const SOFTWARE_REGISTERS: &[Row] = &[row([32, 32, 16], [4, 4], [1, 1], [1, 1, 1, 16])];
const SOFTWARE_MATRICES: &[Row] = &[row([32, 32, 16], [16, 16], [1, 1], [1, 4, 4, 16])];
/// 64-bit sums take twice the registers and workgroup memory.
const WIDE_REGISTERS: &[Row] =
    &[row([64, 64, 8], [4, 4], [1, 1], [3, 10, 9, 16]), row([32, 32, 16], [4, 4], [1, 1], [6, 9, 7, 16])];

/// Which kernel multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    Registers,
    /// Cooperative matrices with fragments of this dtype.
    Matrices(DType),
    /// bf16 on f16 fragments, scaled by passes of its own. Those pay where each value is used often.
    ScaledMatrices,
    /// bf16 on f16 fragments, scaled by the kernel as it stages each step.
    NarrowingMatrices,
}

/// A kernel, its tile, and the most parts that K is split into.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub unit: Unit,
    pub tile: Tile,
    pub parts: u64,
}

impl Tile {
    /// How many threads, or subgroups, share it.
    pub fn shares(&self) -> u32 {
        self.size[0] / self.share[0] * (self.size[1] / self.share[1])
    }

    /// The workgroup memory that it needs at most, apart from a cooperative kernel's patches.
    fn staged_bytes(&self, unit: Unit, accumulator: DType) -> u32 {
        let [m, n, k] = self.size;
        let (element, padding) = match unit {
            Unit::Registers => return self.stages * k * (m + n + 8) * accumulator.size() as u32,
            Unit::Matrices(fragment) => (fragment.size() as u32, 8),
            Unit::ScaledMatrices | Unit::NarrowingMatrices => (2, 8),
        };
        self.stages * element * ((m + n) * k + padding * (m.max(k) + n.max(k)))
    }

    pub fn fits(&self, profile: &Profile, unit: Unit, accumulator: DType) -> bool {
        let patches = profile
            .matrices
            .filter(|_| unit != Unit::Registers)
            .map_or(0, |matrices| self.shares() * matrices.side * matrices.side * 4);
        self.staged_bytes(unit, accumulator) + patches <= profile.workgroup_bytes
    }
}

pub(super) fn table(class: Class, unit: Unit, accumulator: DType) -> &'static [Row] {
    match (unit, class) {
        (Unit::Registers, Class::Software) => SOFTWARE_REGISTERS,
        (Unit::Registers, _) if accumulator == DType::U64 => WIDE_REGISTERS,
        (Unit::Registers, Class::Discrete) => DISCRETE_REGISTERS,
        (Unit::Registers, _) => SMALL_REGISTERS,
        (_, Class::Software) => SOFTWARE_MATRICES,
        (_, Class::Discrete) => DISCRETE_MATRICES,
        (_, _) => APPLE_MATRICES,
    }
}

/// The rows of `unit` that this device has room for, largest first.
pub(super) fn rows(profile: &Profile, unit: Unit, accumulator: DType) -> impl Iterator<Item = Row> {
    let rows = table(profile.class, unit, accumulator);
    // lavapipe is slow to build the larger ones, so one test runs each of those once.
    #[cfg(apple_stand_in)]
    let rows = if profile.class == Class::Apple { &rows[rows.len() - 1..] } else { rows };
    // Two subgroups are too few for the work of narrowing, and the largest shares leave it no registers.
    let can_narrow = |tile: Tile| tile.shares() >= 4 && tile.share != [64, 64];
    let suits = move |tile: Tile| {
        tile.fits(profile, unit, accumulator) && (unit != Unit::NarrowingMatrices || can_narrow(tile))
    };
    rows.iter().copied().filter(move |row| suits(row.tile))
}

pub(super) fn tiles(profile: &Profile, unit: Unit, accumulator: DType) -> impl Iterator<Item = Tile> {
    rows(profile, unit, accumulator).map(|row| row.tile)
}
