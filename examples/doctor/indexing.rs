//! Sorting, and going by indices and masks, against plain loops.

use widetile::ops::Scatter;
use widetile::{DType, Error, Gpu, Result, Tensor};

/// Long enough for a radix sort, a selection and the vector kernels.
const LEN: usize = 100_000;
const BINS: usize = 1009;

/// Prints a line for each check, and returns whether all were right.
pub fn check(gpu: &Gpu) -> Result<bool> {
    println!("\nsorting and indexing");
    let numbers = Vec::from_iter((0..LEN).map(|at| ((at * at + 3 * at) % BINS) as i64));
    let indices = Tensor::from_slice(gpu, &numbers, &[LEN])?;
    let x = indices.cast(DType::F32)?;
    let mut is_right = true;
    let mut tell = |name: &str, found: Tensor, expected: Vec<i64>| {
        let agrees = found.cast(DType::I64)?.to_vec::<i64>()? == expected;
        println!("  {name}: {}", if agrees { "right" } else { "WRONG" });
        is_right &= agrees;
        Ok::<_, Error>(())
    };

    tell(
        "short sorts",
        x.reshape(&[LEN / 100, 100])?.argsort(1)?,
        numbers.chunks(100).flat_map(|line| order(line, 1)).collect(),
    )?;
    tell("radix sort", x.argsort(0)?, order(&numbers, 1))?;
    tell("top-k", x.top_k(0, 150)?.1, order(&numbers, -1)[..150].to_vec())?;
    tell("take", x.take(0, &indices)?, numbers.iter().map(|&at| numbers[at as usize]).collect())?;
    for width in [4, 5] {
        let rows = x.narrow(0, 0, width * BINS)?.reshape(&[BINS, width])?.take(0, &indices)?;
        let expected = numbers.iter().flat_map(|&at| &numbers[width * at as usize..][..width]);
        tell(&format!("take of rows of {width}"), rows, expected.copied().collect())?;
    }
    tell(
        "compress",
        x.compress(0, &x.lt(300)?)?,
        numbers.iter().copied().filter(|&number| number < 300).collect(),
    )?;
    let mut counts = vec![0; BINS];
    numbers.iter().for_each(|&bin| counts[bin as usize] += 1);
    for (name, dtype) in [("scatter by atomics", DType::I64), ("scatter by sorting", DType::F32)] {
        tell(
            name,
            Scatter::add(&Tensor::zeros(gpu, &[BINS], dtype)?, 0, &indices, 1).run()?,
            counts.clone(),
        )?;
    }
    match across_pages(gpu) {
        Err(Error::OutOfMemory { .. }) => println!("  windows across pages: left out, for want of memory"),
        sums => tell("windows across pages", sums?, vec![6, 9, 12, 15])?,
    }

    let outside = x.take(0, &indices.add(LEN - 1)?)?.to_bytes();
    let is_told = [outside.map(drop), gpu.sync()].iter().all(|told| matches!(told, Err(Error::Index { .. })));
    println!("  a bad index: {}", if is_told { "reported" } else { "NOT REPORTED" });
    Ok(is_right && is_told)
}

/// The stable order of `line` times `sign`.
fn order(line: &[i64], sign: i64) -> Vec<i64> {
    let mut order = Vec::from_iter(0..line.len() as i64);
    order.sort_by_key(|&at| sign * line[at as usize]);
    order
}

/// The sums of each three of 1 to 6, which lie around the end of a tensor's first page.
fn across_pages(gpu: &Gpu) -> Result<Tensor> {
    let page = Tensor::zeros(gpu, &[1], DType::U8)?.buffers()?.page_bytes as usize;
    let around = Tensor::zeros(gpu, &[page + 3], DType::U8)?.narrow(0, page - 3, 6)?;
    around.write(&[1u8, 2, 3, 4, 5, 6])?;
    around.windows(0, 3)?.sum(1)
}
