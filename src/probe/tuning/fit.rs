//! From times to the figures that the estimate uses. Times are in nanoseconds.

use super::text::MAX_CORES;
use crate::Result;
use crate::device::speeds::{Rate, Row, Tile};

/// The highest occupancy that is tried. A tile is timed with each number of workgroups per core from 1 to this.
pub(super) const MAX_OCCUPANCY: usize = 8;
/// A grid that takes this many times as long as one workgroup has filled every core several times over.
const SATURATED_SLOWDOWN: f64 = 3.5;
/// A grid that takes this many times as long as one workgroup has put two on some core. Less may be noise.
const SHARED_CORE_SLOWDOWN: f64 = 1.2;
/// Occupancy is above 1 only if the first workgroup takes this many times as long as one that joins its wave adds.
const MIN_OVERLAP_GAIN: f64 = 1.1;
/// The most terms of K that a workgroup's setup may count as, which bounds the effect of a noisy timing.
const MAX_SETUP_TERMS: f64 = 1024.0;

/// How many cores there are, given the `time` of any number of workgroups that each keep one busy.
pub(super) fn count_cores(mut time: impl FnMut(u64) -> Result<f64>) -> Result<u16> {
    let alone = time(1)?;
    let (mut many, mut taken) = (1, alone);
    while taken < SATURATED_SLOWDOWN * alone && many < u64::from(MAX_CORES) {
        many *= 2;
        taken = time(many)?;
    }
    // Throughput says how many workgroups run side by side. There are fewer cores than that if each overlaps several,
    // so bisect for the largest grid that is no slower than one workgroup. The search stays near the first estimate,
    // in case the device fills one core before it uses the next.
    let side_by_side = many as f64 * alone / taken;
    let (mut fits, mut too_many) = (((side_by_side / 3.0) as u64).max(1), (1.5 * side_by_side) as u64 + 2);
    while too_many > fits + 1 {
        let middle = fits.midpoint(too_many);
        *(if time(middle)? < SHARED_CORE_SLOWDOWN * alone { &mut fits } else { &mut too_many }) = middle;
    }
    Ok(fits.min(MAX_CORES.into()) as u16)
}

/// The cost of a workgroup's prologue and epilogue in terms of K, from its time at two depths.
pub(super) fn setup([(short, short_time), (long, long_time)]: [(u64, f64); 2]) -> u16 {
    let each = (long_time - short_time) / (long - short) as f64;
    (short_time / each - short as f64).clamp(0.0, MAX_SETUP_TERMS).round() as u16
}

/// The row for `times`, which are those of 1, 2 and more workgroups of `depth` terms on one core.
pub(super) fn row(tile: Tile, setup: u16, depth: u64, times: &[f64; MAX_OCCUPANCY]) -> Row {
    let work = f64::from(tile.size[0] * tile.size[1]) * (depth + u64::from(setup)) as f64;
    let rate = |groups: usize| groups as f64 * work / times[groups - 1];
    let resident = resident(times);
    // Several whole waves are the most like a large product. Noise only ever slows them, so the fastest is taken.
    let whole_waves = (MAX_OCCUPANCY / 2..=MAX_OCCUPANCY).filter(|groups| groups % resident == 0);
    let busy = whole_waves.map(rate).fold(0.0, f64::max);
    let alone = if resident == 1 { busy } else { rate(1).max(busy / resident as f64).min(busy) };
    Row { tile, resident: resident as u16, rates: [busy, alone].map(Rate::measured), setup }
}

/// The occupancy: how many workgroups a core holds. A workgroup that starts a wave adds much to the time, and one
/// that joins a wave adds less. This fits those increments, since the totals bend where the operands outgrow the
/// cache.
fn resident(times: &[f64; MAX_OCCUPANCY]) -> usize {
    let added = |before: usize| times[before] - before.checked_sub(1).map_or(0.0, |index| times[index]);
    let mean_and_spread = |resident: usize, starts_a_wave: bool| {
        let of_this_kind = |before: &usize| before.is_multiple_of(resident) == starts_a_wave;
        let steps = Vec::from_iter((0..MAX_OCCUPANCY).filter(of_this_kind).map(added));
        let mean = steps.iter().sum::<f64>() / steps.len() as f64;
        (mean, steps.iter().map(|step| (step - mean).powi(2)).sum::<f64>())
    };
    let spread = |resident: usize| mean_and_spread(resident, true).1 + mean_and_spread(resident, false).1;
    let likeliest = (2..=MAX_OCCUPANCY).min_by(|&one, &other| spread(one).total_cmp(&spread(other)));
    let overlaps = |&resident: &usize| times[0] > MIN_OVERLAP_GAIN * mean_and_spread(resident, false).0;
    likeliest.filter(overlaps).unwrap_or(1)
}
