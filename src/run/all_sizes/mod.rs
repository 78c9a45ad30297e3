//! Finding every kernel that a call could use, were its axes of other lengths.
//!
//! The planners alone know their choices, so they are asked. Planning takes microseconds and no memory: the
//! call is planned at one set of sizes after another, until new kernels have long stopped turning up. Sizes
//! that found one are varied further, which leads to the kernels that need several lengths to be just so.

mod sizes;
#[cfg(test)]
mod tests;
mod trial;

use foldhash::HashSet;

use self::sizes::{Dice, Sizes};
pub(crate) use self::trial::Trial;
use super::execute::{Pipelines, known};
use crate::kernel::Kernel;
use crate::{Error, Gpu, Result};

pub(crate) const OP: &str = "warm_up_all_sizes";
/// How many trials in a row must find nothing new, for each kernel found so far and at least.
const PATIENCE_A_KERNEL: usize = 400;
const MIN_PATIENCE: usize = 10_000;

/// A builder that can be made again on tensors of other sizes.
pub(crate) trait Resizable: Sized {
    fn resized(&self, trial: &Trial) -> Result<Self>;
}

/// What a search found, and sizes that between them use it all.
struct Found {
    gpu: Gpu,
    op: &'static str,
    #[expect(clippy::vec_box, reason = "they are built as a recording's are")]
    kernels: Vec<Box<Kernel>>,
    witnesses: Vec<Sizes>,
}

/// `call` makes its tensors through the trial, and then has the trial plan it.
pub(crate) fn warm_up(call: impl Fn(&Trial) -> Result<()>) -> Result<()> {
    loop {
        let Found { gpu, op, kernels, witnesses } = search(&call)?;
        let before = known(&gpu);
        log::info!("{op}: building up to {} pipelines, for all sizes", kernels.len());
        gpu.engine.pipelines.precompile(&kernels);
        witnesses.iter().try_for_each(|sizes| attempt(&call, &Trial::new(Some(sizes), Pipelines::Build)))?;
        // A kernel that did not build has handed its work to others.
        if known(&gpu) == before {
            return Ok(());
        }
    }
}

fn search(call: impl Fn(&Trial) -> Result<()>) -> Result<Found> {
    let survey = Trial::new(None, Pipelines::Skip);
    call(&survey)?;
    let (gpu, op, given) = survey.into_survey()?;
    let limit = gpu.engine.profile().most_pipelines;
    let (mut kernels, mut witnesses, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
    let (mut dice, mut sizes, mut fruitless) = (Dice::new(gpu.memory().budget), given.clone(), 0);
    while fruitless < MIN_PATIENCE.max(PATIENCE_A_KERNEL * kernels.len()) {
        let (trial, count) = (Trial::new(Some(&sizes), Pipelines::Skip), kernels.len());
        attempt(&call, &trial)?;
        let used = trial.into_kernels().into_iter();
        kernels.extend(used.filter(|kernel| seen.insert(kernel.variant.clone())).map(Box::new));
        if kernels.len() > limit {
            return Err(Error::TooManyPipelines { op, limit });
        }
        fruitless += 1;
        if kernels.len() > count {
            fruitless = 0;
            witnesses.push(sizes);
        }
        sizes = dice.vary(&given, &witnesses);
    }
    Ok(Found { gpu, op, kernels, witnesses })
}

/// That no call could be made at a trial's sizes is no failure.
fn attempt(call: impl Fn(&Trial) -> Result<()>, trial: &Trial) -> Result<()> {
    call(trial).or_else(|error| match error {
        Error::Compile { .. }
        | Error::DeviceLost { .. }
        | Error::Index { .. }
        | Error::WorkFailed { .. }
        | Error::Internal { .. } => Err(error),
        _ => Ok(()),
    })
}
