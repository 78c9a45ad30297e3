//! Runs five cases that other GPU libraries have got wrong, and checks every element of each.
//!
//! `cargo run --release --example tour [-- --full]`

mod pattern;

use std::error::Error;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar};
use pattern::{wrong_in_product, wrong_in_sum, wrong_rows};
use widetile::DType::{self, *};
use widetile::ops::{Elementwise, Matmul};
use widetile::{Gpu, Result, Tensor, wgpu};

const FULL_SIDE: usize = 20064;
const SCALED_SIDE: usize = 2508;

struct Tour {
    gpu: Gpu,
    failures: u32,
}

fn main() -> Result<(), Box<dyn Error>> {
    let is_full = match Vec::from_iter(std::env::args().skip(1)).as_slice() {
        [] => false,
        [flag] if flag == "--full" => true,
        // scripts/with-gpu asks only whether there is one.
        [flag] if flag == "--adapter" => return Ok(Gpu::new().map(|gpu| println!("{gpu:?}"))?),
        _ => return Err("usage: tour [--full | --adapter]".into()),
    };
    let mut tour = Tour { gpu: Gpu::new()?, failures: 0 };
    let info = tour.gpu.adapter_info();
    println!("{} on {}, driver {}", info.name, info.backend, info.driver_info);

    tour.depth_of_one()?;
    tour.ragged_depths()?;
    tour.column_major_output()?;
    tour.narrow_scans()?;
    tour.huge_sum(is_full)?;
    if tour.failures > 0 {
        return Err(format!("{} results were wrong", tour.failures).into());
    }
    println!("\nEvery element was right.");
    Ok(())
}

impl Tour {
    fn time<T>(&self, call: impl Fn() -> Result<T>) -> Result<(T, Duration)> {
        self.gpu.sync()?;
        let start = Instant::now();
        let result = call()?;
        self.gpu.sync()?;
        Ok((result, start.elapsed()))
    }

    /// The first run builds the pipelines and fills the memory pool.
    fn time_second<T>(&self, call: impl Fn() -> Result<T>) -> Result<(T, Duration)> {
        call()?;
        self.time(call)
    }

    /// The rate counts the bytes of each of `tensors` once.
    fn report(&mut self, name: &str, wrong: u64, time: Duration, tensors: &[&Tensor]) {
        let bytes: u64 = tensors.iter().map(|each| each.elements() * each.dtype().size() as u64).sum();
        let (verdict, seconds) = (if wrong == 0 { "right" } else { "WRONG" }, time.as_secs_f64());
        let rate = bytes as f64 / seconds / 1e9;
        println!("  {name:<58} {verdict} {:10.3} ms {rate:9.3} GB/s", 1e3 * seconds);
        self.failures += u32::from(wrong > 0);
    }

    fn patterns(&self, [a, b]: [&[usize]; 2], dtypes: [DType; 2]) -> Result<[Tensor; 2]> {
        Ok([pattern::tensor(&self.gpu, a, dtypes[0], 0)?, pattern::tensor(&self.gpu, b, dtypes[1], 1)?])
    }

    fn depth_of_one(&mut self) -> Result<()> {
        println!("\n1. Matmul with K = 1, and a result of a gigabyte");
        let b_shape = [1, 32769];
        for a_shape in [&[911, 9, 1][..], &[1025, 1]] {
            let [a, b] = self.patterns([a_shape, &b_shape], [F32; 2])?;
            let (product, time) = self.time_second(|| a.matmul(&b))?;
            let wrong = wrong_in_product(&product, a_shape, &b_shape)?;
            self.report(&format!("{a_shape:?} @ {b_shape:?}"), wrong, time, &[&a, &b, &product]);
            // Its memory returns to the pool, where a write that is skipped would leave it to be seen.
            drop(product);

            let (a, b) = (Tensor::zeros(&self.gpu, a_shape, F32)?, Tensor::ones(&self.gpu, &b_shape, F32)?);
            for turn in ["first", "second"] {
                let (product, time) = self.time(|| a.matmul(&b))?;
                let wrong = wrong_rows(&product, |_| [0, 0], |_, _| 0, drop)?;
                self.report(&format!("  as zeros @ ones, {turn} time"), wrong, time, &[&a, &b, &product]);
            }
        }
        Ok(())
    }

    fn ragged_depths(&mut self) -> Result<()> {
        println!("\n2. Matmul with a ragged last tile, on views with NaN all around them");
        for dtypes in [[F16, F16], [F16, F32], [F32, F32]] {
            for (depth, batch) in [65, 80, 588].into_iter().flat_map(|depth| [(depth, 0), (depth, 1)]) {
                let shapes = [&[3, 100, depth][1 - batch..], &[3, depth, 88][1 - batch..]];
                let [a, b] = self.patterns(shapes, dtypes)?;
                let (a, b) = (among_nans(&a)?, among_nans(&b)?);
                let (product, time) = self.time_second(|| a.matmul(&b))?;
                let name = format!("{} {:?} @ {} {:?}", dtypes[0], shapes[0], dtypes[1], shapes[1]);
                let wrong = wrong_in_product(&product, shapes[0], shapes[1])?;
                self.report(&name, wrong, time, &[&a, &b, &product]);
            }
        }
        Ok(())
    }

