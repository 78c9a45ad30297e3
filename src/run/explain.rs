//! Asking what a call would do.

use std::fmt;

use super::execute::{Pipelines, Planned, plan};
use super::op::{Op, Targets};
use crate::Result;
use crate::device::Profile;
use crate::kernel::{Kernel, Recording};
use crate::memory::Storage;
use crate::plan::{Buffer, grids};

/// The kernels and the scratch that a call would use. It is for people: names and counts change between releases.
///
/// ```
/// # use widetile::{DType, Gpu, Tensor, ops::Matmul};
/// # let gpu = Gpu::new()?;
/// let a = Tensor::ones(&gpu, &[256, 256], DType::F32)?;
/// let explanation = Matmul::new(&a, &a).explain()?;
/// println!("{explanation}");
/// assert!(explanation.kernels[0].name.starts_with("matmul/"));
/// # Ok::<(), widetile::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// In the order of first use.
    pub kernels: Vec<KernelUse>,
    /// The memory that it takes while it runs, beside its inputs and its results.
    pub scratch_bytes: u64,
}

/// One kernel of an [`Explanation`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelUse {
    /// Its file under `wgsl/`, such as `matmul/tiled`.
    pub name: String,
    /// The name with its dtypes and tile sizes, as GPU profilers show it.
    pub variant: String,
    /// How many pieces of the work it takes, each with its own bindings.
    pub pieces: u64,
    /// How many dispatches those need, to fit the device's grid and its watchdog.
    pub dispatches: u64,
}

impl fmt::Display for KernelUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: pieces {}, dispatches {}", self.variant, self.pieces, self.dispatches)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kernels.iter().try_for_each(|used| writeln!(f, "{used}"))?;
        write!(f, "scratch: {} bytes", self.scratch_bytes)
    }
}

/// Plans `op` and does not run it. With `Pipelines::Build` that warms it up.
pub(crate) fn explain<const N: usize>(
    op: &Op<N>,
    targets: Targets<N>,
    wanted: Pipelines,
) -> Result<Explanation> {
    let (Planned { mut recording, outputs, .. }, engine) = (plan(op, targets, wanted)?, &op.gpu.engine);
    // New results are planned as scratch, but do not count as it.
    for place in outputs.map(|output| output.place) {
        let result = Storage::new(&engine.memory, place.bytes, Default::default());
        recording.buffers[place.buffer as usize] = Buffer::Given(result);
    }
    let kernels = kernel_uses(&recording, &engine.profile());
    Ok(Explanation { kernels, scratch_bytes: recording.scratch_slots().bytes() })
}

pub(super) fn kernel_uses(recording: &Recording, profile: &Profile) -> Vec<KernelUse> {
    let unused = |Kernel { variant, .. }: &Kernel| KernelUse {
        name: variant.template.into(),
        variant: variant.to_string(),
        pieces: 0,
        dispatches: 0,
    };
    let mut kernels = Vec::from_iter(recording.kernels.iter().map(|kernel| unused(kernel)));
    for (run, times) in recording.runs() {
        for command in &recording.commands[run] {
            let used = &mut kernels[command.kernel];
            used.pieces += times;
            used.dispatches += times
                * grids(command.groups, command.cost, profile.grid_side, profile.pass_cost, profile.cores())
                    .len() as u64;
        }
    }
    kernels
}
