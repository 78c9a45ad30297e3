//! `--tune`. All that goes to standard output parses as the `Tuning`: the rest is in comments.

use std::error::Error;

use widetile::DType::{self, *};
use widetile::{Gpu, Result, wgpu};

use crate::{pattern, rate};

struct Progress;

impl log::Log for Progress {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("widetile")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            eprintln!("{}", record.args());
        }
    }

    fn flush(&self) {}
}

pub fn run() -> Result<(), Box<dyn Error>> {
    log::set_logger(&Progress).map_err(|error| error.to_string())?;
    log::set_max_level(log::LevelFilter::Info);
    let gpu = Gpu::new()?;
    let info = gpu.adapter_info();
    println!(
        "# widetile {} on {}, {} {}",
        env!("CARGO_PKG_VERSION"),
        info.name,
        info.driver,
        info.driver_info
    );
    let side = if info.device_type == wgpu::DeviceType::Cpu { 128 } else { 2048 };
    let shapes = [[side; 3], [side - 1, side + 1, side - 3], [side / 4; 3], [32, 2 * side, 2 * side]];
    let products =
        Vec::from_iter([F32, F16].into_iter().flat_map(|dtype| shapes.map(|shape| (dtype, shape))));

    // Tuning changes nothing until it is set, and leaves the GPU awake.
    let tuning = gpu.tune()?;
    print!("{tuning}");
    let before = time_all(&gpu, &products)?;
    gpu.set_tuning(&tuning)?;
    let after = time_all(&gpu, &products)?;
    println!("# {:28} {:>10} {:>10}", "GFLOP/s", "before", "after");
    for (((dtype, [m, k, n]), before), after) in products.iter().zip(before).zip(after) {
        println!("# {:28} {before:10.1} {after:10.1}", format!("matmul {dtype} {m}x{k}x{n}"));
    }
    Ok(())
}

fn time_all(gpu: &Gpu, products: &[(DType, [usize; 3])]) -> Result<Vec<f64>, Box<dyn Error>> {
    let mut operands = Vec::new();
    // All are built and checked first, so that the GPU's clock does not fall between the timings.
    for &(dtype, [m, k, n]) in products {
        let (a, b) = (pattern::tensor(gpu, &[m, k], dtype, 0)?, pattern::tensor(gpu, &[k, n], dtype, 1)?);
        if pattern::wrong_in_product(&a.matmul(&b)?, &[m, k], &[k, n])? > 0 {
            return Err(format!("matmul {dtype} {m}x{k}x{n} is WRONG").into());
        }
        operands.push((a, b, 2 * m * k * n));
    }
    let rates =
        || operands.iter().map(|(a, b, work)| rate(gpu, *work, || a.matmul(b))).collect::<Result<Vec<_>>>();
    // The earlier rounds raise the clock.
    Ok(rates().and(rates()).and(rates())?)
}