    fn column_major_output(&mut self) -> Result<()> {
        println!("\n3. Matmul into a column-major output");
        for [rows, depth, cols] in [[32, 16, 16], [300, 70, 200]] {
            let shapes = [&[rows, depth][..], &[depth, cols]];
            let [a, b] = self.patterns(shapes, [F32; 2])?;
            let out = Tensor::full(&self.gpu, &[cols, rows], f32::NAN, F32)?.transpose(0, 1)?;
            let ((), time) = self.time_second(|| Matmul::new(&a, &b).run_into(&out))?;
            let wrong = wrong_in_product(&out.contiguous()?, shapes[0], shapes[1])?;
            self.report(&format!("{:?} @ {:?}", shapes[0], shapes[1]), wrong, time, &[&a, &b, &out]);
        }
        Ok(())
    }

    fn narrow_scans(&mut self) -> Result<()> {
        println!("\n4. Scans that outgrow their input's dtype");
        for (dtype, len) in [(Bool, 128), (I8, 128), (U8, 256), (I16, 32768)] {
            let ones = Tensor::ones(&self.gpu, &[len], dtype)?;
            let (sums, time) = self.time_second(|| ones.cumsum(0))?;
            let is_right = sums.to_bytes()? == pattern::bytes(I64, 1..=len as i64);
            let name = format!("cumsum of {len} {dtype} ones, as {}", sums.dtype());
            self.report(&name, (!is_right).into(), time, &[&ones, &sums]);
        }
        for (dtype, len, factor) in [(Bool, 128, 1i64), (I8, 8, 2)] {
            let factors = Tensor::full(&self.gpu, &[len], factor, dtype)?;
            let (products, time) = self.time_second(|| factors.cumprod(0))?;
            let is_right = products.to_vec::<i64>()?.into_iter().eq((1..=len as u32).map(|n| factor.pow(n)));
            let name = format!("cumprod of {len} {dtype} {factor}s, as {}", products.dtype());
            self.report(&name, (!is_right).into(), time, &[&factors, &products]);
        }
        Ok(())
    }

    fn huge_sum(&mut self, is_full: bool) -> Result<()> {
        println!("\n5. A broadcast add of 4,428,205,056 elements");
        self.gpu.trim()?;
        let (kind, budget) = (self.gpu.adapter_info().device_type, self.gpu.memory().budget);
        // Any other GPU shares its memory with all else that the machine is running.
        let room = if kind == wgpu::DeviceType::DiscreteGpu { budget } else { budget / 2 };
        let has_room_for = |matrices: u64, side: usize| matrices * 2 * (side * side) as u64 <= room;
        let is_fast = kind != wgpu::DeviceType::Cpu;
        let side = if is_full || (is_fast && has_room_for(13, FULL_SIDE)) { FULL_SIDE } else { SCALED_SIDE };
        let shapes = [&[11, side, side][..], &[side, side]];
        if side != FULL_SIDE {
            let elements = HumanCount(11 * (side * side) as u64);
            println!("  Scaled down to {elements} for this adapter. --full runs it whole, in 9 GiB.");
        }
        for dtype in [F16, BF16] {
            let bar = ProgressBar::new(11 * (side * side) as u64);
            bar.tick();
            let [a, b] = self.patterns(shapes, [dtype; 2])?;
            let (place, (sum, time)) = if has_room_for(24, side) {
                ("", self.time_second(|| a.add(&b))?)
            } else {
                (", in place", self.time(|| Elementwise::add(&a, &b).run_into(&a).map(|()| a.clone()))?)
            };
            let wrong = wrong_in_sum(&sum, shapes[0], shapes[1], |elements| bar.inc(elements))?;
            bar.finish_and_clear();
            self.report(
                &format!("{dtype} {:?} + {:?}{place}", shapes[0], shapes[1]),
                wrong,
                time,
                &[&a, &b, &sum],
            );
        }
        Ok(())
    }
}

/// The same values, as a view of a larger tensor of NaN.
fn among_nans(tensor: &Tensor) -> Result<Tensor> {
    let larger: Vec<_> = tensor.shape().iter().map(|len| len + 3).collect();
    let mut view = Tensor::full(tensor.gpu(), &larger, f32::NAN, tensor.dtype())?;
    for (axis, &len) in (0..).zip(tensor.shape()) {
        view = view.narrow(axis, 1, len)?;
    }
    view.copy_from(tensor)?;
    Ok(view)
}
