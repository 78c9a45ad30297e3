//! Finding every kernel that a call could use, were its axes of other lengths.
//!
//! This works like coverage-guided fuzzing of the planners, which alone know their choices. Planning takes microseconds
//! and no memory, so the call is planned at random sizes until new kernels have long stopped appearing. Sizes that
//! found one are mutated further, which reaches the kernels that need several lengths to be right at once.

mod sizes;
#[cfg(test)]
mod tests;
mod trial;

use foldhash::HashSet;

use self::sizes::{Mutator, Sizes};
pub(crate) use self::trial::Trial;
use super::execute::{Pipelines, known};
use crate::kernel::Kernel;
use crate::{Error, Gpu, Result};

pub(crate) const OP: &str = "warm_up_all_sizes";
/// The search ends after this many trials in a row find nothing new, for each kernel found so far and at least.
const STALE_TRIALS_PER_KERNEL: usize = 400;
const MIN_STALE_TRIALS: usize = 10_000;

/// The kernels that a search found, and a corpus of sizes that between them use all of those.
struct Found {
    gpu: Gpu,
    op: &'static str,
    #[expect(clippy::vec_box, reason = "they are built as a recording's are")]
    kernels: Vec<Box<Kernel>>,
    corpus: Vec<Sizes>,
}

/// `call` makes its tensors through the trial, and then has the trial plan it.
pub(crate) fn warm_up(call: impl Fn(&Trial) -> Result<()>) -> Result<()> {
    loop {
        let Found { gpu, op, kernels, corpus } = search(&call)?;
        let before = known(&gpu);
        log::info!("{op}: building up to {} pipelines, for all sizes", kernels.len());
        gpu.engine.pipelines.precompile(&kernels);
        corpus.iter().try_for_each(|sizes| attempt(&call, &Trial::new(Some(sizes), Pipelines::Build)))?;
        // A kernel that did not build has ruled out a feature, so search again for those that replace it.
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
    let (mut kernels, mut corpus, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
    let (mut mutator, mut sizes, mut stale_trials) = (Mutator::new(gpu.memory().budget), given.clone(), 0);
    while stale_trials < MIN_STALE_TRIALS.max(STALE_TRIALS_PER_KERNEL * kernels.len()) {
        let (trial, count) = (Trial::new(Some(&sizes), Pipelines::Skip), kernels.len());
        attempt(&call, &trial)?;
        let used = trial.into_kernels().into_iter();
        kernels.extend(used.filter(|kernel| seen.insert(kernel.variant.clone())).map(Box::new));
        if kernels.len() > limit {
            return Err(Error::TooManyPipelines { op, limit });
        }
        stale_trials += 1;
        if kernels.len() > count {
            stale_trials = 0;
            corpus.push(sizes);
        }
        sizes = mutator.mutate(&given, &corpus);
    }
    Ok(Found { gpu, op, kernels, corpus })
}

/// Runs one trial. An error that only means that the call is invalid at these sizes is ignored.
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
