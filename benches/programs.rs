//! Times the examples `gpt2` and `nearest` on random weights, here and in PyTorch.
//!
//! `cargo bench --bench programs` needs `python3` with torch and transformers.

#[expect(dead_code, reason = "the comparison uses the rest")]
mod common;
#[expect(dead_code, reason = "no row samples")]
#[path = "../examples/gpt2/model.rs"]
mod model;
#[path = "../examples/nearest/search.rs"]
mod search;

use std::cell::Cell;
use std::error::Error;
use std::time::Duration;

use common::{run_python, seconds, wake};
use model::{Config, Gpt2};
use serde_json::{Value, json};
use widetile::{DType, Gpu, Tensor};

const FILL: Duration = Duration::from_millis(200);
const SMALL: Config =
    Config { vocabulary: 50257, context: 1024, width: 768, heads: 12, layers: 12, eps: 1e-5 };
/// How many tokens are generated in a row, so that the cache takes lengths of every alignment.
const RUN: usize = 64;

fn main() -> Result<(), Box<dyn Error>> {
    run_python(include_str!("programs.py"), &measure()?)
}

fn measure() -> widetile::Result<Value> {
    let (gpu, seed) = (Gpu::new()?, Cell::new(0));
    let normal = |shape: &[usize]| Tensor::normal(&gpu, shape, seed.replace(seed.get() + 1), DType::F32);
    let gpt2 = Gpt2::load(SMALL, &|_, shape| normal(shape)? * 0.02)?;
    let prompt = Tensor::arange(&gpu, 0, SMALL.context as u32, 1, DType::I64)?;
    let next = |tokens: &Tensor, past| {
        let token = model::greedy(&gpt2.logits(tokens, past)?)?;
        token.item::<i64>().map(|_| token)
    };
    let table = search::unit_rows(&normal(&[SMALL.vocabulary, SMALL.width])?)?;

    let mut rows = Vec::new();
    let mut row = |program: &str, size: usize, calls: usize, call: &dyn Fn() -> widetile::Result<()>| {
        // The device idles while pipelines are built.
        call().and_then(|()| wake(&gpu))?;
        rows.push(json!([program, size, seconds(&gpu, FILL, call)? / calls as f64]));
        widetile::Result::Ok(())
    };
    for len in [512, 77] {
        row("prompt", len, 1, &|| next(&prompt.narrow(0, 0, len)?, 0).map(drop))?;
    }
    for past in [16, 512, 950] {
        let first = next(&prompt.narrow(0, 0, past)?, 0)?;
        row("token", past, RUN, &|| {
            (past..past + RUN).try_fold(first.clone(), |token, past| next(&token, past)).map(drop)
        })?;
    }
    for count in [4096, 100] {
        let queries = table.narrow(0, 0, count)?.copy()?;
        row("nearest", count, 1, &|| search::nearest(&queries, &table, 10).map(drop))?;
    }
    Ok(json!({"adapter": gpu.adapter_info().name, "run": RUN, "rows": rows}))
}
