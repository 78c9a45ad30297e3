//! Shows what `Gpu::tune` recovers where the built-in speeds are wrong. It times the headline products as this
//! device plans them, then posing as an unknown integrated GPU, and then once that has been tuned.
//!
//! `cargo bench --features unstable-tuning --bench tuning`.

#[expect(dead_code, reason = "the comparison uses the rest")]
mod common;

use std::time::{Duration, Instant};

use common::case::Case;
use common::{on_all_cores, rows, seconds, wake};
use widetile::{Gpu, Result, tuning};

const FILL: Duration = Duration::from_millis(20);

fn main() -> Result<()> {
    let gpu = Gpu::new()?;
    let cases = Vec::from_iter(rows::headline().into_iter().map(|(case, _)| case).filter(Case::is_matmul));
    let built_in = time_all(&gpu, &cases)?;
    tuning::pose_as_integrated(&gpu);
    let posing = time_all(&gpu, &cases)?;
    let start = Instant::now();
    let tuning = gpu.tune()?;
    println!("{tuning}\nThat took {:.1} s.\n", start.elapsed().as_secs_f64());
    gpu.set_tuning(&tuning)?;
    let tuned = time_all(&gpu, &cases)?;

    println!(
        "| Work | With the built-in speeds, ms | Posing, of that speed | Then tuned |\n|---|--:|--:|--:|"
    );
    for (index, case) in cases.iter().enumerate() {
        let [posing, tuned] = [&posing, &tuned].map(|times| 100.0 * built_in[index] / times[index]);
        println!("| {} | {:.4} | {posing:.0}% | {tuned:.0}% |", case.name, 1e3 * built_in[index]);
    }
    Ok(())
}

fn time_all(gpu: &Gpu, cases: &[Case]) -> Result<Vec<f64>> {
    // A failure comes up again when the row is timed.
    on_all_cores(cases, |case| drop(case.make(gpu).and_then(|inputs| case.call(&inputs, None))));
    wake(gpu)?;
    cases.iter().map(|case| seconds(gpu, FILL, case.prepare(case.make(gpu)?)?.0)).collect()
}
