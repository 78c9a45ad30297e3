//! What tuning measures, and in which order. Times are in nanoseconds.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::candidates::{Candidate, UNITS};
use super::fit::{self, MOST_RESIDENT};
use super::stopwatch::{KnownProduct, Operands, Stopwatch};
use super::text::{list_name, row_line, tile_name};
use crate::device::Feature;
use crate::device::speeds::{Rate, Row, Speeds};
use crate::ops::Matmul;
use crate::ops::matmul::{Unit, chosen_tiles};
use crate::parallel::most_threads;
use crate::run::known;
use crate::{DType, Error, Gpu, Result};

/// Counted from the start: when no further tiles are built, and when no further ones are timed.
const BUILD_UNTIL: Duration = Duration::from_secs(16);
const TIME_UNTIL: Duration = Duration::from_secs(27);
/// An idle GPU may take this long to raise its clock.
const WAKING: Duration = Duration::from_secs(3);
/// A workgroup's terms are doubled until it takes as long as this many dispatches. Less might time the host.
/// More would put some tiles' operands beyond the cache and not others', which ranks them wrongly.
const LONG_ENOUGH: f64 = 16.0;
/// Whole numbers of every tile's steps.
const DEPTHS: [u64; 6] = [384, 768, 1536, 3072, 6144, 12288];

pub(super) fn measure(gpu: &Gpu, mut candidates: Vec<Candidate>, op: &'static str) -> Result<Speeds> {
    let start = Instant::now();
    gpu.self_tests()?;
    candidates.retain(|candidate| match candidate.unit {
        Unit::Matrices(fragment) => known(gpu).get(Feature::Matrices(fragment)) == Some(true),
        _ => true,
    });
    let stopwatch = Stopwatch::new(gpu, op);
    let trusted = trusted(&stopwatch, &candidates, start + BUILD_UNTIL)?;
    let registers = trusted.iter().filter(|candidate| candidate.unit == Unit::Registers);
    // The largest is the likeliest to keep a core busy by itself.
    let largest = registers.min_by_key(|candidate| Reverse(candidate.tile.size.iter().product::<u32>()));
    let largest = largest.ok_or(Error::Tuning { op, cause: "no tile gave the right answer".into() })?;

    let mut meter = Meter { stopwatch, cores: 1, dispatch: 0.0 };
    meter.wake(largest)?;
    meter.dispatch = meter.stopwatch.time_dispatch()?;
    let (cores, memory) = (meter.count_cores(largest)?, meter.memory()?);
    log::info!(
        "tune: {cores} cores, a copy at {} GB/s, and {:.1} µs a dispatch",
        memory.get(),
        meter.dispatch / 1e3
    );
    meter.cores = cores.into();
    let mut speeds = Speeds { cores, memory, dispatch: meter.dispatch as u32, ..Default::default() };
    for (done, candidate) in trusted.iter().enumerate() {
        if start.elapsed() > TIME_UNTIL && !candidate.unit.rows(&speeds).is_empty() {
            log::info!("tune: out of time for {}", name(candidate));
            continue;
        }
        let row = meter.row(candidate)?;
        log::info!("tune: timed {} of {}: {}", done + 1, trusted.len(), row_line(candidate.unit, &row));
        candidate.unit.rows_mut(&mut speeds).push(row);
    }
    keep_the_chosen(gpu, &mut speeds);

    let best = |unit: Unit| unit.rows(&speeds).first().map(|row| Candidate { unit, tile: row.tile });
    let (registers, matrices) = (best(UNITS[0]), best(UNITS[1]).or(best(UNITS[2])));
    // Each threshold is about half of what an H200 gains.
    speeds.packs_for_registers = meter.over_row_major(registers, Operands::Unaligned)? > 1.04;
    speeds.packs_for_matrices = meter.over_row_major(matrices, Operands::TransposedA)? < 0.98;
    log::info!("tune: done in {:.1} s", start.elapsed().as_secs_f64());
    Ok(speeds)
}

