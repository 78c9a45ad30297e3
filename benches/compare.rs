//! Times every row here and in PyTorch, and writes the headline table, its chart, and all the rows as a data file.
//!
//! `cargo bench --bench compare [-- FOLDER [FILTER]]` needs `python3` with torch and matplotlib. FILTER keeps
//! the rows whose names have any of its parts, which `|` separates.
//! It sends our figures to `compare.py`, which times PyTorch once this process has freed the device.

mod common;

use std::error::Error;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use common::case::{Case, Input, Op};
use common::{indexing, on_all_cores, rows, seconds, wake};
use serde_json::{Value, json};
use widetile::{DType, Gpu, Tensor};

const FILL: Duration = Duration::from_millis(20);
const GIBIBYTE: usize = 1 << 30;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let folder = arguments.next().unwrap_or("target/compare".into());
    let filter = arguments.next().unwrap_or_default();
    let mut python = Command::new("python3")
        .args(["-c", include_str!("compare.py"), &folder])
        .stdin(Stdio::piped())
        .spawn()
        .map_err(|error| format!("python3 could not be started: {error}"))?;
    let report = measure(&filter)?;
    python.stdin.take().ok_or("python3 has no input")?.write_all(report.to_string().as_bytes())?;
    if python.wait()?.success() { Ok(()) } else { Err("compare.py failed".into()) }
}

fn measure(filter: &str) -> widetile::Result<Value> {
    let gpu = Gpu::new()?;
    let first_results = first_results(&gpu)?;
    let headline =
        [rows::headline(), indexing::headline()].concat().into_iter().map(|(case, bar)| (case, Some(bar)));
    let survey = [
        rows::matmul_survey(),
        rows::fused_survey(),
        rows::memory_survey(),
        rows::lines_survey(),
        indexing::survey(),
    ]
    .concat()
    .into_iter()
    .map(|case| (case, None));
    let cases: Vec<_> = headline
        .chain(survey)
        .filter(|(case, _)| filter.split('|').any(|part| case.name.contains(part)))
        .collect();
    on_all_cores(&cases, |(case, _)| {
        if case.is_matmul() {
            // A failure comes up again when the row is timed.
            drop(case.make(&gpu).and_then(|inputs| case.call(&inputs, None)));
        }
    });

    wake(&gpu)?;
    let mut timed = Vec::new();
    for (case, bar) in &cases {
        match time_row(&gpu, case) {
            Ok((seconds, bytes)) => {
                eprintln!("widetile {:9.4} ms  {}", 1e3 * seconds, case.name);
                timed.push(json!({"case": case.describe(), "bar": bar, "seconds": seconds, "bytes": bytes}));
            }
            Err(error @ widetile::Error::OutOfMemory { .. }) => eprintln!("skipped {}: {error}", case.name),
            Err(error) => return Err(error),
        }
    }
    let info = gpu.adapter_info();
    let report = json!({
        "adapter": format!("{} ({}, driver {})", info.name, info.backend, info.driver_info),
        "rows": timed,
        "host": host_rows(&gpu)?,
        "first_results": first_results,
    });
    gpu.trim()?;
    Ok(report)
}

fn time_row(gpu: &Gpu, case: &Case) -> widetile::Result<(f64, u64)> {
    let (call, bytes) = case.prepare(case.make(gpu)?)?;
    Ok((seconds(gpu, FILL, call)?, bytes))
}

/// The seconds until each op's first result, on a device that has built nothing for it.
fn first_results(gpu: &Gpu) -> widetile::Result<Value> {
    let square = [2048; 2];
    let cases = [
        rows::add(DType::F32, &square, &square),
        rows::gelu(DType::F32, &square),
        rows::cumsum(DType::F32, &[1 << 22], 0),
        rows::along(Op::Sum(&[0]), DType::F32, &[1 << 22]),
        rows::layer_norm(DType::F32, square),
        rows::product(DType::F32, [2048; 3]),
        rows::product(DType::F16, [2048; 3]),
        rows::product(DType::BF16, [2048; 3]),
        rows::product(DType::BF16, [1024; 3]),
    ];
    let first = |case: &Case| {
        let upload = |Input { shape, dtype, .. }: &Input| {
            Tensor::from_bytes(gpu, &vec![1; shape.iter().product::<usize>() * dtype.size()], shape, *dtype)
        };
        let start = Instant::now();
        let inputs = case.inputs.iter().map(upload).collect::<widetile::Result<Vec<_>>>()?;
        case.call(&inputs, None)?.to_bytes()?;
        Ok(json!([case.name, start.elapsed().as_secs_f64()]))
    };
    cases.iter().map(first).collect()
}

/// Small calls and transfers, in seconds, under the names that `compare.py` uses.
fn host_rows(gpu: &Gpu) -> widetile::Result<Value> {
    let few = [1f32; 16];
    let small = Tensor::from_slice(gpu, &few, &[16])?;
    let round_trip = || Tensor::from_slice(gpu, &few, &[16])?.add(&small)?.to_vec::<f32>().map(drop);

    let len = GIBIBYTE / 4;
    let mut host = vec![1f32; len];
    let large = Tensor::from_slice(gpu, &host, &[len])?;
    Ok(json!({
        "add of 16 values, in a stream": seconds(gpu, FILL, || small.add(&small).map(drop))?,
        "upload, add and readback of 16 values": seconds(gpu, FILL, round_trip)?,
        "upload of 1 GiB": seconds(gpu, FILL, || Tensor::from_slice(gpu, &host, &[len]).map(drop))?,
        "download of 1 GiB into existing memory": seconds(gpu, FILL, || large.read_into(&mut host))?,
        "download of 1 GiB into new memory": seconds(gpu, FILL, || large.to_vec::<f32>().map(drop))?,
    }))
}
