//! Tensors of any size whose right answers are cheap to know.
//!
//! Element `i` of pattern `seed` is `(5·i + seed) mod 13 − 6`. That is exact in every signed and
//! float dtype, and an index that wraps at any power of two changes it. A row of a sum or a product
//! depends only on where its operands stand in that cycle, so 169 rows describe any result.

use std::collections::HashMap;

use widetile::half::{bf16, f16};
use widetile::{DType, Gpu, Result, Tensor};

const PERIOD: u64 = 13;
/// Small enough for the allocator to reuse, where new pages would each fault.
const BLOCK_BYTES: usize = 30 << 20;

pub fn value(seed: u64, index: u64) -> i64 {
    ((5 * (index % PERIOD) + seed) % PERIOD) as i64 - 6
}

/// Whole numbers, each rounded once or wrapped to `dtype`. Floats must be exact in f32.
pub fn bytes(dtype: DType, values: impl Iterator<Item = i64>) -> Vec<u8> {
    let bits = |value: i64| match dtype {
        DType::F16 => f16::from_f32(value as f32).to_bits().into(),
        DType::BF16 => bf16::from_f32(value as f32).to_bits().into(),
        DType::F32 => (value as f32).to_bits().into(),
        _ => value as u64,
    };
    values.flat_map(|value| bits(value).to_le_bytes().into_iter().take(dtype.size())).collect()
}

/// One block goes over the bus, and the device repeats it.
pub fn tensor(gpu: &Gpu, shape: &[usize], dtype: DType, seed: u64) -> Result<Tensor> {
    let len = shape.iter().product::<usize>();
    let each = len.clamp(1, (PERIOD as usize) << 12);
    let block = bytes(dtype, (0..each as u64).map(|index| value(seed, index)));
    let block = Tensor::from_bytes(gpu, &block, &[each], dtype)?;
    let flat = Tensor::zeros(gpu, &[len], dtype)?;
    let (whole, rest) = (len / each, len % each);
    flat.narrow(0, 0, whole * each)?.reshape(&[whole, each])?.copy_from(&block)?;
    flat.narrow(0, whole * each, rest)?.copy_from(&block.narrow(0, 0, rest)?)?;
    flat.reshape(shape)
}

/// Which of an operand's items, counted over its axes `own`, item `index` of `all` is broadcast from.
fn source_item(own: &[usize], all: &[usize], mut index: u64) -> u64 {
    let (mut item, mut stride) = (0, 1);
    for (&own, &all) in own.iter().rev().zip(all.iter().rev()) {
        item += index % all as u64 % own as u64 * stride;
        (index, stride) = (index / all as u64, stride * own as u64);
    }
    item
}

/// Reads every element of `result`, and counts the rows whose bits are wrong. `starts` gives the
/// index in each operand at which a row begins. `progress` is told of each block of elements.
pub fn wrong_rows(
    result: &Tensor,
    starts: impl Fn(u64) -> [u64; 2],
    expected: impl Fn([u64; 2], u64) -> i64,
    mut progress: impl FnMut(u64),
) -> Result<u64> {
    let cols = result.shape().last().copied().unwrap_or(1);
    let (rows, row_bytes) = (result.elements() as usize / cols, cols * result.dtype().size());
    let (matrix, block_rows) = (result.reshape(&[rows, cols])?, (BLOCK_BYTES / row_bytes).max(1));
    let (mut known, mut wrong) = (HashMap::new(), 0);
    for first in (0..rows).step_by(block_rows) {
        let block = matrix.narrow(0, first, block_rows.min(rows - first))?;
        for (row, found) in (first as u64..).zip(block.to_bytes()?.chunks(row_bytes)) {
            let phases = starts(row).map(|start| start % PERIOD);
            let right = known.entry(phases).or_insert_with(|| {
                let cycle = bytes(result.dtype(), (0..PERIOD).map(|col| expected(phases, col)));
                cycle.into_iter().cycle().take(row_bytes).collect::<Vec<_>>()
            });
            wrong += u64::from(found != *right);
        }
        progress(block.elements());
    }
    Ok(wrong)
}

/// The wrong rows in pattern 0 of shape `a` plus pattern 1 of shape `b`.
pub fn wrong_in_sum(result: &Tensor, a: &[usize], b: &[usize], progress: impl FnMut(u64)) -> Result<u64> {
    let outer = |shape: &[usize]| shape[..shape.len() - 1].to_vec();
    let (all, operands) =
        (outer(result.shape()), [a, b].map(|shape| (outer(shape), shape[shape.len() - 1] as u64)));
    let starts = |row| [0, 1].map(|side| source_item(&operands[side].0, &all, row) * operands[side].1);
    let term = |side: usize, start: u64, col: u64| value(side as u64, start + col % operands[side].1);
    wrong_rows(result, starts, |[a, b], col| term(0, a, col) + term(1, b, col), progress)
}

/// The wrong rows in pattern 0 of shape `a` times pattern 1 of shape `b`.
pub fn wrong_in_product(result: &Tensor, a: &[usize], b: &[usize]) -> Result<u64> {
    let [all, a_batch, b_batch] = [result.shape(), a, b].map(|shape| &shape[..shape.len() - 2]);
    let [rows, depth, cols] = [a[a.len() - 2], a[a.len() - 1], b[b.len() - 1]].map(|len| len as u64);
    let starts = |row: u64| {
        let [a, b] = [a_batch, b_batch].map(|own| source_item(own, all, row / rows));
        [(a * rows + row % rows) * depth, b * depth * cols]
    };
    let sum =
        |[a, b]: [u64; 2], col| (0..depth).map(|k| value(0, a + k) * value(1, b + k * cols + col)).sum();
    wrong_rows(result, starts, sum, drop)
}
