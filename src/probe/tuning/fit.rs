//! From times to the figures that the estimate uses. Times are in nanoseconds.

use super::text::MAX_CORES;
use crate::Result;
use crate::device::speeds::{Row, Tile};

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

/// The row whose [`Row::time`] is nearest to `times`, which are for 1, 2 and more workgroups of `depth` terms.
pub(super) fn row(tile: Tile, setup: u16, depth: u64, times: &[f64; MOST_RESIDENT]) -> Row {
    let work = f64::from(tile.size[0] * tile.size[1]) * (depth + u64::from(setup)) as f64;
    let rate = |groups: usize| (groups as f64 * work / times[groups - 1]).round().max(1.0) as u16;
    // The most whole waves give the rate when busy, since they are the nearest to a large product.
    let holding = |resident: usize| {
        let busy = rate(MOST_RESIDENT / resident * resident);
        let alone = if resident == 1 { busy } else { rate(1).clamp(busy.div_ceil(resident as u16), busy) };
        Row { tile, resident: resident as u16, rates: [busy, alone], setup }
    };
    let error = |row: &Row| -> f64 {
        (1..).zip(times).map(|(groups, time)| (f64::from(row.time(groups, depth)) / time - 1.0).powi(2)).sum()
    };
    (2..=MOST_RESIDENT)
        .map(holding)
        .fold(holding(1), |best, row| if error(&row) < error(&best) { row } else { best })
}
