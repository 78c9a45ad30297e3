//! Recording calls once, to run them with one call.

use std::fmt;

use super::explain::kernel_uses;
use super::report::{CallUse, KernelTime, ProgramExplanation, ProgramProfile};
use crate::device::Profile;
use crate::queue::Replay;
use crate::{Gpu, Result};

/// Calls that were planned once by [`Gpu::record`], and can be run any number of times.
///
/// A run has the effect that the calls would have had, bit for bit. It plans nothing, takes no memory from the budget
/// and builds no pipeline, so a step of many small calls costs the host far less. The program holds its scratch, and
/// every tensor that it reads or writes, until it is dropped.
///
/// ```
/// use widetile::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let x = Tensor::from_slice(&gpu, &[1, 2, 3], &[3])?;
/// let (step, total) = gpu.record(|| {
///     (x.expr() * 2).run_into(&x)?;
///     x.sum(..)
/// })?;
/// step.run()?;
/// assert_eq!(total.item::<i64>()?, 12);
///
/// x.write(&[5, 0, 0])?;
/// step.run()?;
/// step.run()?;
/// assert_eq!(total.item::<i64>()?, 20);
/// # Ok::<(), widetile::Error>(())
/// ```
#[must_use = "nothing happens until run()"]
pub struct Program {
    replay: Replay,
    /// What it was cut into dispatches by. A later tuning does not change them.
    profile: Profile,
    gpu: Gpu,
}

impl Gpu {
    /// Records the calls that `calls` makes on this `Gpu` from this thread, and runs none of them. Returns them as a
    /// [`Program`], with what `calls` returned.
    ///
    /// - Tensors from outside are read as they are at each run. Shapes, scalars, seeds and host data are fixed, so put
    ///   whatever varies in a tensor.
    /// - A tensor that is made inside, and still held when this returns, is an output, which each run overwrites.
    ///   The rest share scratch by their lifetimes.
    /// - Running another program inside adds its work.
    ///
    /// # Errors
    /// Those of `calls`, and [`OutOfMemory`](crate::Error::OutOfMemory) if the outputs and the scratch pass the budget.
    /// After an error or a panic, nothing has run. A read, a wait or another `record` inside gives
    /// [`InRecord`](crate::Error::InRecord), and using an output before the first run gives
    /// [`NotRun`](crate::Error::NotRun).
    pub fn record<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<(Program, T)> {
        let call = self.call("record");
        let (replay, result) = Replay::record(&call, calls)?;
        Ok((Program { replay, profile: call.profile, gpu: self.clone() }, result))
    }
}

impl Program {
    /// Queues the calls, and returns without waiting for them. Runs from several threads take turns.
    ///
    /// # Errors
    /// [`DeviceLost`](crate::Error::DeviceLost), and the error of any input that is already known to be spoiled, in
    /// which case nothing is queued. As with any call, a bad index or failed work shows when a result is read.
    pub fn run(&self) -> Result<()> {
        self.replay.run(&self.gpu.call("Program::run").replaying())
    }

    /// Lists the calls, their kernels, the dispatches and the bytes of scratch.
    ///
    /// ```
    /// # use widetile::{DType, Gpu, Tensor};
    /// # let gpu = Gpu::new()?;
    /// let x = Tensor::ones(&gpu, &[1024], DType::F32)?;
    /// let (step, _) = gpu.record(|| x.exp()?.sum(..))?;
    /// println!("{}", step.explain());
    /// assert_eq!(step.explain().calls[1].op, "sum");
    /// assert_eq!(step.explain().scratch_bytes, 4096);
    /// # Ok::<(), widetile::Error>(())
    /// ```
    pub fn explain(&self) -> ProgramExplanation {
        let calls = self.replay.calls.iter();
        let calls = Vec::from_iter(
            calls.map(|call| CallUse { op: call.op, kernels: kernel_uses(&call.recording, &self.profile) }),
        );
        let dispatches = calls.iter().flat_map(|call| &call.kernels).map(|used| used.dispatches).sum();
        ProgramExplanation { calls, dispatches, scratch_bytes: self.replay.scratch_bytes() }
    }

    /// Runs the program once, waits for it, and gives the GPU's time for each kernel of each call.
    ///
    /// Each dispatch is submitted and timed alone, which adds a few microseconds to it. An idle GPU may lower its
    /// clock, so [`run`](Self::run) the program for a while first.
    ///
    /// # Errors
    /// As [`run`](Self::run), [`NoTimestamps`](crate::Error::NoTimestamps) on a device that has none,
    /// [`CannotWait`](crate::Error::CannotWait) in a browser, and [`WorkFailed`](crate::Error::WorkFailed).
    pub fn profile(&self) -> Result<ProgramProfile> {
        let times = self.replay.time(&self.gpu.call("Program::profile"))?;
        let mut rows = Vec::new();
        for (call, (CallUse { op, kernels }, times)) in
            self.explain().calls.into_iter().zip(times).enumerate()
        {
            rows.extend(kernels.into_iter().zip(times).map(|(kernel, time)| KernelTime {
                call,
                op,
                kernel,
                time,
            }));
        }
        Ok(ProgramProfile { rows })
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Program({} calls, {} bytes of scratch)",
            self.replay.calls.len(),
            self.replay.scratch_bytes()
        )
    }
}
