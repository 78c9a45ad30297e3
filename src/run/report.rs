//! What a program says of itself. It is for people: names and counts change between releases.

use std::fmt;
use std::time::Duration;

use super::explain::KernelUse;

/// What [`Program::explain`](crate::Program::explain) gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProgramExplanation {
    /// In the order in which they run.
    pub calls: Vec<CallUse>,
    /// Those of one run.
    pub dispatches: u64,
    /// The memory that the temporaries and the ops' own scratch share.
    pub scratch_bytes: u64,
}

/// One call of a [`ProgramExplanation`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallUse {
    /// Its name, as in an error.
    pub op: &'static str,
    /// In the order of first use.
    pub kernels: Vec<KernelUse>,
}

impl fmt::Display for ProgramExplanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, CallUse { op, kernels }) in self.calls.iter().enumerate() {
            writeln!(f, "{index}: {op}")?;
            kernels.iter().try_for_each(|used| writeln!(f, "    {used}"))?;
        }
        write!(
            f,
            "calls {}, dispatches {}, scratch {} bytes",
            self.calls.len(),
            self.dispatches,
            self.scratch_bytes
        )
    }
}

/// What [`Program::profile`](crate::Program::profile) gives. It prints as a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProgramProfile {
    /// In the order of the calls.
    pub rows: Vec<KernelTime>,
}

/// One row of a [`ProgramProfile`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// The index of its call in [`ProgramExplanation::calls`].
    pub call: usize,
    /// That call's name.
    pub op: &'static str,
    /// One of that call's kernels.
    pub kernel: KernelUse,
    /// The GPU's time for all its dispatches.
    pub time: Duration,
}

impl fmt::Display for ProgramProfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total: Duration = self.rows.iter().map(|row| row.time).sum();
        let width = self.rows.iter().map(|row| row.op.len()).fold("total".len(), usize::max);
        let micros = |time: Duration| 1e6 * time.as_secs_f64();
        writeln!(f, " call  {:width$}      GPU µs   share  dispatches  kernel", "op")?;
        for KernelTime { call, op, kernel: KernelUse { variant, dispatches, .. }, time } in &self.rows {
            let share = 100.0 * time.div_duration_f64(total.max(Duration::from_nanos(1)));
            writeln!(
                f,
                "{call:5}  {op:width$}  {:10.1}  {share:5.1}%  {dispatches:10}  {variant}",
                micros(*time)
            )?;
        }
        write!(f, "       {:width$}  {:10.1}", "total", micros(total))
    }
}
