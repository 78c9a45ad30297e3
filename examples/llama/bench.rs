//! Times what `llama-bench -p 512 -n 128 -d 0,8192` does, on random tokens.

use std::time::{Duration, Instant};

use widetile::{DType, Gpu, Result, Tensor};

use super::generate::{Generator, read_prompt};
use super::model::{Llama, Text};
use super::sampling::greedy;

const AT_ONCE: usize = 512;
const SINGLY: usize = 128;
const DEPTHS: [usize; 2] = [0, 8192];
const REPEATS: usize = 3;
/// A GPU lowers its clock while kernels are built, and takes about this long to raise it again.
const WAKING: Duration = Duration::from_millis(500);

pub fn run(gpu: &Gpu, llama: &Llama) -> Result<()> {
    let vocabulary = llama.embeddings.shape()[0] as u32;
    let random = |len: usize| {
        Tensor::from_slice(gpu, &Vec::from_iter((0..len).map(|_| fastrand::u32(..vocabulary))), &[len])
    };
    println!("{}\n\n| Work | Tokens a second |\n|---|--:|", gpu.adapter_info().name);
    // As in llama-bench, each cache has room for just its own test.
    let text_after = |depth: usize, more: usize| {
        let text = Text::new(llama, depth + more)?;
        if depth > 0 { read_prompt(&text, &random(depth)?, 0).map(|_| text) } else { Ok(text) }
    };
    for depth in DEPTHS {
        let text = text_after(depth, AT_ONCE)?;
        let (prompt, first) = (random(AT_ONCE)?, random(1)?.cast(DType::I64)?);
        let at_once = quickest(|| greedy(&read_prompt(&text, &prompt, depth)?)?.item::<i64>().map(drop))?;
        println!("| {AT_ONCE} at once after {depth} | {:.1} |", AT_ONCE as f64 / at_once);

        let generator = Generator::new(&text_after(depth, SINGLY)?, gpu, |logits, _| greedy(logits))?;
        let singly = quickest(|| generator.run(&first, depth, SINGLY, |_| Ok(true)))?;
        println!("| each token after {depth} | {:.1} |", SINGLY as f64 / singly);
    }
    Ok(())
}

/// The seconds that `work` takes at best, once it is warm.
fn quickest(work: impl Fn() -> Result<()>) -> Result<f64> {
    work()?;
    let start = Instant::now();
    while start.elapsed() < WAKING {
        work()?;
    }
    (0..REPEATS).try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        work().map(|()| best.min(start.elapsed().as_secs_f64()))
    })
}
