//! What tuning measures, and in which order. Times are in nanoseconds.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::candidates::{Candidate, UNITS};
use super::fit::{self, MAX_OCCUPANCY};
use super::stopwatch::{KnownProduct, Operands, Stopwatch};
use super::text::{list_name, row_line, tile_name};
use crate::device::Feature;
use crate::device::speeds::{Rate, Row, Speeds};
use crate::ops::Matmul;
use crate::ops::matmul::{Unit, chosen_tiles};
use crate::parallel::most_threads;
use crate::run::known;
use crate::{DType, Error, Gpu, Result};

/// The times from the start of tuning after which no further tiles are built, and no further ones are timed.
const BUILD_UNTIL: Duration = Duration::from_secs(16);
const TIME_UNTIL: Duration = Duration::from_secs(27);
/// An idle GPU may take this long to raise its clock.
const CLOCK_RAMP_UP: Duration = Duration::from_secs(3);
/// K is doubled until a workgroup takes as long as this many dispatches. A shorter run might time the host. A longer
/// one would put only some tiles' operands beyond the cache, which ranks the tiles wrongly.
const MIN_DISPATCH_TIMES: f64 = 16.0;
/// The values of K that are tried. Each is a multiple of every tile's step along K.
const DEPTHS: [u64; 6] = [384, 768, 1536, 3072, 6144, 12288];
/// Packing pays if unaligned operands take more than the first of these times as long as row-major ones, or if a
/// transposed A takes less than the second. Each is about half of what an H200 gains.
const UNALIGNED_TIME_RATIO: f64 = 1.04;
const TRANSPOSED_TIME_RATIO: f64 = 0.98;
/// The copy that times memory grows until it takes this many nanoseconds or has this many f32, to outgrow any cache.
const COPY_NANOSECONDS: f64 = 2e6;
const MAX_COPY_ELEMENTS: usize = 1 << 26;

pub(super) fn measure(gpu: &Gpu, mut candidates: Vec<Candidate>, op: &'static str) -> Result<Speeds> {
    let start = Instant::now();
    gpu.self_tests()?;
    candidates.retain(|candidate| match candidate.unit {
        Unit::Matrices(fragment) => known(gpu).get(Feature::Matrices(fragment)) == Some(true),
        _ => true,
    });
    let stopwatch = Stopwatch::new(gpu, op);
    let verified = verified(&stopwatch, &candidates, start + BUILD_UNTIL)?;
    let registers = verified.iter().filter(|candidate| candidate.unit == Unit::Registers);
    // The largest is the likeliest to keep a core busy by itself.
    let largest = registers.min_by_key(|candidate| Reverse(candidate.tile.size.iter().product::<u32>()));
    let largest = largest.ok_or(Error::Tuning { op, cause: "no tile gave the right answer".into() })?;

    let mut benchmark = Benchmark { stopwatch, cores: 1, dispatch: 0.0 };
    benchmark.raise_clock(largest)?;
    benchmark.dispatch = benchmark.stopwatch.time_dispatch()?;
    let (cores, memory) = (benchmark.count_cores(largest)?, benchmark.memory()?);
    let (bandwidth, microseconds) = (memory.get(), benchmark.dispatch / 1e3);
    log::info!("tune: {cores} cores, a copy at {bandwidth} GB/s, and {microseconds:.1} µs a dispatch");
    benchmark.cores = cores.into();
    let mut speeds = Speeds { cores, memory, dispatch: benchmark.dispatch as u32, ..Default::default() };
    for (done, candidate) in verified.iter().enumerate() {
        if start.elapsed() > TIME_UNTIL && !candidate.unit.rows(&speeds).is_empty() {
            log::info!("tune: out of time for {}", name(candidate));
            continue;
        }
        let row = benchmark.row(candidate)?;
        log::info!("tune: timed {} of {}: {}", done + 1, verified.len(), row_line(candidate.unit, &row));
        candidate.unit.rows_mut(&mut speeds).push(row);
    }
    keep_the_chosen(gpu, &mut speeds);

    let best = |unit: Unit| unit.rows(&speeds).first().map(|row| Candidate { unit, tile: row.tile });
    let (registers, matrices) = (best(UNITS[0]), best(UNITS[1]).or(best(UNITS[2])));
    speeds.packs_for_registers =
        benchmark.over_row_major(registers, Operands::Unaligned)? > UNALIGNED_TIME_RATIO;
    speeds.packs_for_matrices =
        benchmark.over_row_major(matrices, Operands::TransposedA)? < TRANSPOSED_TIME_RATIO;
    log::info!("tune: done in {:.1} s", start.elapsed().as_secs_f64());
    Ok(speeds)
}

