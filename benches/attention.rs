//! Times attention, here and in PyTorch's `scaled_dot_product_attention`.
//!
//! `cargo bench --bench attention` needs `python3` with torch.

#[expect(dead_code, reason = "the comparison uses the rest")]
mod common;

use std::error::Error;
use std::time::Duration;

use common::{on_all_cores, run_python, seconds, wake};
use serde_json::{Value, json};
use widetile::DType::{self, *};
use widetile::ops::Attention;
use widetile::{Gpu, Result, Tensor};

const FILL: Duration = Duration::from_millis(50);

/// Batch, heads, key heads, queries, keys and depth.
type Sizes = [usize; 6];

const PROMPT: Sizes = [1, 32, 8, 4096, 4096, 128];
const TOKEN: Sizes = [1, 32, 8, 1, 32768, 128];

/// `attention.py` knows each option by these words.
const ROWS: &[(DType, Sizes, &str)] = &[
    (F16, PROMPT, "causal"),
    (F16, PROMPT, ""),
    (F16, [1, 11, 11, 20064, 20064, 64], ""),
    (F16, [64, 12, 12, 197, 197, 64], ""),
    (F16, TOKEN, ""),
    (F16, [32, 32, 8, 1, 4096, 128], ""),
    (F32, PROMPT, "causal"),
    (F16, [1, 32, 8, 4096, 4096, 80], "causal"),
    (F16, [1, 32, 8, 4001, 4001, 96], "causal"),
    (F16, [1, 16, 8, 4096, 4096, 256], "causal"),
    (F16, [16, 16, 16, 577, 577, 72], ""),
    (F16, [1, 32, 8, 1, 30011, 80], ""),
    (F16, [32, 32, 8, 1, 4001, 96], ""),
    (F16, [8, 64, 8, 1, 8192, 128], ""),
    (F16, [1, 32, 32, 4096, 4096, 64], "a triangular mask"),
    (BF16, PROMPT, "causal"),
    (BF16, TOKEN, ""),
    (F16, PROMPT, "causal, portable kernels"),
    (F16, TOKEN, "portable kernels"),
];

fn main() -> Result<(), Box<dyn Error>> {
    run_python(include_str!("attention.py"), &measure()?)
}

fn call(
    gpu: &Gpu,
    &(dtype, [batch, heads, key_heads, queries, keys, depth], options): &(DType, Sizes, &str),
) -> Result<Attention> {
    let normal = |heads, lines, seed| Tensor::normal(gpu, &[batch, heads, lines, depth], seed, dtype);
    let call = Attention::new(
        &normal(heads, queries, 0)?,
        &normal(key_heads, keys, 1)?,
        &normal(key_heads, keys, 2)?,
    );
    Ok(if options.contains("causal") {
        call.causal()
    } else if options.contains("mask") {
        let positions = Tensor::arange(gpu, 0, keys, 1, I32)?;
        call.mask(&positions.le(positions.unsqueeze(1)?)?)
    } else {
        call
    })
}

fn measure() -> Result<Value> {
    let (gpu, portable) = (Gpu::new()?, Gpu::new()?);
    portable.set_portable_kernels(true);
    let device = |options: &str| if options.contains("portable") { &portable } else { &gpu };
    let calls = ROWS.iter().map(|row| call(device(row.2), row)).collect::<Result<Vec<_>>>()?;
    // The device's clock falls while kernels are built, so they all are built first.
    on_all_cores(&calls, |call| _ = call.warm_up());
    wake(&gpu)?;
    let mut rows = Vec::new();
    for (&(dtype, sizes, options), call) in ROWS.iter().zip(&calls) {
        let seconds = seconds(device(options), FILL, || call.run().map(drop))?;
        rows.push(
            json!({"dtype": dtype.to_string(), "sizes": sizes, "options": options, "seconds": seconds}),
        );
    }
    Ok(json!({"adapter": gpu.adapter_info().name, "rows": rows}))
}
