//! Times products by block weights, beside a copy and PyTorch's product by dense ones.
//!
//! `cargo bench --bench weights` needs `python3` with torch.

#[expect(dead_code, reason = "the comparison uses the rest")]
mod common;
#[expect(dead_code, reason = "only random weights are needed")]
#[path = "../examples/doctor/ggml.rs"]
mod ggml;

use std::error::Error;
use std::time::Duration;

use common::{on_all_cores, run_python, seconds, wake};
use serde_json::{Value, json};
use widetile::WeightFormat::{self, Q4_0, Q4_K, Q5_0, Q6_K, Q8_0};
use widetile::ops::Matmul;
use widetile::{DType, Gpu, Result, Tensor, Weights};

const FILL: Duration = Duration::from_millis(30);
/// Copies of a matrix take turns until they come to this many bytes, so that the cache holds none of them.
const UNCACHED_BYTES: usize = 200 << 20;

/// The dtype of x, then M, K and N, and the format.
type Row = (DType, [usize; 3], WeightFormat);

const MORE_ROWS: &[Row] = &[
    (DType::F32, [1, 4096, 14336], Q4_K),
    (DType::F32, [1, 14336, 4096], Q6_K),
    (DType::F32, [1, 896, 151_936], Q5_0),
    (DType::F32, [1, 2880, 50_257], Q8_0),
    (DType::F16, [2, 4096, 14336], Q4_K),
    (DType::F16, [8, 4096, 14336], Q4_K),
    (DType::F16, [32, 4096, 14336], Q4_K),
    (DType::F16, [512, 4096, 14336], Q4_K),
    (DType::F16, [512, 4096, 14336], Q6_K),
    (DType::F16, [777, 3584, 18944], Q4_0),
    (DType::BF16, [512, 4096, 14336], Q4_K),
    (DType::F32, [512, 4096, 14336], Q4_K),
];

fn main() -> Result<(), Box<dyn Error>> {
    run_python(include_str!("weights.py"), &measure()?)
}

/// A product by each copy of the weights, and the bytes of one.
fn calls(gpu: &Gpu, &(dtype, [m, k, n], format): &Row) -> Result<(Vec<Matmul>, usize)> {
    const DISTINCT_ROWS: usize = 257;
    let some = ggml::random(&mut fastrand::Rng::with_seed(0), format, DISTINCT_ROWS * k);
    let bytes = &some.repeat(n.div_ceil(DISTINCT_ROWS))[..some.len() / DISTINCT_ROWS * n];
    let x = Tensor::normal(gpu, &[m, k], 0, dtype)?;
    let call = |_| Ok(Matmul::linear(&x, &Weights::from_bytes(gpu, bytes, [n, k], format)?));
    Ok(((0..UNCACHED_BYTES.div_ceil(bytes.len())).map(call).collect::<Result<_>>()?, bytes.len()))
}

fn measure() -> Result<Value> {
    let gpu = Gpu::new()?;
    let logits = ggml::FORMATS.map(|format| (DType::F32, [1, 4096, 128_256], format));
    let rows = [&logits, MORE_ROWS].concat();
    let all = rows.iter().map(|row| calls(&gpu, row)).collect::<Result<Vec<_>>>()?;
    // The device's clock falls while kernels are built, so they all are built first.
    on_all_cores(&all, |(calls, _)| _ = calls[0].warm_up());
    wake(&gpu)?;
    let mut report = Vec::new();
    for ((dtype, sizes, format), (calls, bytes)) in rows.into_iter().zip(all) {
        let seconds = seconds(&gpu, FILL, || calls.iter().try_for_each(|call| call.run().map(drop)))?;
        report.push(json!({
            "dtype": dtype.to_string(), "sizes": sizes, "format": format.to_string(),
            "bytes": bytes, "seconds": seconds / calls.len() as f64,
        }));
    }
    Ok(json!({"adapter": gpu.adapter_info().name, "rows": report}))
}
