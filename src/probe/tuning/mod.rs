//! Measuring a device's speeds, and keeping them as text.

pub(crate) mod candidates;
mod fit;
mod measure;
mod stopwatch;
#[cfg(test)]
mod tests;
mod text;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use self::candidates::candidates;
use self::measure::measure;
use crate::device::check_can_block;
use crate::device::speeds::Speeds;
use crate::{Error, Gpu, Result};

/// The speeds that [`Gpu::tune`] measured on one adapter, for [`Gpu::set_tuning`].
///
/// It prints as a few lines of text, and parses from them. Later releases will read that text too.
/// `docs/tuning.md` has its format.
///
/// # Errors
/// Parsing gives [`Error::Tuning`] for text that is damaged, or that a later release wrote in a new format.
///
/// ```no_run
/// use widetile::{Gpu, Tuning};
///
/// let gpu = Gpu::new()?;
/// std::fs::write("tuning.txt", gpu.tune()?.to_string())?;
///
/// // In this run or a later one:
/// let tuning: Tuning = std::fs::read_to_string("tuning.txt")?.parse()?;
/// gpu.set_tuning(&tuning)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    adapter: String,
    speeds: Arc<Speeds>,
}

impl Gpu {
    /// Measures this device's cores, its memory and each candidate tile of matmul, in at most about 30 s.
    /// A tile is timed only after it has given a known answer. Progress goes to [`log`], at the level `Info`.
    ///
    /// It changes nothing: [`set_tuning`](Self::set_tuning) applies the result. Other work on the GPU
    /// meanwhile, or a debug build, makes the figures worse, and never a later result wrong.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if the budget lacks room for its tensors, which take up to 1 GiB,
    /// [`Error::Tuning`] if no tile was right, [`Error::CannotWait`] in a browser, and [`Error::DeviceLost`].
    pub fn tune(&self) -> Result<Tuning> {
        const OP: &str = "tune";
        self.engine.check_not_recording(OP)?;
        check_can_block(OP)?;
        let mut candidates = candidates(&self.engine.profile());
        if self.adapter_info().device_type == wgpu::DeviceType::Cpu {
            // A software adapter would spend all the time on building one large tile.
            candidates.retain(|candidate| candidate.tile.size.iter().all(|&len| len <= 32));
        }
        let speeds = measure(self, candidates, OP).map_err(|error| error.renamed(OP))?;
        Ok(Tuning { adapter: self.adapter_name(), speeds: Arc::new(speeds) })
    }

    /// Plans later calls by `tuning`, on this `Gpu` and its clones. The same tuning gives the same bits. Another may
    /// sum floats in another order, and take other pipelines, so set it before any warm-up.
    ///
    /// # Errors
    /// [`Error::Tuning`] if it was measured on another adapter or back end, [`Error::InCallback`] and
    /// [`Error::DeviceLost`]. Nothing changes then.
    pub fn set_tuning(&self, tuning: &Tuning) -> Result<()> {
        self.engine.device.check_usable("set_tuning")?;
        let (theirs, ours) = (&tuning.adapter, self.adapter_name());
        if *theirs != ours {
            let cause = format!("the tuning is for {theirs}, and this is {ours}; call tune() on this one");
            return Err(Error::Tuning { op: "set_tuning", cause });
        }
        self.engine.set_speeds(tuning.speeds.clone());
        Ok(())
    }

    /// The driver is left out, so that an update does not cost a program its tuning.
    fn adapter_name(&self) -> String {
        let info = self.adapter_info();
        text::in_one_line(&format!("{} on {}", info.name, info.backend.to_str()))
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::write(&self.adapter, &self.speeds))
    }
}

impl FromStr for Tuning {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = text::read(text).map_err(|cause| Error::Tuning { op: "Tuning::from_str", cause });
        read.map(|(adapter, speeds)| Self { adapter, speeds: Arc::new(speeds) })
    }
}