fn name(candidate: &Candidate) -> String {
    format!("{} {}", list_name(candidate.unit), tile_name(candidate.tile))
}

/// The candidates that are built in time, and give the right answer.
pub(super) fn verified(
    stopwatch: &Stopwatch,
    candidates: &[Candidate],
    deadline: Instant,
) -> Result<Vec<Candidate>> {
    let (mut verified, mut done) = (Vec::new(), 0);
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
                Ok(true) => verified.push(*candidate),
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
    Ok(verified)
}

/// Keeps the fastest tile of each size, by the sum of its rates at full occupancy and alone. The timed products read
/// from the cache, and a tile that is slow alone hides less memory latency than they suggest.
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

struct Benchmark<'a> {
    stopwatch: Stopwatch<'a>,
    cores: u64,
    dispatch: f64,
}

impl Benchmark<'_> {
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
        let is_long =
            |depth: &u64| taken * (*depth as f64 / DEPTHS[1] as f64) >= MIN_DISPATCH_TIMES * self.dispatch;
        Ok(DEPTHS.into_iter().find(is_long).unwrap_or(DEPTHS[DEPTHS.len() - 1]))
    }

    fn raise_clock(&self, candidate: &Candidate) -> Result<()> {
        if self.stopwatch.gpu.adapter_info().device_type != wgpu::DeviceType::Cpu {
            log::info!("tune: waking the GPU");
            let matmul = self.stopwatch.product(candidate, [2048, 2048, 768], Operands::RowMajor)?;
            let start = Instant::now();
            while start.elapsed() < CLOCK_RAMP_UP {
                self.time(&matmul)?;
            }
        }
        Ok(())
    }

    /// Counts the cores. Every workgroup reads the same operands, so that memory bandwidth does not limit them.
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

    /// The memory bandwidth, counting both the reads and the writes of a large copy.
    fn memory(&self) -> Result<Rate> {
        let mut len = 1 << 20;
        loop {
            let source = self.stopwatch.random(&[len], DType::F32)?;
            let taken = self.stopwatch.time(|| source.copy())?;
            if taken > COPY_NANOSECONDS || len >= MAX_COPY_ELEMENTS {
                return Ok(Rate::measured(8.0 * len as f64 / taken));
            }
            len *= 4;
        }
    }

    fn row(&self, candidate: &Candidate) -> Result<Row> {
        let (depth, [m, n, k]) = (self.depth_for(candidate)?, candidate.tile.size.map(u64::from));
        let time = |each, depth| self.time(&self.grid(candidate, each, depth, Operands::RowMajor)?);
        let mut times = [0.0; MAX_OCCUPANCY];
        for (each, taken) in (1..).zip(&mut times) {
            *taken = time(each, depth)?;
        }
        // A small tile at a short K needs many workgroups, or the time would be the host's.
        let (most, short) = (MAX_OCCUPANCY as u64, 96u64.next_multiple_of(k));
        let many = most * ((1 << 24) / (most * self.cores * m * n)).clamp(1, 8);
        let one_of =
            [(short, time(many, short)? / many as f64), (depth, times[MAX_OCCUPANCY - 1] / most as f64)];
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
