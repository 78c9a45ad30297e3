//! Asking what a call would do.

use std::fmt;

use super::execute::{Pipelines, plan};
use super::op::{Op, Targets};
use crate::Result;
use crate::kernel::Kernel;
use crate::plan::grids;

/// The kernels that a call would use. It is for people: names and counts change between releases.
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

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |used: &KernelUse| {
            format!("{}: pieces {}, dispatches {}", used.variant, used.pieces, used.dispatches)
        };
        f.write_str(&self.kernels.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// Plans `op` and does not run it. With `Pipelines::Build` that warms it up.
pub(crate) fn explain<const N: usize>(
    op: &Op<N>,
    targets: Targets<N>,
    wanted: Pipelines,
) -> Result<Explanation> {
    let (recording, profile) = (plan(op, targets, wanted)?.recording, op.gpu.engine.profile());
    let unused = |Kernel { variant, .. }: &Kernel| KernelUse {
        name: variant.template.into(),
        variant: variant.to_string(),
        pieces: 0,
        dispatches: 0,
    };
    let mut kernels = Vec::from_iter(recording.kernels.iter().map(|kernel| unused(kernel)));
    for (command, times) in recording.runs().flat_map(|(run, times)| run.iter().zip(std::iter::repeat(times)))
    {
        let used = &mut kernels[command.kernel];
        used.pieces += times;
        used.dispatches +=
            times * grids(command.groups, command.cost, profile.grid_side, profile.pass_cost).len() as u64;
    }
    Ok(Explanation { kernels })
}
