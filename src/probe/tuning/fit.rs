//! From times to the figures that the estimate uses. Times are in nanoseconds.

use super::text::MAX_CORES;
use crate::Result;
use crate::device::speeds::{Rate, Row, Tile};

/// A tile is timed with one workgroup to a core, and with each count up to this.
pub(super) const MOST_RESIDENT: usize = 8;

/// How many cores there are, given the `time` of any number of workgroups that each keep one busy.
pub(super) fn count_cores(mut time: impl FnMut(u64) -> Result<f64>) -> Result<u16> {
    let alone = time(1)?;
    let (mut many, mut taken) = (1, alone);
    while taken < 3.5 * alone && many < u64::from(MAX_CORES) {
        many *= 2;
        taken = time(many)?;
    }
    // That many do the work of one in its time. Cores are fewer where each overlaps several workgroups, and
    // the first that must share a core is slower. The range guards against a device that fills one core first.
    let side_by_side = many as f64 * alone / taken;
    let (mut fits, mut too_many) = (((side_by_side / 3.0) as u64).max(1), (1.5 * side_by_side) as u64 + 2);
    while too_many > fits + 1 {
        let middle = fits.midpoint(too_many);
        *(if time(middle)? < 1.2 * alone { &mut fits } else { &mut too_many }) = middle;
    }
    Ok(fits.min(MAX_CORES.into()) as u16)
}

/// The terms that take as long as a workgroup's start and end, from its time at two depths.
pub(super) fn setup([(short, short_time), (long, long_time)]: [(u64, f64); 2]) -> u16 {
    let each = (long_time - short_time) / (long - short) as f64;
    (short_time / each - short as f64).clamp(0.0, 1024.0).round() as u16
}

/// The row for `times`, which are those of 1, 2 and more workgroups of `depth` terms on one core.
pub(super) fn row(tile: Tile, setup: u16, depth: u64, times: &[f64; MOST_RESIDENT]) -> Row {
    let work = f64::from(tile.size[0] * tile.size[1]) * (depth + u64::from(setup)) as f64;
    let rate = |groups: usize| groups as f64 * work / times[groups - 1];
    let resident = resident(times);
    // Many whole waves are the nearest to a large product. Noise only ever slows them.
    let whole_waves = (MOST_RESIDENT / 2..=MOST_RESIDENT).filter(|groups| groups % resident == 0);
    let busy = whole_waves.map(rate).fold(0.0, f64::max);
    let alone = if resident == 1 { busy } else { rate(1).max(busy / resident as f64).min(busy) };
    Row { tile, resident: resident as u16, rates: [busy, alone].map(Rate::measured), setup }
}

/// How many workgroups a core holds. One that starts a wave adds much to the time, and one that joins it adds less.
/// What each adds tells more than the totals, which bend where the operands outgrow the cache.
fn resident(times: &[f64; MOST_RESIDENT]) -> usize {
    let added = |before: usize| times[before] - before.checked_sub(1).map_or(0.0, |index| times[index]);
    let mean_and_spread = |resident: usize, starts_a_wave: bool| {
        let of_this_kind = |before: &usize| before.is_multiple_of(resident) == starts_a_wave;
        let steps = Vec::from_iter((0..MOST_RESIDENT).filter(of_this_kind).map(added));
        let mean = steps.iter().sum::<f64>() / steps.len() as f64;
        (mean, steps.iter().map(|step| (step - mean).powi(2)).sum::<f64>())
    };
    let spread = |resident: usize| mean_and_spread(resident, true).1 + mean_and_spread(resident, false).1;
    let likeliest = (2..=MOST_RESIDENT).min_by(|&one, &other| spread(one).total_cmp(&spread(other)));
    likeliest.filter(|&resident| times[0] > 1.1 * mean_and_spread(resident, false).0).unwrap_or(1)
}
