//! Random sequences of calls from every family, recorded and not. The other properties check what each call gives.

use widetile::DType::*;
use widetile::half::f16;
use widetile::ops::{Attention, Formulas, Matmul, Normalize, Scatter};
use widetile::{Expr, Result, Tensor};

use crate::support::devices::Profile;
use crate::support::draw::{Draw, for_seeds};

const FAMILIES: usize = 20;

#[test]
fn a_run_gives_the_bits_of_its_calls() {
    for_seeds(16, check_program);
}

pub async fn check_program(draw: &mut Draw) {
    let (gpu, most) = (draw.gpu(), if draw.profile == Profile::Lowered { 129 } else { 257 });
    let (side, dtype) = (draw.pick(&[5, 33, most]), draw.pick(&[F32, F32, F16]));
    let families = Vec::from_iter((0..12).map(|_| draw.rng.usize(..FAMILIES)));
    let seed = draw.rng.u64(..);
    draw.tell((side, dtype, &families));

    // The two sides have their inputs in views that are alike.
    let (views, zeros) = ([(); 3].map(|()| draw.view(2)), draw.array(&[side, side], dtype, dtype));
    let [plain, recorded] = [(); 2].map(|()| views.each_ref().map(|view| view.place(gpu, &zeros).tensor));
    let (program, outputs) = gpu.record(|| calls(&recorded, &families, seed)).unwrap();
    draw.tell(program.explain().to_string());
    let is_nested = draw.one_in(3);
    let program = if is_nested { gpu.record(|| program.run()).unwrap().0 } else { program };

    for _ in 0..3 {
        let (changed, values) = (draw.rng.usize(..3), draw.array(&[side, side], dtype, dtype));
        let values = draw.place(&values).tensor;
        [&plain, &recorded].iter().for_each(|inputs| inputs[changed].copy_from(&values).unwrap());
        program.run().unwrap();
        let expected = calls(&plain, &families, seed).unwrap();
        for (index, (found, expected)) in
            recorded.iter().chain(&outputs).zip(plain.iter().chain(&expected)).enumerate()
        {
            let is_same = found.to_bytes_async().await.unwrap() == expected.to_bytes_async().await.unwrap();
            assert!(is_same, "tensor {index}");
        }
    }
}

/// Each call reads earlier tensors, which are all square, and gives a new one or writes into an old one. Some of the new
/// ones are returned.
fn calls(inputs: &[Tensor; 3], families: &[usize], seed: u64) -> Result<Vec<Tensor>> {
    let (mut random, mut live) = (fastrand::Rng::with_seed(seed), inputs.to_vec());
    let (gpu, side, dtype) = (inputs[0].gpu(), inputs[0].shape()[0], inputs[0].dtype());
    for &family in families {
        let [a, b, out] = [(); 3].map(|()| live[random.usize(..live.len())].clone());
        let (a, axis) = (if random.bool() { a.t()? } else { a }, random.isize(0..2));
        let indices = || b.select(0, 0)?.argsort(0)?.floor_div(2);
        let host = Vec::from_iter((0..side).map(|_| random.f32()));
        let made = match family {
            0 => (a.expr() * 0.5 + &b).tanh().run()?,
            1 => Matmul::new(&a, &b).then(|y| (y + &out).sin()).run()?,
            2 => Matmul::new(&a, &b).alpha(0.01).run_into(&out).map(|()| a)?,
            3 => a.mean(axis)?.add(&b)?,
            4 => Normalize::softmax(&a, axis).run()?,
            5 => Normalize::layer(&a, axis, 1e-5).run_into(&out).map(|()| a)?,
            6 => a.cumsum(axis)?,
            7 => a.sort(axis)?,
            8 => a.top_k(1, 1)?.0.sub(&b)?,
            9 => a.take(axis, &indices()?)?,
            10 => Scatter::add(&out, axis, &indices()?, &a).run_into(&out).map(|()| a)?,
            11 => a.compress_into(0, &b.select(1, 0)?.gt(0)?, &out)?.cast(dtype)?.add(&a)?,
            12 => Tensor::concat(&[&a.slice(0, 2..)?, &b.slice(0, ..2)?], 0)?,
            13 => Tensor::normal(gpu, &[side, side], random.u64(..), dtype)?,
            14 => {
                // Each run must start from the host's values again.
                let row = Tensor::from_slice(gpu, &host, &[side])?;
                (row.expr() + a.select(0, 1)?).run_into(&row)?;
                (row.expr() + &b).cast(dtype).run()?
            }
            15 if dtype == F32 => out.select(axis, 1)?.write(&host).map(|()| a)?,
            15 => out
                .select(axis, 1)?
                .write(&Vec::from_iter(host.into_iter().map(f16::from_f32)))
                .map(|()| a)?,
            16 => {
                let [sum, difference] = Formulas::new([a.expr() + &b, a.expr() - &b]).run()?;
                out.copy_from(&difference).map(|()| sum)?
            }
            17 => {
                let row = b.select(0, 1)?;
                let [x] =
                    Expr::repeat(5, [a.expr()], |[x]| (x.clone().lt(3), [x + row.at([indices().unwrap()])]));
                x.run()?
            }
            18 => Attention::new(&a, &b, &out).causal().lengths(&indices()?.max(0)?).run()?,
            _ => Tensor::zeros(gpu, &[side, side], dtype)?,
        };
        live.push(made);
        if live.len() > 4 && random.bool() {
            live.swap_remove(random.usize(3..live.len() - 1));
        }
    }
    Ok(live.split_off(3))
}
