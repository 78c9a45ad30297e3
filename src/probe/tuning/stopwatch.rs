//! Checks and times products that are held to one tile.

use std::time::Instant;

use half::f16;

use super::candidates::Candidate;
use crate::device::speeds::{MAX_PASS_COST, Speeds};
use crate::device::{Known, Profile};
use crate::kernel::Recorder;
use crate::ops::Matmul;
use crate::probe::known_product::{matrix, product};
use crate::run::{known, record, run_untested};
use crate::{DType, Gpu, Result, Tensor};

/// The least nanoseconds that one timed run lasts, so that its submission and its wait are negligible.
const MIN_RUN_NANOSECONDS: f64 = 3e6;

/// How a timed product's operands lie. The two that are not row-major show what packing could gain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operands {
    RowMajor,
    TransposedA,
    Unaligned,
}

pub(super) struct Stopwatch<'a> {
    pub gpu: &'a Gpu,
    op: &'static str,
    /// The device's profile, but with no packing and with the longest passes, so that only the kernel is timed. The
    /// products here are too brief for any device's watchdog.
    profile: Profile,
    known: Known,
}

impl<'a> Stopwatch<'a> {
    /// The self-tests must have run.
    pub fn new(gpu: &'a Gpu, op: &'static str) -> Self {
        let own = gpu.engine.profile();
        let speeds = Speeds { packs_for_registers: false, packs_for_matrices: false, ..own.speeds().clone() };
        let profile = Profile { tuned: Some(speeds.into()), pass_cost: MAX_PASS_COST, ..own };
        Self { gpu, op, profile, known: known(gpu) }
    }

    fn recorder(&self) -> Recorder {
        Recorder::new(self.op, self.profile.clone(), self.known)
    }

    pub fn run(&self, matmul: &Matmul) -> Result<Tensor> {
        run_untested(&matmul.checked(None)?.as_op(), self.recorder())
    }

    /// Builds the pipelines of `products` side by side.
    pub fn build<'b>(&self, products: impl Iterator<Item = &'b Matmul>) -> Result<()> {
        let recorder = self.recorder();
        products
            .into_iter()
            .try_for_each(|matmul| record(&matmul.checked(None)?.as_op(), &recorder, None).map(drop))?;
        self.gpu.engine.pipelines.precompile(&recorder.finish().kernels);
        Ok(())
    }

    /// A product of random operands with these M, N and K.
    pub fn product(&self, candidate: &Candidate, lens: [u64; 3], operands: Operands) -> Result<Matmul> {
        let [m, n, k] = lens.map(|len| len as usize);
        let spare = usize::from(operands == Operands::Unaligned);
        let rows =
            |[rows, len]: [usize; 2]| self.random(&[rows, len + spare], candidate.dtype())?.narrow(1, 0, len);
        let a = if operands == Operands::TransposedA { rows([k, m])?.t()? } else { rows([m, k])? };
        let b = rows([k, n])?;
        Ok(Matmul::new(&a, &b).on_tile(candidate.unit, candidate.tile))
    }

    pub fn random(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        Tensor::uniform(self.gpu, shape, 0, dtype)
    }

    /// The nanoseconds that one more dispatch adds. A whole call would count its planning too.
    pub fn time_dispatch(&self) -> Result<f64> {
        let sum = self.random(&[1 << 18], DType::F32)?.expr() + 1;
        let add = sum.lowered(&[])?;
        // With a pass cost of 1, each workgroup has a dispatch to itself.
        let recorder =
            || Recorder::new(self.op, Profile { pass_cost: 1, ..self.profile.clone() }, self.known);
        let counting = recorder();
        record(&add.as_op::<1>(), &counting, None)?;
        let dispatches = counting.finish().commands.iter().map(|command| command.groups).sum::<u32>();
        Ok(self.time(|| run_untested(&add.as_op(), recorder()))? / f64::from(dispatches))
    }

    /// The nanoseconds that one `call` takes in a stream of calls, from the faster of two runs.
    pub fn time(&self, call: impl Fn() -> Result<Tensor>) -> Result<f64> {
        let once = self.time_run(1.0, &call)?.min(self.time_run(1.0, &call)?);
        if once >= MIN_RUN_NANOSECONDS {
            return Ok(once);
        }
        // The time of one brief call is mostly the wait for it, so this first count is too low, and is refined.
        let roughly = self.time_run((MIN_RUN_NANOSECONDS / once).ceil(), &call)?;
        let count = (MIN_RUN_NANOSECONDS / roughly).ceil();
        Ok(self.time_run(count, &call)?.min(self.time_run(count, &call)?))
    }

    fn time_run(&self, count: f64, call: impl Fn() -> Result<Tensor>) -> Result<f64> {
        let (start, engine) = (Instant::now(), &self.gpu.engine);
        (1..count as u64).try_for_each(|_| call().map(drop))?;
        let last = call()?;
        // `sync` would take the report of a failure in the caller's own work.
        engine.block_until(engine.submit(self.op)?, self.op)?;
        last.storage.check(self.op)?;
        Ok(1e9 * start.elapsed().as_secs_f64().max(1e-9) / count)
    }
}

/// A product of small integers that is ragged on every side of a tile, and takes the pipeline that is timed.
pub(super) struct KnownProduct {
    pub matmul: Matmul,
    /// M, N and K.
    lens: [usize; 3],
    seed: u32,
}

impl KnownProduct {
    /// Each candidate needs a `seed` of its own, since its result may take the memory that held another's.
    pub fn new(gpu: &Gpu, candidate: &Candidate, seed: u32) -> Result<Self> {
        let [m, n, k] = candidate.tile.size.map(|len| len as usize);
        // More steps than any tile reads ahead, and whole vectors along each axis.
        let lens @ [rows, cols, depth] = [m + 8, n + 24, 4 * k.max(16) + 8];
        let a = matrix(gpu, [rows, depth], candidate.dtype(), values(2 * seed))?;
        let matmul = Matmul::new(&a, &matrix(gpu, [depth, cols], candidate.dtype(), values(2 * seed + 1))?);
        Ok(Self { matmul: matmul.on_tile(candidate.unit, candidate.tile), lens, seed })
    }

    pub fn is(&self, result: &Tensor) -> Result<bool> {
        let expected = product(self.lens, values(2 * self.seed), values(2 * self.seed + 1));
        Ok(match result.dtype {
            DType::F16 => result.to_vec::<f16>()?.into_iter().eq(expected.map(f16::from_f32)),
            _ => result.to_vec::<f32>()?.into_iter().eq(expected),
        })
    }
}

/// From -4 to 3, in no pattern that a misplaced row or term would keep.
fn values(seed: u32) -> impl Fn(usize, usize) -> f32 {
    move |row, col| {
        let mixed = (seed << 20 | (row << 10 | col) as u32).wrapping_mul(0x9e37_79b9);
        ((mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b) >> 29) as f32 - 4.0
    }
}
