//! Times the examples `gpt2` and `nearest` on random weights, and a chain of small calls, here and in PyTorch.
//!
//! `cargo bench --bench programs` needs `python3` with torch and transformers.

#[expect(dead_code, reason = "the comparison uses the rest")]
mod common;
#[expect(dead_code, reason = "no row samples")]
#[path = "../examples/gpt2/model.rs"]
mod model;
#[expect(dead_code, reason = "only greedy tokens are timed")]
#[path = "../examples/common/sampling.rs"]
mod sampling;
#[path = "../examples/nearest/search.rs"]
mod search;

use std::cell::Cell;
use std::error::Error;
use std::time::Duration;

use common::bare::{bind_group, pipeline};
use common::{run_python, seconds, wake};
use model::{Config, Gpt2};
use serde_json::{Value, json};
use widetile::{DType, Gpu, Tensor, wgpu};

const FILL: Duration = Duration::from_millis(20);
const TURNS: usize = 7;
const SMALL: Config =
    Config { vocabulary: 50257, context: 1024, width: 768, heads: 12, layers: 12, eps: 1e-5 };
/// How many tokens are generated in a row, so that the cache takes lengths of every alignment.
const RUN: usize = 64;
/// The dependent calls in a chain, and the values that each takes.
const CHAIN: [usize; 2] = [1000, 4096];

fn main() -> Result<(), Box<dyn Error>> {
    run_python(include_str!("programs.py"), &measure()?)
}

fn measure() -> widetile::Result<Value> {
    let (gpu, seed) = (Gpu::new()?, Cell::new(0));
    let normal = |shape: &[usize]| Tensor::normal(&gpu, shape, seed.replace(seed.get() + 1), DType::F32);
    let gpt2 = Gpt2::load(SMALL, &|_, shape| normal(shape)? * 0.02)?;
    let prompt = Tensor::arange(&gpu, 0, SMALL.context as u32, 1, DType::I64)?;
    let next = |tokens: &Tensor, past| {
        let token = sampling::greedy(&gpt2.logits(tokens, past)?)?;
        token.item::<i64>().map(|_| token)
    };
    let table = search::unit_rows(&normal(&[SMALL.vocabulary, SMALL.width])?)?;

    let mut rows = serde_json::Map::new();
    let mut time = |times: usize, work: &[(String, Work)]| {
        rows.extend(in_turns(&gpu, work)?.map(|(name, taken)| (name, json!(taken / times as f64))));
        widetile::Result::Ok(())
    };
    for len in [512, 77] {
        time(1, &[(format!("prompt {len}"), &|| next(&prompt.narrow(0, 0, len)?, 0).map(drop))])?;
    }
    for past in [16, 512, 950] {
        let (token, position) =
            (next(&prompt.narrow(0, 0, past)?, 0)?, Tensor::zeros(&gpu, &[1], DType::I32)?);
        let advance = || gpt2.advance([&token, &position], sampling::greedy);
        let generate = |step: &dyn Fn() -> widetile::Result<()>| {
            position.write(&[past as i32])?;
            (0..RUN).try_for_each(|_| step().and_then(|()| token.item::<i64>().map(drop)))
        };
        let (program, ()) = gpu.record(advance)?;
        let (plain, recorded) = (|| generate(&advance), || generate(&|| program.run()));
        time(RUN, &[(format!("token {past}"), &plain), (format!("recorded token {past}"), &recorded)])?;
    }
    for count in [4096, 100] {
        let queries = table.narrow(0, 0, count)?.copy()?;
        time(1, &[(format!("nearest {count}"), &|| search::nearest(&queries, &table, 10).map(drop))])?;
    }

    let ([calls, len], bare) = (CHAIN, BareChain::new(&gpu));
    let start = normal(&[len])?;
    let chain = || (0..calls).try_fold(start.clone(), |x, step| x.add(step as f32));
    let (program, _last) = gpu.record(chain)?;
    let (plain, recorded) = (|| chain().and_then(|_| gpu.sync()), || program.run().and_then(|()| gpu.sync()));
    let in_wgpu = || {
        bare.run();
        Ok(())
    };
    time(
        calls,
        &[("chain".into(), &plain), ("recorded chain".into(), &recorded), ("bare chain".into(), &in_wgpu)],
    )?;
    Ok(json!({"adapter": gpu.adapter_info().name, "run": RUN, "chain": CHAIN, "seconds": rows}))
}

type Work<'a> = &'a dyn Fn() -> widetile::Result<()>;

/// The median seconds of each of `work`. A host's speed drifts, so rows that are to be compared take turns.
fn in_turns(gpu: &Gpu, work: &[(String, Work)]) -> widetile::Result<impl Iterator<Item = (String, f64)>> {
    // The device idles while pipelines are built.
    work.iter().try_for_each(|(_, call)| call()).and_then(|()| wake(gpu))?;
    let mut taken = vec![[0.0; TURNS]; work.len()];
    for turn in 0..TURNS {
        for ((_, call), taken) in work.iter().zip(&mut taken) {
            taken[turn] = seconds(gpu, FILL, call)?;
        }
    }
    taken.iter_mut().for_each(|taken| taken.sort_by(f64::total_cmp));
    Ok(work.iter().zip(taken).map(|((name, _), taken)| (name.clone(), taken[TURNS / 2])))
}

/// The chain as one would write it in wgpu alone: one pipeline, and two buffers that take turns.
struct BareChain<'a> {
    gpu: &'a Gpu,
    pipeline: wgpu::ComputePipeline,
    groups: [wgpu::BindGroup; 2],
}

impl<'a> BareChain<'a> {
    fn new(gpu: &'a Gpu) -> Self {
        let device = gpu.device();
        let pipeline = pipeline(device, wgpu::include_wgsl!("chain.wgsl"));
        let (size, usage) = (4 * CHAIN[1] as u64, wgpu::BufferUsages::STORAGE);
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let [a, b] = [(); 2].map(|()| device.create_buffer(&descriptor));
        let groups = [[&a, &b], [&b, &a]].map(|buffers| bind_group(device, &pipeline, &buffers));
        Self { gpu, pipeline, groups }
    }

    /// Encodes it all, submits it and waits.
    fn run(&self) {
        let mut encoder = self.gpu.device().create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        for group in self.groups.iter().cycle().take(CHAIN[0]) {
            pass.set_bind_group(0, group, &[]);
            pass.dispatch_workgroups(CHAIN[1] as u32 / 256, 1, 1);
        }
        drop(pass);
        self.gpu.queue().submit([encoder.finish()]);
        drop(self.gpu.device().poll(wgpu::PollType::wait_indefinitely()));
    }
}
