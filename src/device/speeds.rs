//! How fast a device is, as far as planning needs to know: built in for each class, or measured by `Gpu::tune`.

use std::borrow::Cow;

/// The least `Profile::pass_cost`. It is about 30 ms on the smallest Apple GPU, where macOS kills long passes.
pub(crate) const MIN_PASS_COST: u64 = 1 << 31;
/// The greatest `Profile::pass_cost`, which is that of a large discrete GPU.
pub(crate) const MAX_PASS_COST: u64 = 1 << 36;

/// What one workgroup of a matmul computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    /// The block tile: M, N and the step along K.
    pub size: [u32; 3],
    /// The M and N of the thread tile, or of the warp tile if a subgroup multiplies with cooperative matrices.
    pub subtile: [u32; 2],
    /// How many steps workgroup memory holds. 2 is double buffering.
    pub stages: u32,
    /// How many steps are prefetched into registers. Small tiles need several to keep memory busy.
    pub prefetch: u32,
}

impl Tile {
    pub const fn new(size: [u32; 3], subtile: [u32; 2], [stages, prefetch]: [u32; 2]) -> Self {
        Self { size, subtile, stages, prefetch }
    }

    /// How many threads, or subgroups, it takes.
    pub fn subtiles(&self) -> u32 {
        self.size[0] / self.subtile[0] * (self.size[1] / self.subtile[1])
    }
}

/// Bytes or multiply-adds per nanosecond. A software adapter does less than one multiply-add, so a rate is stored in
/// millionths, which unlike floats have a total order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rate(u64);

impl Rate {
    const PARTS: u64 = 1_000_000;
    /// Keeps the products of a rate far inside 64 bits.
    const MAX: f64 = 65535.0;

    pub const fn whole(rate: u16) -> Self {
        Self(rate as u64 * Self::PARTS)
    }

    /// `None` unless `rate` is above zero and at most [`Self::MAX`].
    pub fn new(rate: f64) -> Option<Self> {
        Some(Self((rate * Self::PARTS as f64).round() as u64)).filter(|own| own.0 > 0 && rate <= Self::MAX)
    }

    /// `rate` rounded to three significant digits, which is all the precision that timing gives.
    pub fn measured(rate: f64) -> Self {
        let parts = (rate.min(Self::MAX / 2.0) * Self::PARTS as f64).max(1.0) as u64;
        let unit = 10u64.pow(parts.ilog10().saturating_sub(2));
        Self((parts + unit / 2) / unit * unit)
    }

    pub fn get(self) -> f64 {
        self.0 as f64 / Self::PARTS as f64
    }
}

/// A tile, and its speed on one core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub tile: Tile,
    /// The occupancy: how many of these workgroups are resident on one core at once.
    pub resident: u16,
    /// One core's multiply-adds per nanosecond: at full occupancy (`busy`), and with a single workgroup (`alone`).
    pub rates: [Rate; 2],
    /// The cost of a workgroup's prologue and epilogue, as the number of terms of K that take as long.
    pub setup: u16,
}

impl Row {
    /// The nanoseconds that a core takes over `groups` workgroups of `depth` terms.
    pub fn time(&self, groups: u64, depth: u64) -> f32 {
        let [m, n, k] = self.tile.size.map(u64::from);
        let work = m * n * (depth.next_multiple_of(k) + u64::from(self.setup));
        // A wave's first workgroup takes its time alone, and each further one adds an equal part of a full wave's
        // rest.
        let ([busy, alone], resident) = (self.rates.map(|rate| rate.get() as f32), f32::from(self.resident));
        let further = (resident / busy - 1.0 / alone) / (resident - 1.0).max(1.0);
        let waves = groups.div_ceil(self.resident.into());
        work as f32 * (waves as f32 / alone + (groups - waves) as f32 * further)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Speeds {
    /// The number of cores, which are SMs on NVIDIA. wgpu does not report it.
    pub cores: u16,
    /// The bytes that a copy reads and writes in a nanosecond.
    pub memory: Rate,
    /// The nanoseconds that one more dispatch adds.
    pub dispatch: u32,
    /// Whether register tiles are so much slower on an operand that they must gather that packing it first can pay.
    pub packs_for_registers: bool,
    /// Whether packing can pay for cooperative matrices, on an operand that is contiguous along K.
    pub packs_for_matrices: bool,
    /// In each list, the first tile is the one for large products.
    pub registers: Cow<'static, [Row]>,
    pub f16_matrices: Cow<'static, [Row]>,
    pub f32_matrices: Cow<'static, [Row]>,
}

impl Speeds {
    /// The `Profile::pass_cost` that takes 15 to 30 ms at these speeds, within the range of the built-in ones.
    pub fn pass_cost(&self) -> u64 {
        const NANOSECONDS: f64 = 30e6;
        let multiply_adds = self.registers.first().map_or(0.0, |row| row.rates[0].get());
        let rate = (f64::from(self.cores) * multiply_adds / 8.0).min(self.memory.get());
        1 << ((rate * NANOSECONDS) as u64).clamp(MIN_PASS_COST, MAX_PASS_COST).ilog2()
    }
}

/// A class's speeds, from its number of cores and the bytes that each core moves in a nanosecond.
const fn built_in(
    [cores, memory]: [u16; 2],
    packs: bool,
    [registers, matrices]: [&'static [Row]; 2],
) -> Speeds {
    Speeds {
        cores,
        memory: Rate::whole(cores * memory),
        dispatch: 6000,
        packs_for_registers: packs,
        packs_for_matrices: packs,
        registers: Cow::Borrowed(registers),
        f16_matrices: Cow::Borrowed(matrices),
        f32_matrices: Cow::Borrowed(matrices),
    }
}

pub(crate) static DISCRETE: Speeds = built_in([132, 30], true, [DISCRETE_REGISTERS, DISCRETE_MATRICES]);
pub(crate) static APPLE: Speeds = built_in([32, 10], false, [SMALL_REGISTERS, APPLE_MATRICES]);
pub(crate) static INTEGRATED: Speeds = built_in([16, 10], false, [SMALL_REGISTERS, APPLE_MATRICES]);
pub(crate) static SOFTWARE: Speeds = built_in([4, 1], false, [SOFTWARE_REGISTERS, SOFTWARE_MATRICES]);

const fn row(size: [u32; 3], subtile: [u32; 2], steps: [u32; 2], speed: [u16; 4]) -> Row {
    let [resident, busy, alone, setup] = speed;
    Row {
        tile: Tile::new(size, subtile, steps),
        resident,
        rates: [Rate::whole(busy), Rate::whole(alone)],
        setup,
    }
}

// Block tile, subtile, [stages, prefetch], [occupancy, rate at full occupancy, rate of one workgroup, setup].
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
pub(crate) const WIDE_REGISTERS: &[Row] =
    &[row([64, 64, 8], [4, 4], [1, 1], [3, 10, 9, 16]), row([32, 32, 16], [4, 4], [1, 1], [6, 9, 7, 16])];
