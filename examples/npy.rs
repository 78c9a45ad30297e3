//! Runs one op on files that NumPy saved, and saves the result for NumPy.
//!
//! `cargo run --release --features npy --example npy -- matmul a.npy b.npy out.npy`

use std::error::Error;
use std::ffi::OsString;
use std::process::ExitCode;

use widetile::{Gpu, Tensor};

const USAGE: &str = "usage: npy [--f32] matmul A.npy B.npy OUT.npy
       npy [--f32] add A.npy B.npy OUT.npy
       npy [--f32] cumsum X.npy AXIS OUT.npy
--f32 converts the inputs to f32, which NumPy's default f64 needs.";

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Box<dyn Error>> {
    let (flags, arguments): (Vec<OsString>, Vec<_>) =
        std::env::args_os().skip(1).partition(|word| word == "--f32");
    let [op, first, second, out] = arguments.as_slice() else { return Err(USAGE.into()) };
    let gpu = Gpu::new()?;
    let load = |path| match flags.is_empty() {
        true => Tensor::load_npy(&gpu, path)
            .map_err(|error| error.to_string().replace("load_npy_as_f32", "--f32")),
        false => Tensor::load_npy_as_f32(&gpu, path).map_err(|error| error.to_string()),
    };
    let result = match op.to_str() {
        Some("matmul") => load(first)?.matmul(&load(second)?)?,
        Some("add") => load(first)?.add(load(second)?)?,
        Some("cumsum") => {
            let axis = second
                .to_string_lossy()
                .parse()
                .map_err(|_| format!("the axis, {second:?}, is not an integer"))?;
            load(first)?.cumsum(axis)?
        }
        _ => return Err(USAGE.into()),
    };
    result.save_npy(out)?;
    println!("{}: {} {:?}\n{result}", out.display(), result.dtype(), result.shape());
    Ok(())
}
