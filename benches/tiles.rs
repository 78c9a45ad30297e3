//! Times each of matmul's tiles on this device, to show whether the estimate chooses well among them.
//!
//! `cargo bench --features unstable-tuning --bench tiles`.

#[expect(dead_code, reason = "the comparison uses the rest")]
mod common;

use std::time::Duration;

use common::{on_all_cores, rows, seconds, wake};
use widetile::ops::Matmul;
use widetile::{DType, Gpu, Result, tuning};

const FILL: Duration = Duration::from_millis(5);
/// M x K x N.
const SHAPES: [[usize; 3]; 4] = [[4096; 3], [1024; 3], [256; 3], [32, 4096, 4096]];

fn main() -> Result<()> {
    let gpu = Gpu::new()?;
    println!("{gpu:?}");
    for dtype in [DType::F32, DType::F16] {
        SHAPES.into_iter().try_for_each(|shape| sweep(&gpu, dtype, shape))?;
    }
    Ok(())
}

fn sweep(gpu: &Gpu, dtype: DType, shape: [usize; 3]) -> Result<()> {
    let case = rows::product(dtype, shape);
    let inputs = case.make(gpu)?;
    let chosen = Matmul::new(&inputs[0], &inputs[1]);
    let (uses_matrices, listed) = tuning::table(&chosen)?;
    let mut trials = vec![("the estimate's choice".to_string(), chosen.clone())];
    for row in &listed {
        for parts in if shape == SHAPES[0] { &[1][..] } else { &[1, 4] } {
            let label = format!("{row:?}, K in {parts}");
            trials.extend(tuning::with_tile(&chosen, *row, *parts)?.map(|matmul| (label, matmul)));
        }
    }
    on_all_cores(&trials, |(_, matmul)| drop(matmul.warm_up()));
    wake(gpu)?;

    println!("\n{}, on {}", case.name, if uses_matrices { "cooperative matrices" } else { "registers" });
    let per_core = shape.iter().product::<usize>() as f64 / tuning::cores(&chosen)? as f64;
    for (label, matmul) in trials {
        match seconds(gpu, FILL, || matmul.run().map(drop)) {
            Ok(taken) => println!("{:9.4} ms  rate {:5.0}  {label}", 1e3 * taken, per_core / (1e9 * taken)),
            Err(error) => println!("{label}: {error}"),
        }
    }
    Ok(())
}
