//! Recorded programs, and the timestamps that profile them.

use widetile::DType::*;
use widetile::{Error, Gpu, Result, Tensor};

pub fn check(gpu: &Gpu) -> Result<bool> {
    println!("\nprograms");
    // More dispatches than one submission holds, through temporaries that take turns in their memory.
    let x = Tensor::zeros(gpu, &[4096], I32)?;
    let (step, ()) = gpu.record(|| x.copy_from(&(1..=300).try_fold(x.clone(), |sum, k| sum.add(k))?))?;
    step.run()?;
    step.run()?;
    let runs = crate::tell([("two runs of 300 steps", x.to_vec::<i32>()? == [2 * 45150; 4096])]);
    let timestamps = match step.profile() {
        Err(Error::NoTimestamps { .. }) => true,
        profile => crate::tell([("timestamps", profile?.rows.iter().any(|row| !row.time.is_zero()))]),
    };
    Ok(runs && timestamps)
}
