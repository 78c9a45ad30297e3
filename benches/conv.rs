//! Times convolutions, pools and the example `resnet`, here and in PyTorch.
//!
//! `cargo bench --bench conv` needs `python3` with torch and transformers.

#[expect(dead_code, reason = "the comparison uses the rest")]
mod common;
#[path = "../examples/resnet/model.rs"]
mod model;

use std::error::Error;
use std::time::Duration;

use common::{on_all_cores, run_python, seconds, wake};
use model::{Config, ResNet};
use serde_json::{Value, json};
use widetile::DType::{self, *};
use widetile::ops::{Conv, Pool};
use widetile::{Gpu, Result, Tensor};

const FILL: Duration = Duration::from_millis(20);

/// Batch, channels, side, filters, window and stride. The padding is half the window.
type Sizes = [usize; 6];

const HEADLINE: [(Sizes, &str); 5] = [
    ([64, 3, 224, 64, 7, 2], ""),
    ([64, 64, 56, 64, 3, 1], ""),
    ([64, 256, 14, 256, 3, 1], ""),
    ([1, 256, 256, 256, 3, 1], ""),
    ([64, 192, 56, 192, 3, 1], "depthwise"),
];

/// `conv.py` knows each option by these words.
const OTHERS: &[(Sizes, &str)] = &[
    ([64, 3, 225, 32, 3, 2], ""),
    ([32, 3, 299, 48, 5, 1], ""),
    ([64, 64, 55, 64, 3, 1], ""),
    ([64, 77, 29, 100, 3, 1], ""),
    ([64, 128, 56, 128, 3, 2], ""),
    ([64, 512, 7, 512, 3, 1], ""),
    ([2, 320, 63, 320, 3, 1], ""),
    ([1, 512, 7, 512, 3, 1], ""),
    ([64, 64, 56, 256, 1, 1], ""),
    ([64, 256, 14, 1024, 1, 1], ""),
    ([16, 64, 256, 3, 3, 1], ""),
    ([64, 128, 56, 128, 3, 1], "32 groups"),
    ([64, 190, 55, 190, 3, 1], "depthwise"),
    ([64, 144, 57, 144, 3, 2], "depthwise"),
    ([64, 96, 56, 96, 7, 1], "depthwise"),
    ([64, 128, 28, 64, 4, 2], "transposed"),
    ([1, 1, 16384, 1, 3, 1], ""),
    ([1, 1, 16383, 1, 5, 1], ""),
    ([64, 64, 112, 64, 3, 2], "max pool"),
    ([64, 64, 111, 64, 3, 2], "max pool"),
    ([64, 64, 112, 64, 3, 2], "mean pool"),
];

fn main() -> Result<(), Box<dyn Error>> {
    run_python(include_str!("conv.py"), &measure()?)
}

type Call = Box<dyn Fn() -> Result<Tensor> + Sync>;

/// The call, and the bytes of its input and its result.
fn call(gpu: &Gpu, dtype: DType, sizes: Sizes, options: &str) -> Result<(Call, u64)> {
    let ([batch, channels, side, filters, window, stride], is_last) =
        (sizes, options.contains("channels last"));
    let laid_out =
        |x: Tensor| if is_last { x.permute(&[0, 2, 3, 1])?.copy()?.permute(&[0, 3, 1, 2]) } else { Ok(x) };
    let normal = |shape: [usize; 4], seed| laid_out(Tensor::normal(gpu, &shape, seed, dtype)?);
    let x = normal([batch, channels, side, side], 0)?;
    let call: Call = if options.contains("pool") {
        let pool =
            if options.contains("max") { Pool::max(&x, [window; 2]) } else { Pool::mean(&x, [window; 2]) };
        let pool = pool.stride(stride).padding(window / 2);
        Box::new(move || pool.run())
    } else {
        let groups = if options.contains("depthwise") {
            channels
        } else if options.contains("groups") {
            32
        } else {
            1
        };
        let conv = match options.contains("transposed") {
            true => Conv::transposed(&x, &normal([channels, filters, window, window], 1)?),
            false => Conv::new(&x, &normal([filters, channels / groups, window, window], 1)?),
        };
        let conv = conv.stride(stride).padding((window - 1) / 2).groups(groups);
        match is_last.then(|| laid_out(conv.run()?)).transpose()? {
            Some(out) => Box::new(move || conv.run_into(&out).map(|()| out.clone())),
            None => Box::new(move || conv.run()),
        }
    };
    let bytes = (x.elements() + call()?.elements()) * dtype.size() as u64;
    Ok((call, bytes))
}

fn measure() -> Result<Value> {
    let gpu = Gpu::new()?;
    let last = HEADLINE.map(|(sizes, options)| {
        (sizes, if options.is_empty() { "channels last" } else { "depthwise, channels last" })
    });
    let rows = [&HEADLINE[..], &last, OTHERS].concat().into_iter();
    let rows = rows.flat_map(|(sizes, options)| [F16, F32].map(|dtype| (dtype, sizes, options)));
    let rows = Vec::from_iter(rows.chain(HEADLINE.map(|(sizes, options)| (BF16, sizes, options))));
    // The device's clock falls while kernels are built, so they all are built first. A failure comes up again below.
    on_all_cores(&rows, |&(dtype, sizes, options)| _ = call(&gpu, dtype, sizes, options));
    let config = Config {
        stem: 64,
        stages: vec![[3, 256], [4, 512], [6, 1024], [3, 2048]],
        has_bottlenecks: true,
        labels: 1000,
    };
    let resnet = |(dtype, batch)| {
        let resnet = ResNet::load(&config, dtype, &|name, shape| match name.ends_with("running_var") {
            true => Tensor::ones(&gpu, shape, F32),
            false => Tensor::normal(&gpu, shape, 0, F32)? * 0.05,
        })?;
        let images = Tensor::normal(&gpu, &[batch, 3, 224, 224], 1, dtype)?;
        gpu.record(|| resnet.logits(&images)).map(|(program, _)| program)
    };
    let networks = [(F16, 1), (F32, 1), (F16, 64), (F32, 64)];
    on_all_cores(&networks, |&network| _ = resnet(network));

    wake(&gpu)?;
    let (mut layers, mut programs) = (Vec::new(), Vec::new());
    for (dtype, sizes, options) in rows {
        let (call, bytes) = call(&gpu, dtype, sizes, options)?;
        let seconds = seconds(&gpu, FILL, || call().map(drop))?;
        layers.push(json!({"dtype": dtype.to_string(), "sizes": sizes, "options": options, "seconds": seconds, "bytes": bytes}));
    }
    for (dtype, batch) in networks {
        let program = resnet((dtype, batch))?;
        programs.push(json!({"dtype": dtype.to_string(), "batch": batch, "seconds": seconds(&gpu, FILL, || program.run())?}));
    }
    Ok(json!({"adapter": gpu.adapter_info().name, "layers": layers, "networks": programs}))
}