fn name(candidate: &Candidate) -> String {
    format!("{} {}", list_name(candidate.unit), tile_name(candidate.tile))
}

/// The candidates that are built in time, and give the right answer.
pub(super) fn trusted(
    stopwatch: &Stopwatch,
    candidates: &[Candidate],
    deadline: Instant,
) -> Result<Vec<Candidate>> {
    let (mut trusted, mut done) = (Vec::new(), 0);
    for group in candidates.chunks(most_threads()) {
        if Instant::now() > deadline && done >= UNITS.len() {
            log::info!("tune: out of time to build the last {} tiles", candidates.len() - done);
            break;
        }
        let products =
            (done as u32..).zip(group).map(|(seed, each)| KnownProduct::new(stopwatch.gpu, each, seed));
        let products = products.collect::<Result<Vec<_>>>()?;
        stopwatch.build(products.iter().map(|product| &product.matmul))?;
        for (candidate, product) in group.iter().zip(products) {
            match stopwatch.run(&product.matmul).and_then(|result| product.is(&result)) {
                Ok(true) => trusted.push(*candidate),
                Ok(false) => log::warn!("tune: {} gave a wrong answer, and is left out", name(candidate)),
                Err(error @ (Error::Compile { .. } | Error::WorkFailed { .. })) => {
                    log::warn!("tune: {} is left out: {error}", name(candidate));
                }
                Err(error) => return Err(error),
            }
        }
        done += group.len();
        log::info!("tune: built and checked {done} of {} tiles", candidates.len());
    }
    Ok(trusted)
}

/// Keeps the fastest tile of each size, judged both busy and alone. The products that are timed read from the cache,
/// and a tile that is slow alone also hides less of memory's delay than they show.
pub(super) fn keep_one_of_each_size(rows: &mut Vec<Row>) {
    rows.sort_by_key(|row| (row.tile.size, Reverse(Rate::measured(row.rates[0].get() + row.rates[1].get()))));
    rows.dedup_by_key(|row| row.tile.size);
}

/// Puts the fastest tiles first, and drops those that no product would take.
fn keep_the_chosen(gpu: &Gpu, speeds: &mut Speeds) {
    UNITS.into_iter().for_each(|unit| keep_one_of_each_size(unit.rows_mut(speeds)));
    let profile = gpu.engine.profile().tuned_to(speeds.clone().into());
    for unit in UNITS {
        let sharing = Unit::ALL.into_iter().filter(|other| other.list() == unit);
        let chosen = Vec::from_iter(sharing.flat_map(|other| chosen_tiles(&profile, other)));
        let rows = unit.rows_mut(speeds);
        rows.retain(|row| chosen.contains(&row.tile));
        rows.sort_by_key(|row| Reverse(row.rates[0]));
    }
}

struct Meter<'a> {
    stopwatch: Stopwatch<'a>,
    cores: u64,
    dispatch: f64,
}

