//! The tiles for each class of device, and the estimate that picks one. Nothing is timed at run time.
//!
//! `cargo bench --features unstable-tuning --bench tiles` measures every row on the device at hand.

use super::sums::Parts;
use crate::DType;
use crate::gpu::{Class, Profile};

/// The most terms that one workgroup sums, which bounds its time.
const MAX_GROUP_DEPTH: u64 = 1 << 15;

/// What one workgroup computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tile {
    /// M, N and the step along K.
    pub size: [u32; 3],
    /// The M and N of one thread, or of one subgroup with cooperative matrices.
    pub share: [u32; 2],
    /// How many steps workgroup memory holds.
    pub stages: u32,
    /// Multiply-adds a nanosecond on one core that is kept busy.
    pub rate: u32,
    /// How many of these workgroups one core holds.
    pub resident: u32,
}

const fn tile(size: [u32; 3], share: [u32; 2], stages: u32, rate: u32, resident: u32) -> Tile {
    Tile { size, share, stages, rate, resident }
}

// Timed on an H200, where the workgroups on one core share 48 KiB of workgroup memory.
const DISCRETE_REGISTERS: &[Tile] = &[
    tile([128, 128, 32], [8, 8], 1, 166, 1),
    tile([128, 128, 16], [8, 8], 2, 160, 1),
    tile([64, 128, 16], [8, 8], 2, 124, 1),
    tile([128, 64, 16], [8, 8], 2, 120, 1),
    tile([64, 64, 16], [8, 4], 2, 114, 2),
    tile([32, 128, 16], [8, 4], 2, 114, 2),
    tile([128, 32, 16], [8, 4], 2, 102, 2),
    tile([16, 128, 16], [4, 4], 2, 80, 2),
    tile([32, 32, 16], [4, 4], 2, 92, 5),
];
const DISCRETE_MATRICES: &[Tile] = &[
    tile([128, 128, 32], [64, 64], 1, 1000, 2),
    tile([64, 128, 32], [32, 64], 1, 650, 2),
    tile([128, 64, 32], [64, 32], 1, 640, 2),
    tile([64, 64, 32], [32, 32], 1, 480, 3),
    tile([32, 128, 32], [32, 32], 1, 380, 3),
    tile([128, 32, 32], [32, 32], 1, 330, 2),
    tile([16, 128, 64], [16, 32], 1, 200, 2),
    tile([32, 32, 64], [16, 16], 1, 260, 3),
];
// The other classes' rows have not been timed.
const SMALL_REGISTERS: &[Tile] =
    &[tile([64, 64, 16], [8, 4], 1, 70, 3), tile([32, 32, 16], [4, 4], 1, 50, 6)];
const APPLE_MATRICES: &[Tile] =
    &[tile([64, 64, 16], [32, 32], 1, 130, 3), tile([32, 32, 16], [16, 16], 1, 100, 6)];
// A software adapter compiles slowly, and runs a workgroup on one thread.
const SOFTWARE_REGISTERS: &[Tile] = &[tile([32, 32, 16], [4, 4], 1, 1, 1)];
const SOFTWARE_MATRICES: &[Tile] = &[tile([32, 32, 16], [16, 16], 1, 4, 1)];
/// 64-bit sums take twice the registers and workgroup memory.
const WIDE_REGISTERS: &[Tile] = &[tile([64, 64, 8], [4, 4], 1, 10, 3), tile([32, 32, 16], [4, 4], 1, 9, 6)];

/// Which kernel multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    Registers,
    /// Cooperative matrices with fragments of this dtype.
    Matrices(DType),
    /// bf16 scaled into f16 fragments.
    ScaledMatrices,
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
            Unit::ScaledMatrices => (2, 8),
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

/// The tiles of `unit` that this device has room for, largest first.
pub(super) fn tiles(profile: &Profile, unit: Unit, accumulator: DType) -> impl Iterator<Item = Tile> {
    let rows = match (unit, profile.class) {
        (Unit::Registers, Class::Software) => SOFTWARE_REGISTERS,
        (Unit::Registers, _) if accumulator == DType::U64 => WIDE_REGISTERS,
        (Unit::Registers, Class::Discrete) => DISCRETE_REGISTERS,
        (Unit::Registers, _) => SMALL_REGISTERS,
        (_, Class::Software) => SOFTWARE_MATRICES,
        (_, Class::Discrete) => DISCRETE_MATRICES,
        (_, _) => APPLE_MATRICES,
    };
    rows.iter().copied().filter(move |tile| tile.fits(profile, unit, accumulator))
}

/// The work to plan for.
#[derive(Clone, Copy)]
pub(super) struct Problem {
    pub batch: u64,
    /// M, N and K.
    pub lens: [u64; 3],
    pub accumulator: DType,
    /// How many planes of partial sums the scratch holds.
    pub most_parts: u64,
}

impl Problem {
    pub fn least_parts(&self) -> u64 {
        self.lens[2].div_ceil(MAX_GROUP_DEPTH)
    }

    /// The plan with the least estimate, among the tiles of `units`.
    pub fn plan(&self, profile: &Profile, units: impl Iterator<Item = Unit>) -> Option<Plan> {
        let of_unit = |unit| tiles(profile, unit, self.accumulator).map(move |tile| (unit, tile));
        let plans = units.flat_map(of_unit).flat_map(|(unit, tile)| {
            let to_fill = |per_core: u64| profile.cores() * per_core / self.tiles(&tile);
            [1, 2, 3, to_fill(1), to_fill(2), to_fill(tile.resident.into())].map(|parts| Plan {
                unit,
                tile,
                parts: parts.min(self.most_parts).max(self.least_parts()),
            })
        });
        plans.min_by_key(|plan| self.nanoseconds(profile, plan))
    }

    fn tiles(&self, tile: &Tile) -> u64 {
        self.batch * self.lens[0].div_ceil(tile.size[0].into()) * self.lens[1].div_ceil(tile.size[1].into())
    }

    /// The busiest core's time, which is mostly bound by its arithmetic or by the latency of each step's
    /// reads, and then the time of the passes before and after.
    fn nanoseconds(&self, profile: &Profile, Plan { unit, tile, parts }: &Plan) -> u64 {
        const STEP_LATENCY: u64 = 600;
        const DISPATCH: u64 = 12_000;
        const BYTES_A_CORE: u64 = 24;
        let [rows, cols, depth] = self.lens;
        let [m, n, k] = tile.size.map(u64::from);
        let parts = Parts::of(depth, *parts);
        let steps = parts.depth.min(depth).div_ceil(k);
        let groups = (self.tiles(tile) * parts.count).div_ceil(profile.cores());
        let arithmetic = groups * m * n * (k * steps + 16) / u64::from(tile.rate);
        let latency = groups.div_ceil(tile.resident.into()) * (steps + 2) * STEP_LATENCY;

        let pass =
            |dispatches: u64, bytes: u64| dispatches * DISPATCH + bytes / (BYTES_A_CORE * profile.cores());
        let fold = if parts.count > 1 { pass(1, 8 * parts.count * self.batch * rows * cols) } else { 0 };
        let scaling =
            if *unit == Unit::ScaledMatrices { pass(6, 6 * self.batch * (rows + cols) * depth) } else { 0 };
        arithmetic.max(latency) + arithmetic.min(latency) / 8 + fold + scaling
    }
}
