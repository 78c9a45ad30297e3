//! Picks a tile, a split of K and perhaps a cut, by estimating the time of each from the device's speeds.
//! Times are in nanoseconds.

use super::split_k::Slices;
use super::table::{Plan, Unit, rows};
use crate::DType;
use crate::device::Profile;
use crate::device::speeds::{Row, Tile};
use crate::device::thresholds::weights::MIN_TILED_ROWS;

/// The most terms that one workgroup sums, which bounds its time.
const MAX_GROUP_DEPTH: u64 = 1 << 15;
/// How much longer the cooperative kernel takes when it narrows bf16.
const NARROWING: f32 = 1.6;
/// The same when it takes three products of each two fragments along K.
const SPLITTING: f32 = 1.3;

/// The work to plan for.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub profile: &'a Profile,
    /// The kernels to choose among. Cuts follow the first one's tiles.
    pub units: &'a [Unit],
    pub batch: u64,
    /// M, N and K.
    pub lens: [u64; 3],
    pub accumulator: DType,
    pub element_bytes: u64,
    /// How many planes of partial sums the scratch holds.
    pub most_slices: u64,
    /// Whether one operand is a convolution's patches. Those cannot be cut, and mostly come from the cache.
    pub has_patches: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Choice {
    Whole(Plan),
    /// Two products, cut along M (side 0) or N (side 1). A last wave that is nearly empty, or a last row of
    /// tiles, takes as long as a full one, and the second product can do it on smaller tiles.
    Cut {
        side: usize,
        at: u64,
    },
}

#[derive(Clone, Copy)]
struct Estimate {
    plan: Plan,
    time: f32,
}

impl Problem<'_> {
    /// The nearest count of slices that the scratch and the watchdog allow.
    pub fn allowed_slices(&self, wanted: u64) -> u64 {
        wanted.min(self.most_slices).max(self.lens[2].div_ceil(MAX_GROUP_DEPTH))
    }

    pub fn estimate(&self) -> Option<Choice> {
        let whole = self.quickest()?;
        let time_of = |side: usize, len| {
            let mut part = *self;
            part.lens[side] = len;
            part.quickest().map_or(f32::INFINITY, |estimate| estimate.time)
        };
        // The margin stands for packing twice, and for the estimates' error.
        let to_beat = 0.92 * whole.time;
        let cuts = self.cuts().filter(|_| !self.has_patches && to_beat > 6.0 * self.dispatch());
        let timed =
            cuts.map(|(side, at)| (time_of(side, at) + time_of(side, self.lens[side] - at), side, at));
        Some(match timed.min_by(|one, other| one.0.total_cmp(&other.0)) {
            Some((time, side, at)) if time < to_beat => Choice::Cut { side, at },
            _ => Choice::Whole(whole.plan),
        })
    }

    /// On each side, where the largest tile's last whole wave ends, or else its last whole tile.
    fn cuts(&self) -> impl Iterator<Item = (usize, u64)> {
        let largest = rows(self.profile, self.units[0], self.accumulator).next();
        largest.into_iter().flat_map(move |Row { tile, resident, .. }| {
            let (tiles, wave) = (self.tiles(&tile), self.profile.cores() * u64::from(resident));
            (0..2).filter_map(move |side| {
                let (len, step) = (self.lens[side], u64::from(tile.size[side]));
                let in_waves = tiles / wave * wave / (tiles / len.div_ceil(step));
                let at = step * if in_waves > 0 { in_waves.min(len / step) } else { len / step };
                // Fewer rows are planned as this many, so a cut among them could lie outside the product.
                (MIN_TILED_ROWS..len).contains(&at).then_some((side, at))
            })
        })
    }

    fn quickest(&self) -> Option<Estimate> {
        let mut best: Option<Estimate> = None;
        for &unit in self.units {
            for row in rows(self.profile, unit, self.accumulator) {
                let (tiles, cores) = (self.tiles(&row.tile), self.profile.cores());
                let to_fill = |per_core: u16| cores * u64::from(per_core) / tiles;
                let mut tried = 0;
                for wanted in [1, 2, 3, to_fill(1), to_fill(2), to_fill(row.resident)] {
                    let slices = self.allowed_slices(wanted);
                    // A split cannot win where the best so far is hardly more than its two dispatches.
                    let is_brief = best.is_some_and(|best| best.time < 2.0 * self.dispatch());
                    if slices <= tried || (tried > 0 && is_brief) {
                        continue;
                    }
                    tried = slices;
                    let time = self.time(unit, &row, tiles, slices);
                    if best.is_none_or(|best| time < best.time) {
                        best = Some(Estimate { plan: Plan { unit, tile: row.tile, slices }, time });
                    }
                }
            }
        }
        best
    }

    fn tiles(&self, tile: &Tile) -> u64 {
        self.batch * self.lens[0].div_ceil(tile.size[0].into()) * self.lens[1].div_ceil(tile.size[1].into())
    }

    /// The busiest core's time or the memory's, and then that of the passes before and after.
    fn time(&self, unit: Unit, row: &Row, tiles: u64, slices: u64) -> f32 {
        let ([rows, cols, depth], dispatch) = (self.lens, self.dispatch());
        let slices = Slices::of(depth, slices);
        let terms = slices.depth.min(depth) * if unit == Unit::SplitMatrices { 2 } else { 1 };
        let core = row.time((tiles * slices.count).div_ceil(self.profile.cores()), terms);

        let (inputs, results) =
            ((self.batch * (rows + cols)) as f32 * depth as f32, (self.batch * rows * cols) as f32);
        let moving = |bytes: f32| bytes / self.profile.speeds().memory.get() as f32;
        // Each strip of 16 lines is one core's work.
        let least_inputs = (16 * self.profile.cores()) as f32 * depth as f32;
        let rescaling = || {
            2.0 * dispatch
                + moving(3.5 * self.element_bytes as f32 * inputs.max(least_inputs) + 5.0 * results)
        };
        let (core, passes) = match unit {
            Unit::ScaledMatrices => (core, rescaling()),
            Unit::SplitMatrices => (SPLITTING * core, rescaling()),
            Unit::NarrowingMatrices => (NARROWING * core, dispatch),
            _ => (core, 0.0),
        };
        let memory =
            moving(self.element_bytes as f32 * if self.has_patches { results } else { inputs + results });
        let fold =
            if slices.count > 1 { dispatch + moving(8.0 * slices.count as f32 * results) } else { 0.0 };
        dispatch + core.max(memory) + core.min(memory) / 8.0 + passes + fold
    }

    fn dispatch(&self) -> f32 {
        self.profile.speeds().dispatch as f32
    }
}

/// The tiles that `unit` would take for some product of a wide spread. Others would only slow planning down.
pub(crate) fn chosen_tiles(profile: &Profile, unit: Unit) -> Vec<Tile> {
    const SIDES: [u64; 7] = [16, 32, 64, 256, 512, 1024, 4096];
    let element_bytes = if matches!(unit, Unit::Registers | Unit::Matrices(DType::F32) | Unit::SplitMatrices)
    {
        4
    } else {
        2
    };
    let (units, accumulator) = (&[unit], DType::F32);
    let shapes =
        SIDES.into_iter().flat_map(|m| SIDES.into_iter().flat_map(move |n| [[m, n, 128], [m, n, 4096]]));
    let problem = |lens| Problem {
        profile,
        units,
        batch: 1,
        lens,
        accumulator,
        element_bytes,
        most_slices: 64,
        has_patches: false,
    };
    shapes.filter_map(|lens| Some(problem(lens).quickest()?.plan.tile)).collect()
}
