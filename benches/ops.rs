//! The headline rows under criterion, for telling whether a change made them slower.
//!
//! `cargo bench --bench ops [-- FILTER]`. Each sample waits for the device.

#[expect(dead_code, reason = "the comparison uses the rest")]
mod common;

use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use widetile::Gpu;

fn main() -> widetile::Result<()> {
    let gpu = Gpu::new()?;
    common::wake(&gpu)?;
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400))
        .configure_from_args();
    for (case, _) in [common::rows::headline(), common::indexing::headline()].concat() {
        let mut group = criterion.benchmark_group(if case.is_matmul() { "matmul" } else { "memory" });
        // Made on first use, so that a row which is filtered out takes no memory.
        let mut prepared = None;
        group.sampling_mode(SamplingMode::Flat).bench_function(&case.name, |bencher| {
            let prepare =
                || case.make(&gpu).and_then(|inputs| case.prepare(inputs)).expect("the row's inputs");
            let (call, _) = prepared.get_or_insert_with(prepare);
            bencher.iter_custom(|count| common::time(&gpu, count, call).expect("the row's call"));
        });
        group.finish();
    }
    criterion.final_summary();
    Ok(())
}
