//! Times the cookbook's formulas that gather, loop and give several results, here and in PyTorch.
//!
//! `cargo bench --bench formulas` needs `python3` with torch.

#[expect(dead_code, reason = "the comparison uses the rest")]
mod common;

use std::error::Error;
use std::time::Duration;

use common::bare::{bind_group, pipeline};
use common::{run_python, seconds, wake};
use serde_json::{Value, json};
use widetile::DType::*;
use widetile::ops::Formulas;
use widetile::{Expr, Gpu, Result, Tensor, wgpu};

const FILL: Duration = Duration::from_millis(50);
const SIDE: usize = 4096;

fn main() -> Result<(), Box<dyn Error>> {
    run_python(include_str!("formulas.py"), &measure()?)
}

/// The seconds of each row, under the names that `formulas.py` uses.
fn measure() -> Result<Value> {
    let gpu = &Gpu::new()?;
    wake(gpu)?;
    let rows = json!({
        "adam": adam(gpu)?,
        "lookup": lookup(gpu)?,
        "mandelbrot": mandelbrot(gpu)?,
        "mandelbrot_wgsl": mandelbrot_in_wgsl(gpu)?,
        "bilinear": bilinear(gpu)?,
        "search": search(gpu)?,
        "stencil": stencil(gpu)?,
    });
    gpu.trim()?;
    Ok(json!({"adapter": gpu.adapter_info().name, "seconds": rows}))
}

fn time(gpu: &Gpu, formula: Expr) -> Result<f64> {
    seconds(gpu, FILL, || formula.run().map(drop))
}

fn adam(gpu: &Gpu) -> Result<f64> {
    let [p, m, v, g] = [0, 1, 2, 3].map(|seed| Tensor::uniform(gpu, &[1 << 26], seed, F32));
    let (state, gradient) = ([&p?, &m?, &v?], g?.expr());
    let [parameters, mean, square] = state.map(Tensor::expr);
    let (mean, square) = (mean * 0.9 + &gradient * 0.1, square * 0.999 + gradient.square() * 0.001);
    let change = &mean * 0.002 / ((&square * 1.5).sqrt() + 1e-8);
    let step = Formulas::new([parameters - change, mean, square]);
    seconds(gpu, FILL, || step.run_into(state))
}

fn lookup(gpu: &Gpu) -> Result<f64> {
    let uniform = |len, seed| Tensor::uniform(gpu, &[len], seed, F32);
    let codes = (uniform(1 << 28, 0)?.expr() * 256).cast(U8).run()?;
    time(gpu, uniform(256, 1)?.at([codes]) * uniform(1 << 28, 2)?)
}

fn mandelbrot(gpu: &Gpu) -> Result<f64> {
    let axis = |from: f32| (Tensor::arange(gpu, 0, SIDE, 1, F32)?.expr() * (3.0 / SIDE as f32) + from).run();
    let (real, imaginary) = (axis(-2.0)?, axis(-1.5)?.unsqueeze(1)?);
    let [_, _, steps] =
        Expr::repeat(256, [0.0.into(), 0.0.into(), Expr::from(0).cast(U32)], |[x, y, steps]| {
            let (xx, yy) = (&x * &x, &y * &y);
            ((&xx + &yy).le(4), [xx - yy + &real, x * y * 2 + &imaginary, steps + 1])
        });
    time(gpu, steps)
}

fn mandelbrot_in_wgsl(gpu: &Gpu) -> Result<f64> {
    let (device, counts) = (gpu.device(), Tensor::zeros(gpu, &[SIDE, SIDE], U32)?.buffers()?);
    let pipeline = pipeline(device, wgpu::include_wgsl!("mandelbrot.wgsl"));
    let group = bind_group(device, &pipeline, &[&counts.pages[0]]);
    // `sync` waits only for the library's own work, so a little of that follows each pass.
    let marker = Tensor::zeros(gpu, &[1], U32)?;
    seconds(gpu, FILL, || {
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(SIDE as u32 / 256, SIDE as u32, 1);
        drop(pass);
        gpu.queue().submit([encoder.finish()]);
        marker.add(1).map(drop)
    })
}

fn bilinear(gpu: &Gpu) -> Result<f64> {
    let (image, side) = (Tensor::uniform(gpu, &[3, SIDE, SIDE], 0, F32)?, 6000);
    let neighbours = |shape: &[usize]| {
        let centres = Tensor::arange(gpu, 0, side, 1, F32)?.reshape(shape)?.expr() + 0.5;
        let position = (centres * (SIDE as f32 / side as f32) - 0.5).maximum(0);
        let near = position.clone().cast(U32);
        Result::Ok([near.clone(), (&near + 1).minimum(SIDE - 1), position - near])
    };
    let ([top, bottom, down], [left, right, across]) = (neighbours(&[side, 1])?, neighbours(&[side])?);
    let channel = Tensor::arange(gpu, 0, 3, 1, U32)?.reshape(&[3, 1, 1])?.expr();
    let row = |y| image.at([&channel, y, &left]).lerp(image.at([&channel, y, &right]), &across);
    time(gpu, row(&top).lerp(row(&bottom), down))
}

fn search(gpu: &Gpu) -> Result<f64> {
    let (sorted, values) =
        (Tensor::uniform(gpu, &[1 << 20], 0, F32)?.sort(0)?, Tensor::uniform(gpu, &[1 << 26], 1, F32)?);
    seconds(gpu, FILL, || sorted.search_sorted(&values).map(drop))
}

fn stencil(gpu: &Gpu) -> Result<f64> {
    let x = Tensor::uniform(gpu, &[514; 3], 0, F32)?;
    let shifted =
        |point: usize| x.narrow(0, point / 9, 512)?.narrow(1, point / 3 % 3, 512)?.narrow(2, point % 3, 512);
    time(gpu, (1..27).try_fold(shifted(0)?.expr(), |sum, point| Result::Ok(sum + shifted(point)?))?)
}
