//! Prints what a bug report needs: the adapter, its limits, the self-tests, and for a few calls the
//! kernels chosen, whether the result is right, and the rate.
//!
//! It exits with 1 on any wrong result or error, and with 3 if all was right though a self-test failed.
//!
//! `cargo run --release --example doctor`. With `-- --adapter` it stops after the limits. With
//! `-- --tune` it prints a `Tuning` instead, and the rates of some products without and with it.

mod attention;
mod conv;
mod floats;
mod formulas;
mod functions;
mod fused;
mod ggml;
mod indexing;
mod lines;
#[path = "../tour/pattern.rs"]
mod pattern;
mod programs;
mod reference;
mod tune;
mod weights;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use widetile::DType::{self, *};
use widetile::ops::{Elementwise, Explanation, Matmul, Precision, Scan};
use widetile::{Gpu, Result, Tensor, wgpu};

/// The library fell back to its portable kernels, and their results were right.
const ONLY_SELF_TESTS_FAILED: u8 = 3;

/// Shows why the library gave up a kernel.
struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        println!("{} from {}: {}", record.level(), record.target(), record.args());
    }

    fn flush(&self) {}
}

fn main() -> Result<ExitCode, String> {
    if std::env::args_os().any(|argument| argument == "--tune") {
        return tune::run().map(|()| ExitCode::SUCCESS).map_err(|error| error.to_string());
    }
    log::set_logger(&Warnings).map_err(|error| error.to_string())?;
    log::set_max_level(log::LevelFilter::Warn);
    println!("widetile {} on {} {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH);
    let gpu = Gpu::new().map_err(|error| error.to_string())?;
    describe(&gpu);
    if std::env::args_os().any(|argument| argument == "--adapter") {
        return Ok(ExitCode::SUCCESS);
    }

    let side = if gpu.adapter_info().device_type == wgpu::DeviceType::Cpu { 256 } else { 2048 };
    let self_tests = self_tests(&gpu);
    let has_fallen_back = matches!(self_tests, Ok(false));
    let mut outcomes = vec![self_tests.map(|_| true)];
    for dtype in [F32, F16, BF16] {
        outcomes.push(product(&gpu, dtype, [side; 3], Precision::Full));
    }
    outcomes.push(product(&gpu, F32, [side; 3], Precision::Split));
    outcomes.push(product(&gpu, F16, [side - 1, side + 1, side - 3], Precision::Full));
    outcomes.push(product(&gpu, F16, [1, 2 * side, 2 * side], Precision::Full));
    outcomes.extend([[4 * side; 2], [4 * side * side + 1, 3]].map(|shape| sum(&gpu, shape)));
    outcomes.extend([(F32, -1), (F32, 0), (Bool, -1)].map(|(dtype, axis)| scan(&gpu, dtype, side, axis)));
    outcomes.push(matrices_are_used(&gpu));
    outcomes.push(fused::check(&gpu));
    outcomes.push(weights::check(&gpu));
    outcomes.push(attention::check(&gpu));
    outcomes.push(conv::check(&gpu));
    outcomes.push(floats::check(&gpu));
    outcomes.push(functions::check(&gpu));
    outcomes.push(formulas::check(&gpu));
    outcomes.push(programs::check(&gpu));
    outcomes.push(lines::check(&gpu));
    outcomes.push(indexing::check(&gpu));

    // One failure must not hide the rest, so they are told last.
    let failures = outcomes.iter().filter(|outcome| !matches!(outcome, Ok(true))).count();
    outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).for_each(|error| println!("error: {error}"));
    println!("\n{} pipelines, {:?}", gpu.pipeline_count(), gpu.memory());
    match (failures, has_fallen_back) {
        (0, false) => Ok(ExitCode::SUCCESS),
        (0, true) => {
            println!("every result is right, but a self-test FAILED, so slower kernels were used");
            Ok(ONLY_SELF_TESTS_FAILED.into())
        }
        _ => Err(format!("{failures} checks failed")),
    }
}

fn describe(gpu: &Gpu) {
    let (info, limits) = (gpu.adapter_info(), gpu.device().limits());
    println!(
        "adapter: {} ({:?}) on {}, {} {}",
        info.name, info.device_type, info.backend, info.driver, info.driver_info
    );
    println!("features in use: {}", gpu.device().features());
    println!("subgroups: {} to {} wide", info.subgroup_min_size, info.subgroup_max_size);
    println!("largest buffer: {} bytes", limits.max_buffer_size);
    println!("largest binding: {} bytes", limits.max_storage_buffer_binding_size);
    println!("storage bindings: {}", limits.max_storage_buffers_per_shader_stage);
    println!("workgroup memory: {} bytes", limits.max_compute_workgroup_storage_size);
    println!("workgroups a dimension: {}", limits.max_compute_workgroups_per_dimension);
}

