//! The work that the benchmarks share, and how it is timed.

#[allow(dead_code, reason = "only two benchmarks have shaders of their own")]
pub mod bare;
pub mod case;
pub mod indexing;
pub mod rows;

use std::error::Error;
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use widetile::{DType, Gpu, Result};

/// The wall-clock time of `count` calls and then a sync.
pub fn time(gpu: &Gpu, count: u64, call: &mut impl FnMut() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    (0..count).try_for_each(|_| call())?;
    gpu.sync()?;
    Ok(start.elapsed())
}

/// The seconds that one warm call takes: the median of three runs, each long enough to fill `fill`.
pub fn seconds(gpu: &Gpu, fill: Duration, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    time(gpu, 1, &mut call)?;
    let (mut count, mut runs) = (1, Vec::new());
    while runs.len() < 3 {
        let taken = time(gpu, count, &mut call)?;
        if taken >= fill {
            runs.push(taken.as_secs_f64() / count as f64);
        } else {
            count = (1.2 * count as f64 * fill.div_duration_f64(taken)).ceil() as u64;
        }
    }
    runs.sort_by(f64::total_cmp);
    Ok(runs[1])
}

/// Keeps the device busy for three seconds. An idle GPU may take that long to raise its clock.
pub fn wake(gpu: &Gpu) -> Result<()> {
    let case = rows::product(DType::F32, [2048; 3]);
    let (call, _) = case.prepare(case.make(gpu)?)?;
    seconds(gpu, Duration::from_millis(800), call).map(drop)
}

/// Does `work` on each item, on every core. Building pipelines takes longer than timing them.
pub fn on_all_cores<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    let queue = Mutex::new(items.iter());
    let next = || queue.lock().ok()?.next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(&work));
        }
    });
}

/// Runs a Python `script`, whose argument is our `figures`. It imports from the package's root, where Cargo runs a benchmark.
#[allow(dead_code, reason = "the comparison has too many figures for an argument")]
pub fn run_python(script: &str, figures: &serde_json::Value) -> Result<(), Box<dyn Error>> {
    let python = Command::new("python3").args(["-c", script, &figures.to_string()]).status();
    let status = python.map_err(|error| format!("python3 could not be started: {error}"))?;
    if status.success() { Ok(()) } else { Err("PyTorch's half failed".into()) }
}