impl Meter<'_> {
    /// The time of `matmul`, less that of its dispatch.
    fn time(&self, matmul: &Matmul) -> Result<f64> {
        let taken = self.stopwatch.time(|| self.stopwatch.run(matmul))?;
        Ok((taken - self.dispatch).max(taken / 2.0))
    }

    /// A product that is about square, in which the busiest core has `each` workgroups.
    fn grid(&self, candidate: &Candidate, each: u64, depth: u64, operands: Operands) -> Result<Matmul> {
        let groups = self.cores * each;
        let fullest = (groups.isqrt().div_ceil(2)..=groups.isqrt()).max_by_key(|down| groups / down * down);
        let (down, [m, n, _]) = (fullest.unwrap_or(1), candidate.tile.size.map(u64::from));
        self.stopwatch.product(candidate, [down * m, groups / down * n, depth], operands)
    }

    /// The first depth at which one workgroup to a core takes long enough.
    fn depth_for(&self, candidate: &Candidate) -> Result<u64> {
        let taken = self.time(&self.grid(candidate, 1, DEPTHS[1], Operands::RowMajor)?)?;
        let is_long = |depth: &u64| taken * (*depth as f64 / DEPTHS[1] as f64) >= LONG_ENOUGH * self.dispatch;
        Ok(DEPTHS.into_iter().find(is_long).unwrap_or(DEPTHS[DEPTHS.len() - 1]))
    }

    fn wake(&self, candidate: &Candidate) -> Result<()> {
        if self.stopwatch.gpu.adapter_info().device_type != wgpu::DeviceType::Cpu {
            log::info!("tune: waking the GPU");
            let matmul = self.stopwatch.product(candidate, [2048, 2048, 768], Operands::RowMajor)?;
            let start = Instant::now();
            while start.elapsed() < WAKING {
                self.time(&matmul)?;
            }
        }
        Ok(())
    }

    /// Every workgroup reads the same operands, so that memory has no part in it.
    fn count_cores(&self, candidate: &Candidate) -> Result<u16> {
        let ([m, n, _], depth) =
            (candidate.tile.size.map(|len| len as usize), 2 * self.depth_for(candidate)?);
        let matrix = |shape: [usize; 2]| self.stopwatch.random(&shape, DType::F32);
        let (a, b) = (matrix([m, depth as usize])?, matrix([depth as usize, n])?);
        fit::count_cores(|groups| {
            let batch = a.broadcast_to(&[groups as usize, m, depth as usize])?;
            self.time(&Matmul::new(&batch, &b).on_tile(candidate.unit, candidate.tile))
        })
    }

    /// A copy grows until it outlasts any cache.
    fn memory(&self) -> Result<Rate> {
        let mut len = 1 << 20;
        loop {
            let source = self.stopwatch.random(&[len], DType::F32)?;
            let taken = self.stopwatch.time(|| source.copy())?;
            if taken > 2e6 || len >= 1 << 26 {
                return Ok(Rate::measured(8.0 * len as f64 / taken));
            }
            len *= 4;
        }
    }

    fn row(&self, candidate: &Candidate) -> Result<Row> {
        let (depth, [m, n, k]) = (self.depth_for(candidate)?, candidate.tile.size.map(u64::from));
        let time = |each, depth| self.time(&self.grid(candidate, each, depth, Operands::RowMajor)?);
        let mut times = [0.0; MOST_RESIDENT];
        for (each, taken) in (1..).zip(&mut times) {
            *taken = time(each, depth)?;
        }
        // Short workgroups of a small tile must be many, or the host would be timed.
        let (most, short) = (MOST_RESIDENT as u64, 96u64.next_multiple_of(k));
        let many = most * ((1 << 24) / (most * self.cores * m * n)).clamp(1, 8);
        let one_of =
            [(short, time(many, short)? / many as f64), (depth, times[MOST_RESIDENT - 1] / most as f64)];
        Ok(fit::row(candidate.tile, fit::setup(one_of), depth, &times))
    }

    /// The time with these `operands`, over the time with row-major ones.
    fn over_row_major(&self, candidate: Option<Candidate>, operands: Operands) -> Result<f64> {
        let Some(candidate) = &candidate else { return Ok(1.0) };
        let depth = self.depth_for(candidate)?;
        let [other, plain] =
            [operands, Operands::RowMajor].map(|layout| self.grid(candidate, 6, depth, layout));
        let (other, plain) = (other?, plain?);
        // The clock may fall while the new pipeline is built, so they are timed in turns.
        let mut least = [f64::INFINITY; 2];
        for _ in 0..3 {
            least = [least[0].min(self.time(&other)?), least[1].min(self.time(&plain)?)];
        }
        log::debug!("tune: {operands:?} operands take {:.3} times as long", least[0] / least[1]);
        Ok(least[0] / least[1])
    }
}