fn self_tests(gpu: &Gpu) -> Result<bool> {
    let tests = gpu.self_tests()?;
    for test in &tests {
        println!("self-test of {}: {}", test.name, if test.passed { "passed" } else { "FAILED" });
    }
    Ok(tests.iter().all(|test| test.passed))
}

/// Asked after the products have run, since a kernel that does not build is given up then.
fn matrices_are_used(gpu: &Gpu) -> Result<bool> {
    let (tests, mut are_used) = (gpu.self_tests()?, true);
    for dtype in [F16, F32] {
        let square = Tensor::ones(gpu, &[256, 256], dtype)?;
        let kernels = Matmul::new(&square, &square).explain()?.kernels;
        if tests.iter().any(|test| test.passed && test.name == format!("{dtype} cooperative matrices"))
            && !kernels.iter().any(|kernel| kernel.name == "matmul/cooperative")
        {
            println!("\n{dtype} cooperative matrices passed their self-test, and are UNUSED");
            are_used = false;
        }
    }
    Ok(are_used)
}

fn product(gpu: &Gpu, dtype: DType, [m, k, n]: [usize; 3], precision: Precision) -> Result<bool> {
    let (a, b) = (pattern::tensor(gpu, &[m, k], dtype, 0)?, pattern::tensor(gpu, &[k, n], dtype, 1)?);
    let matmul = Matmul::new(&a, &b).precision(precision);
    announce(&format!("matmul {dtype} {m}x{k}x{n}, {precision:?}"), &matmul.explain()?);
    let wrong = pattern::wrong_in_product(&matmul.run()?, &[m, k], &[k, n])?;
    report(gpu, wrong, (2 * m * k * n, "GFLOP/s"), || matmul.run())
}

fn sum(gpu: &Gpu, a: [usize; 2]) -> Result<bool> {
    let b = [a[1]];
    let add = Elementwise::add(&pattern::tensor(gpu, &a, F16, 0)?, pattern::tensor(gpu, &b, F16, 1)?);
    announce(&format!("add f16 {a:?} + {b:?}"), &add.explain()?);
    let wrong = pattern::wrong_in_sum(&add.run()?, &a, &b, drop)?;
    report(gpu, wrong, (4 * a[0] * a[1], "GB/s"), || add.run())
}

/// Long lines of ones, along memory or across it.
fn scan(gpu: &Gpu, dtype: DType, side: usize, axis: isize) -> Result<bool> {
    // Bools have their own kernel only where lines are too few for one pass.
    let lines = if dtype == Bool { 4 } else { 16 };
    let len = 16 / lines * side * side;
    let shape = if axis == 0 { [len, lines] } else { [lines, len] };
    let scan = Scan::sum(&Tensor::ones(gpu, &shape, dtype)?, axis);
    announce(&format!("cumsum {dtype} {shape:?} along axis {axis}"), &scan.explain()?);
    let result = scan.run()?;
    let sums = result.cast(F32)?.transpose(axis, -1)?.to_vec::<f32>()?;
    let wrong = sums.iter().enumerate().filter(|&(index, &sum)| sum != (index % len + 1) as f32).count();
    report(gpu, wrong as u64, ((dtype.size() + result.dtype().size()) * sums.len(), "GB/s"), || scan.run())
}

/// Printed before the call runs, in case it never returns.
fn announce(name: &str, kernels: &Explanation) {
    println!("\n{name}\n  {}", kernels.to_string().replace('\n', "\n  "));
}

fn report(
    gpu: &Gpu,
    wrong: u64,
    (work, unit): (usize, &str),
    call: impl Fn() -> Result<Tensor>,
) -> Result<bool> {
    println!("  {}, at {:.1} {unit}", if wrong == 0 { "right" } else { "WRONG" }, rate(gpu, work, call)?);
    Ok(wrong == 0)
}

/// The `work` of `call`, in billions a second.
fn rate(gpu: &Gpu, work: usize, call: impl Fn() -> Result<Tensor>) -> Result<f64> {
    let (start, mut calls) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_millis(100) {
        let more = calls.max(1);
        (0..more).try_for_each(|_| call().map(drop))?;
        gpu.sync()?;
        calls += more;
    }
    Ok((work * calls) as f64 / start.elapsed().as_secs_f64() / 1e9)
}

/// Prints a line for each check, and returns whether all hold.
fn tell<const N: usize>(checks: [(&str, bool); N]) -> bool {
    for (name, holds) in checks {
        println!("  {name}: {}", if holds { "right" } else { "WRONG" });
    }
    checks.iter().all(|&(_, holds)| holds)
}
