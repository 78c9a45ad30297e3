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
    tuning::pose_as_integrated(&gpu);
    let start = Instant::now();
    let tuned = gpu.tune()?;
    println!("{tuned}\nThat took {:.1} s.\n", start.elapsed().as_secs_f64());
    let plan_as = |pose: usize| {
        match pose {
            0 => tuning::pose_as_itself(&gpu),
            1 => tuning::pose_as_integrated(&gpu),
            _ => gpu.set_tuning(&tuned)?,
        }
        Result::Ok(())
    };

    let cases = Vec::from_iter(rows::headline().into_iter().map(|(case, _)| case).filter(Case::is_matmul));
    for pose in 0..3 {
        plan_as(pose)?;
        // A failure comes up again when the row is timed.
        on_all_cores(&cases, |case| drop(case.make(&gpu).and_then(|inputs| case.call(&inputs, None))));
    }
    wake(&gpu)?;

    println!(
        "| Work | With the built-in speeds, ms | Posing, of that speed | Then tuned |\n|---|--:|--:|--:|"
    );
    for case in &cases {
        let (mut call, mut least) = (case.prepare(case.make(&gpu)?)?.0, [f64::INFINITY; 3]);
        // In turns, since the clock follows what has just run.
        for pose in (0..3).cycle().take(9) {
            plan_as(pose)?;
            least[pose] = least[pose].min(seconds(&gpu, FILL, &mut call)?);
        }
        let [_, posing, tuned] = least.map(|taken| 100.0 * least[0] / taken);
        println!("| {} | {:.4} | {posing:.0}% | {tuned:.0}% |", case.name, 1e3 * least[0]);
    }
    Ok(())
}
