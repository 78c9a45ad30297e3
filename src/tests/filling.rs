//! wgpu must be left no bytes to fill with zeros, since it would do so outside our bounds and marks.

use std::collections::HashMap;
use std::ops::Range;

use crate::memory::Span;
use crate::ops::Elementwise;
use crate::queue::Batch;
use crate::{DType, Gpu, Tensor};

const PASS_COST: u64 = 1 << 24;

/// The bytes of each page that one submission touches.
pub(crate) struct Touched {
    /// By clears and uploads, which wgpu knows to write them all.
    written: Vec<(u64, Range<u64>)>,
    /// By the rest, before which wgpu fills what was never written.
    needed: Vec<(u64, Range<u64>)>,
    cleared_bytes: u64,
}

impl Touched {
    pub fn by(batch: &Batch) -> Self {
        let bytes = |span: &Span| (span.page.id, span.offset..span.end());
        let bound = batch.dispatches.iter().flat_map(|(dispatch, _)| &dispatch.spans);
        Self {
            written: batch
                .clears
                .iter()
                .chain(batch.uploads.iter().map(|(_, span)| span))
                .map(bytes)
                .collect(),
            needed: bound.chain(batch.downloads.iter().map(|(_, span)| span)).map(bytes).collect(),
            cleared_bytes: batch.clears.iter().map(|span| span.size).sum(),
        }
    }
}

/// For each submission so far, the bytes that we cleared and those that wgpu filled, by wgpu's own rule.
fn fills(gpu: &Gpu) -> Vec<[u64; 2]> {
    gpu.sync().unwrap();
    let mut pages = HashMap::<u64, Vec<bool>>::new();
    let mut newly_touched = |(page, bytes): &(u64, Range<u64>)| {
        let (words, end) = (pages.entry(*page).or_default(), bytes.end as usize / 4);
        words.resize(words.len().max(end), false);
        let words = &mut words[bytes.start as usize / 4..end];
        4 * words.iter_mut().map(|word| u64::from(!std::mem::replace(word, true))).sum::<u64>()
    };
    let count = |touched: Touched| {
        touched.written.iter().for_each(|range| _ = newly_touched(range));
        [touched.cleared_bytes, touched.needed.iter().map(&mut newly_touched).sum()]
    };
    gpu.engine.queue.take_log().into_iter().map(count).collect()
}

fn gpu() -> Gpu {
    Gpu::for_test_with(|profile| (profile.pass_cost, profile.mappable_pages) = (PASS_COST, false))
}

#[test]
fn our_pages_are_cleared_by_our_own_bounded_work() {
    let gpu = gpu();
    let uploaded = Tensor::from_slice(&gpu, &[1u8, 2, 3], &[3]).unwrap();
    let large = uploaded.broadcast_to(&[1 << 22, 3]).unwrap().cast(DType::F32).unwrap().cumsum(1).unwrap();
    assert_eq!(large.select(0, -1).unwrap().to_vec::<f32>().unwrap(), [1.0, 3.0, 6.0]);

    let fills = fills(&gpu);
    assert!(fills.iter().all(|&[ours, wgpus]| ours <= PASS_COST && wgpus == 0), "{fills:?}");
    assert!(fills.iter().map(|[ours, _]| ours).sum::<u64>() >= 96 << 20, "{fills:?}");
}

#[test]
fn a_callers_buffer_is_filled_a_bounded_part_at_a_time_and_keeps_its_data() {
    let (gpu, len) = (gpu(), 20 << 20);
    let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST;
    let (theirs, _) = gpu.engine.device.buffer("theirs", 4 * len, usage).unwrap();
    gpu.queue().write_buffer(&theirs, 4 * len - 4, &7u32.to_le_bytes());
    let wrapped = Tensor::from_buffer(&gpu, &theirs, 0, &[len as usize], &[1], DType::U32).unwrap();
    Elementwise::add(&wrapped, 1).run_into(&wrapped).unwrap();
    assert_eq!(wrapped.narrow(0, len as usize - 2, 2).unwrap().to_vec::<u32>().unwrap(), [1, 8]);

    let fills = fills(&gpu);
    assert!(fills.iter().all(|[ours, wgpus]| ours + wgpus <= PASS_COST), "{fills:?}");
}

#[test]
fn what_a_caller_writes_into_our_padding_is_kept() {
    let gpu = gpu();
    let ours = Tensor::from_slice(&gpu, &[1u32], &[1]).unwrap();
    let page = ours.buffers().unwrap().pages.remove(0);
    gpu.queue().write_buffer(&page, 4, &7u32.to_le_bytes());
    let both = Tensor::from_buffer(&gpu, &page, 0, &[2], &[1], DType::U32).unwrap();
    assert_eq!(both.add(1).unwrap().to_vec::<u32>().unwrap(), [2, 8]);
}
